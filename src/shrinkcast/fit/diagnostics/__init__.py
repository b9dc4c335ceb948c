"""Notes on the ways in which a table seems to break the model, each saying what to do."""

from collections.abc import Hashable, Iterable

import numpy as np

from shrinkcast.fit.chunk_posterior import ChunkPosterior
from shrinkcast.fit.diagnostics import signs
from shrinkcast.fit.diagnostics.sample import Sample, checkable
from shrinkcast.fit.diagnostics.wording import in_groups
from shrinkcast.numerics.arrays import Ints
from shrinkcast.numerics.chunks import Chunks

SELECTED = (
    "The estimates look selected for significance{where}: many lie just beyond 1.96 standard "
    "errors from zero, and few just short of it. Shrinking cannot undo that, so expect the true "
    "values to be nearer zero than shown. Add the results that were left out, or use a model of "
    "the selection."
)
FROM_COUNTS = (
    "The standard errors seem to be computed from the estimates{where}, as those of raw "
    "proportions or rates are, so a unit that was low by chance looks precise. Give the counts "
    "instead, to shrink_rates (--successes and --trials) or shrink_counts (--events and "
    "--exposure)."
)
FOLLOWS_ESTIMATE = (
    "The standard errors are nearly a function of the estimates{where}, so noise decides which "
    "units look precise. For proportions use shrink_rates (--successes and --trials); otherwise "
    "change to a scale on which they are not, such as logs, or Fisher's z for correlations."
)
TREND = (
    "Precise and noisy units differ in level{where}, and the fit does not allow for it. If that "
    "is real, as when better units are measured more, set precision_trend=True "
    "(--precision-trend). Do not if the estimates were selected, or if the standard errors were "
    "computed from them: for proportions, use shrink_rates."
)
TOO_ALIKE = (
    "The estimates vary far less than their standard errors imply{where}. Check that the column "
    "holds standard errors in the estimates' units, not standard deviations or interval widths, "
    "and that the estimates were not smoothed already. If their errors are correlated, give cov."
)


def diagnose(
    posteriors: Chunks[ChunkPosterior], group_labels: Iterable[Hashable] = ()
) -> list[str]:
    """The notes that apply. `group_labels` are in the order of the groups' numbers.

    >>> import shrinkcast as sc
    >>> sc.shrink([5.1, 4.9, 5.0, 5.2, 4.8, 5.0], se=3).notes[0][:62]
    'The estimates vary far less than their standard errors imply. '
    """
    sizes = posteriors.reduce(checkable)
    if not sizes.any():
        return []
    # A group with nothing to test gives 0/0, and NaN is never significant.
    with np.errstate(all="ignore"):
        found = _findings(Sample.of(posteriors.map(lambda part: part.rows), sizes))
    labels = list(group_labels)
    return [note.format(where=in_groups(groups, labels)) for note, groups in found.items()]


def _findings(sample: Sample) -> dict[str, Ints]:
    found = {SELECTED: signs.selection(sample), FROM_COUNTS: signs.hidden_counts(sample)}
    if found[FROM_COUNTS] is None:
        found[FOLLOWS_ESTIMATE] = signs.se_follows_estimate(sample)
    # Each of those makes a trend of its own, and to follow that trend would do harm.
    if all(groups is None for groups in found.values()):
        trend = signs.trend(sample)
        binomial = trend is not None and signs.binomial_explains_trend(sample)
        found[FROM_COUNTS if binomial else TREND] = trend
    found[TOO_ALIKE] = signs.too_little_spread(sample)
    return {note: groups for note, groups in found.items() if groups is not None}
