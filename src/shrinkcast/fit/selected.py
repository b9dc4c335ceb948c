"""Check `selected=`, and choose the prior and the likelihood that allow for it."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtri

from shrinkcast.errors import InputError
from shrinkcast.fit.columns import Chunk
from shrinkcast.fit.reader import Reader
from shrinkcast.fit.sources import Source
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.prior import Prior

LARGEST_THRESHOLD = 100
SHORT = (
    "With selected={threshold:g}, the table must hold only the rows that passed that threshold, "
    "so leave these out or lower it. If every result is in the table, significant or not, there "
    "was no selection, and selected is not needed."
)
REFUSALS = {
    ("covariates", "precision_trend", "levels", "period", "metric"): (
        "the prior's centre is fixed, since significant rows say little about it. To fit groups "
        "apart, use by"
    ),
    ("cov", "cov_next", "df", "pooled_df"): (
        "a row's chance of being reported is worked out for independent errors of known size"
    ),
}


def check_selected(selected: Any, **options: Any) -> None:
    """Refuse a threshold that is no z-score, and the `options` that cannot be used with one."""
    if selected is None:
        return
    if isinstance(selected, bool) or not isinstance(selected, Real):
        raise InputError(f"selected must be one number, such as 1.96; got {selected!r}")
    if 0 < (value := float(selected)) < 1:
        raise InputError(
            f"selected is a number of standard errors, and {value:g} looks like a p-value. "
            f"For a two-sided p < {value:g}, give selected={-ndtri(value / 2):.2f}."
        )
    if not 1 <= value <= LARGEST_THRESHOLD:
        raise InputError(
            f"selected must be from 1 to {LARGEST_THRESHOLD} standard errors; got {value:g}"
        )
    for keywords, reason in REFUSALS.items():
        for keyword in keywords:
            given = options[keyword]
            if not (given is None or given is False or (isinstance(given, list) and not given)):
                raise InputError(f"selected cannot be used with {keyword}: {reason}.")


def with_selection(
    threshold: float, prior: Prior, plain: NormalLikelihood, source: Source, reader: Reader[Any]
) -> tuple[Prior, NormalLikelihood]:
    """What takes the place of the `prior` and the `plain` likelihood, once the rows are checked."""
    from shrinkcast.likelihoods.selected import ROUNDING, SelectedLikelihood
    from shrinkcast.priors import Adaptive, Normal
    from shrinkcast.priors.adaptive.symmetric import SymmetricAdaptive

    if isinstance(prior, Adaptive) and isinstance(centre := prior.targets[0], float | None):
        prior = SymmetricAdaptive(prior.guarantee, centre or 0.0)
    elif not isinstance(prior, Normal):
        raise InputError(
            "selected needs the default prior, Adaptive(toward=) with one number, or a Normal "
            "prior that is known in advance"
        )

    def check(chunk: Chunk) -> int:
        rows = reader(chunk)
        short = np.abs(rows.estimate) < (1 - ROUNDING) * threshold * rows.se
        problem = f"is well under {threshold:g} standard errors from no effect"
        advice = SHORT.format(threshold=threshold)
        chunk.refuse(reader.columns.values["estimate"], short, problem, advice)
        return 0

    source.chunks.reduce(check)
    return prior, SelectedLikelihood(threshold=float(threshold), ratios=plain.ratios)
