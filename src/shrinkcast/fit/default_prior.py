"""The prior to use when the caller names none."""

from typing import Any

from shrinkcast.errors import InputError
from shrinkcast.fit.labelling import Asked
from shrinkcast.priors import Adaptive, Prior


def prior_or_default(prior: Any, asked: Asked | None = None) -> Prior:
    if prior is None:
        return Adaptive()
    if not isinstance(prior, Prior):
        raise InputError(f"prior must be one of sc.priors, such as Exchangeable(); got {prior!r}")
    from shrinkcast.priors import Exchangeable

    takes_effects = isinstance(prior, Adaptive | Exchangeable) and prior.toward is None
    if asked and asked.anything and not takes_effects:
        raise InputError(
            "levels, period and metric need the prior Adaptive or Exchangeable, with no `toward`"
        )
    return prior
