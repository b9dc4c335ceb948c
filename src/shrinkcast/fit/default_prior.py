"""The prior to use when the caller names none."""

from typing import Any

from shrinkcast.errors import InputError
from shrinkcast.priors import Adaptive, Prior


def prior_or_default(prior: Any) -> Prior:
    if prior is None:
        return Adaptive()
    if not isinstance(prior, Prior):
        raise InputError(f"prior must be one of sc.priors, such as Exchangeable(); got {prior!r}")
    return prior
