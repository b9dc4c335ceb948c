"""Chosen rows of a fit, with everything that is shown about them."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from shrinkcast.distributions.base import tails
from shrinkcast.distributions.counts.censored import ENDLESS
from shrinkcast.distributions.counts.marginals import CountMixture
from shrinkcast.distributions.mapped import MappedMarginals
from shrinkcast.distributions.marginals import Marginals, NormalMixture
from shrinkcast.distributions.ratios import RATIOS, Exponential, Ratios
from shrinkcast.distributions.selection import Selection, cut
from shrinkcast.fit.chunk_posterior import ChunkModel, ChunkPosterior
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.inputs import Columns
from shrinkcast.likelihoods.count_rows import Counts
from shrinkcast.model.rows import Rows
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.report.periods import coming, places_in
from shrinkcast.report.text import LONGEST_FULL_NAME, plain


@dataclass(frozen=True)
class Excerpt:
    """Each field has one entry a unit, so an excerpt can be indexed and joined as a whole."""

    row: Ints
    group: Ints
    name: NDArray[np.object_]
    estimate: Floats
    """NaN for a blank row, and for a count that is known only to lie in a range."""
    least: Floats
    most: Floats
    """The ends of that range as rates; NaN for other rows."""
    se: Floats
    """For ratios and lifts, that of the log."""
    raw_low: Floats
    raw_high: Floats
    size: Floats
    """The trials or exposure; NaN except for counts."""
    top: Floats
    """The greatest possible rate; NaN except for counts."""
    neutral: Floats
    """1 for ratios and 0 for lifts, whose logs were fitted; NaN otherwise."""
    shrunk: Floats
    shrunk_sd: Floats
    next_unit: Floats
    posterior: Selection
    predictive: Selection
    """In a fit with periods, this is of the unit's measurement in the coming period."""
    naive: Selection
    """The forecast from each unit's own data alone."""

    def __len__(self) -> int:
        return self.row.size

    def __getitem__(self, units: Any) -> Excerpt:
        return Excerpt(*(getattr(self, field.name)[units] for field in fields(self)))

    def __add__(self, other: Excerpt) -> Excerpt:
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        joined: list[Any] = [
            np.append(a, b) if isinstance(a, np.ndarray) else a + b for a, b in pairs
        ]
        return Excerpt(*joined)

    def at(self, rows: Ints) -> Excerpt:
        """The units with these row numbers, from an excerpt in the table's order."""
        return self[np.searchsorted(self.row, rows)]

    @property
    def are_counts(self) -> bool:
        return not np.isnan(self.top).all()

    @property
    def measured(self) -> Bools:
        return np.isfinite(self.estimate) | np.isfinite(self.least)

    @property
    def exponential(self) -> Exponential | None:
        return None if np.isnan(self.neutral).all() else Exponential(self.neutral[0])

    @property
    def are_ratios(self) -> bool:
        return self.exponential == RATIOS

    @property
    def raw_interval(self) -> Floats:
        return np.array([self.raw_low, self.raw_high])

    def true_interval(self, level: float) -> Floats:
        return self.posterior.quantiles(tails(level))

    def next_interval(self, level: float) -> Floats:
        """On the scale of the estimates."""
        return self.predictive.quantiles(tails(level)) / self.next_unit


def excerpt(fitted: FittedTable, rows: Ints, level: float) -> Excerpt:
    """The rows with these numbers, once each and in the table's order, from one pass."""
    wanted, chunk_model = np.unique(rows), fitted.chunk_model
    ahead = coming(fitted).whole if fitted.reader.columns.period and not fitted.new else None

    def of_chunk(chunk: Chunk) -> list[Excerpt]:
        here = wanted - chunk.first_row
        here = here[(here >= 0) & (here < chunk.size)]
        if not here.size:
            return []
        # Plots of different kinds ask for the same rows.
        key = chunk_model, here.tobytes(), level
        return [chunk.once(key, lambda: _of_chunk(chunk_model, chunk, here, level, ahead))]

    first, *rest = fitted.source.chunks.reduce(of_chunk)
    return sum(rest, first)


def _of_chunk(
    chunk_model: ChunkModel, chunk: Chunk, here: Ints, level: float, ahead: ChunkPosterior | None
) -> Excerpt:
    part = chunk_model(chunk)
    rows = cut(part.rows, chunk.size, here)
    later, there = (ahead, places_in(ahead.rows, part.rows, here)) if ahead else (part, here)
    next_unit = np.broadcast_to(part.model.next_unit(later.rows), later.rows.se.size)[there]
    bounds = np.full((2, here.size), np.nan)
    if isinstance(rows, Counts):
        ends = np.where(rows.bounds < ENDLESS, rows.bounds, np.inf)
        np.divide(ends, rows.size, out=bounds, where=rows.censored)
        size, top, (low, high) = rows.size, rows.family.top, rows.raw_interval(level)
        naive: Marginals = CountMixture(rows.rates(), next_unit)
    else:
        size, top = np.full(here.size, np.nan), np.nan
        low, high = part.shown(rows.estimate + ndtri(tails(level))[:, None] * rows.se)
        naive = NormalMixture.single(rows.estimate, np.hypot(rows.se, rows.se_next))
    neutral = np.nan
    if isinstance(part.posterior, Ratios):
        naive, neutral = MappedMarginals(naive, part.posterior.transform), part.posterior.neutral
    return Excerpt(
        row=here + chunk.first_row,
        group=part.rows.groups.code[here],
        name=np.array(_names(chunk, chunk_model.reader.columns, part, here), dtype=object),
        estimate=part.shown(exact_estimates(rows)),
        least=bounds[0],
        most=np.minimum(bounds[1], top),
        se=rows.se,
        raw_low=low,
        raw_high=high,
        size=size,
        top=np.full(here.size, top),
        neutral=np.full(here.size, neutral),
        shrunk=part.posterior.moments[0, here],
        shrunk_sd=part.posterior.moments[1, here],
        next_unit=next_unit,
        posterior=Selection.of(part.posterior, here),
        predictive=Selection.of(later.predictive, there),
        naive=Selection.whole(naive, here.size),
    )


def exact_estimates(rows: Rows) -> Floats:
    """Without the stand-ins for censored counts, which nobody observed."""
    return (
        np.where(rows.censored, np.nan, rows.estimate)
        if isinstance(rows, Counts)
        else rows.estimate
    )


def _names(chunk: Chunk, columns: Columns, part: ChunkPosterior, here: Ints) -> list[str]:
    """With the period or the levels, where a name alone would not say which row it is."""
    if columns.unit is None:
        names = [f"row {number + 1:,}" for number in here + chunk.first_row]
    else:
        names = labels_at(chunk, columns.unit, here)
    if columns.period:
        several = part.new and len(chunk.labels(columns.period)[0]) > 1
        extra = [columns.period] * several
    elif columns.levels and columns.unit:
        repeated = not columns.metric and len(chunk.labels(columns.unit)[0]) < chunk.size
        extra = columns.levels[: 2 * repeated]
    else:
        extra = columns.levels[:2]
    parts = zip(names, *(labels_at(chunk, column, here) for column in extra), strict=True)
    return [plain(each, LONGEST_FULL_NAME) for each in parts]


def labels_at(chunk: Chunk, column: Column, rows: Ints) -> list[str]:
    labels, code = chunk.labels(column)
    return [plain(labels[place], LONGEST_FULL_NAME) for place in code[rows]]
