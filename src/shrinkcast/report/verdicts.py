"""Which units are clearly above or below a threshold, and which threshold a reader expects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkcast.fit.chunk_posterior import ChunkPosterior
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.likelihoods.selected import SelectedLikelihood
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.report.excerpt import Excerpt
from shrinkcast.report.periods import shown_rows
from shrinkcast.report.text import Digits


@dataclass(frozen=True)
class Side:
    """What `Fit.select` finds on one side of a threshold."""

    name: str
    """"above" or "below"."""
    threshold: Floats
    """For each group, as are the next two. It is NaN for a group of counts with no results."""
    is_average: Bools
    count: Ints
    selected: Bools
    """For each row of the table."""

    def chance(self, units: Excerpt) -> Floats:
        """That each unit's true value is on this side."""
        below = units.posterior.cdf_at(self.threshold[units.group])
        return below if self.name == "below" else 1 - below


def sides_of(
    fit: Fit, given: Mapping[str, float], fdr: float, digits: Mapping[int, Digits]
) -> list[Side]:
    """The sides that were `given`, or else both sides of the usual threshold.

    An average is rounded to its group's `digits`, so the page shows the very threshold it uses.
    """
    fitted = fitted_table(fit)
    usual, is_average = _usual_threshold(fitted)
    for group, own in digits.items():
        usual[group] = round(usual[group], max(own.decimals, 0))

    def side(name: str) -> Side:
        threshold = np.full(usual.size, given[name]) if given else usual
        of_rows: Any = given.get(name, usual[0])
        if np.ptp(threshold):
            codes = fitted.posteriors.reduce(lambda part: [part.rows.groups.code])
            of_rows = threshold[np.concatenate(codes)]
        selected = np.asarray(fit.select(**{name: np.nan_to_num(of_rows)}, fdr=fdr))

        def count(part: ChunkPosterior) -> Ints:
            own = selected[part.rows.first_row :][: part.rows.se.size]
            return part.rows.groups.take(own & shown_rows(part)).sizes

        counts = fitted.posteriors.reduce(count)
        return Side(name, threshold, is_average & (not given), counts, selected)

    return [side(name) for name in given or ("above", "below")]


def lowest_wins(sides: Sequence[Side]) -> bool:
    """Whether the low end is the one of interest: it alone was asked about, or alone has picks."""
    return [side.name for side in sides if side.count.any() or len(sides) == 1] == ["below"]


def _usual_threshold(fitted: FittedTable) -> tuple[Floats, Bools]:
    """For each group: no difference if values fall on both sides of it, or else their average."""
    likelihood, size = fitted.model.likelihood, fitted.model.shrunk.size
    # Ratios, lifts and significant results are all differences, whatever their signs.
    if getattr(likelihood, "exponential", None) or isinstance(likelihood, SelectedLikelihood):
        return np.full(size, float(likelihood.ratios)), np.zeros(size, dtype=bool)
    average, straddles = _of_unseen_units(fitted) if fitted.new else _of_rows(fitted)
    # A small group of differences can be all positive by chance, so only metrics are judged apart.
    straddles |= straddles.any() and not fitted.reader.columns.metric
    is_average = ~((straddles | np.isnan(average)) & likelihood.signed)
    return np.where(is_average, average, 0.0), is_average


def _of_rows(fitted: FittedTable) -> tuple[Floats, Bools]:
    def survey(part: ChunkPosterior) -> Floats:
        groups, raw, shrunk = part.rows.groups, part.rows.estimate, part.posterior.moments[0]
        used = shown_rows(part) & np.isfinite(shrunk)
        columns = used, np.where(used, shrunk, 0), raw < 0, raw > 0
        return np.array([groups.sum(1.0 * column) for column in columns])

    count, total, *on_each_side = fitted.posteriors.reduce(survey)
    return total / np.where(count, count, np.nan), np.all(on_each_side, axis=0) | (count.max() < 2)


def _of_unseen_units(fitted: FittedTable) -> tuple[Floats, Bools]:
    """New rows may be few, and a saved prior has no others, so an unseen unit stands for them."""
    unseen = Fit(*fitted.training, fitted.model).predict()
    low, high = unseen.predictive.interval()
    return unseen.posterior.median(), (low < 0) & (high > 0)
