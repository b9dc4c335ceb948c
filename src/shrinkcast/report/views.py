"""A table of any size, or one of its groups, reduced to the rows that are worth showing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shrinkcast.fit.chunk_posterior import ChunkPosterior
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.model.structure.labels import PERIOD
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.hashing import hash_uniform
from shrinkcast.report.excerpt import Excerpt, excerpt, labels_at
from shrinkcast.report.periods import coming, in_latest_period
from shrinkcast.report.text import Digits, plain

MOST_APART = 6
"""More groups than this are shown together."""
MOST_METRICS_APART = 12
"""Metrics have their own scales and are never shown together, so any more are left out."""
SAMPLED = 2000
RAW_EXTREMES = 10


@dataclass(frozen=True)
class View:
    """One group, or the whole table."""

    title: str
    """The group, or nothing."""
    measures: list[str]
    level: float
    size: int
    ranked: Excerpt
    """The highest and lowest shrunk estimates, from the top down, then units without one."""
    sample: Excerpt
    """Every unit, or a random sample."""
    raw_extremes: Excerpt
    """The highest and lowest raw estimates, from the top down."""
    group_names: Sequence[str]
    """Of all the groups, if this view mixes them."""
    period: str
    """The one period that it shows, or nothing."""
    next_time: str
    """A heading for its forecasts."""

    def titled(self, otherwise: str, longest: int = 40) -> str:
        """A title that names its group, if it has one, and its period."""
        title = plain(self.title, longest) or otherwise
        return f"{title}, {plain(self.period, 20)}" if self.period else title

    @property
    def quantity(self) -> str:
        return " / ".join(self.measures)

    @cached_property
    def digits(self) -> Digits:
        return Digits.for_errors(self.sample.shrunk_sd)

    @property
    def leader(self) -> Excerpt:
        """The unit with the highest raw estimate, or failing that the first in the ranking."""
        return (self.raw_extremes if len(self.raw_extremes) else self.ranked)[:1]

    def names(self, units: Excerpt) -> list[str]:
        """Names that tell the units apart, with their groups if need be."""
        if not self.group_names:
            return list(units.name)
        return [
            f"{n} ({self.group_names[g]})" for n, g in zip(units.name, units.group, strict=True)
        ]

    def ends(self, each: int) -> Excerpt:
        """The top and bottom of the ranking; all of it, if those meet."""
        known = int(np.isfinite(self.ranked.shrunk).sum())
        if known <= 2 * each:
            return self.ranked[: 2 * each]
        return self.ranked[np.r_[:each, known - each : known]]


def group_names(fitted: FittedTable) -> list[str]:
    """By group number; none without `by`."""
    return (
        [plain(label) for label in fitted.reader.grouping.places]
        if fitted.reader.grouping.width
        else []
    )


def measures(fitted: FittedTable) -> list[str]:
    """What the estimates are of, in the user's own words: for counts, two columns."""
    # The rows of a forecast have no columns of measurements.
    columns = (fitted.training[1] if fitted.reader.labelling else fitted.reader).columns.values
    keywords = (
        ["mean"]
        if "mean" in columns
        else fitted.reader.keywords[: 1 if fitted.model.likelihood.signed else 2]
    )
    return [plain(columns[keyword].name, 30) for keyword in keywords]


def groups_to_show(fitted: FittedTable) -> Sequence[int | None]:
    """Each group apart if there are only a few, or else None for the whole table."""
    count = len(fitted.reader.grouping.places)
    if count == 1 or (count > MOST_APART and not fitted.reader.columns.metric):
        return [None]
    sizes = fitted.posteriors.reduce(lambda part: part.rows.groups.sizes)
    return np.flatnonzero(sizes)[:MOST_METRICS_APART].tolist()


def next_time(fitted: FittedTable) -> str:
    """What the forecasts are of, as a heading."""
    if not fitted.reader.columns.period or (fitted.new and fitted.totals.measured):
        return "Next time"
    period = _only_period(fitted if fitted.new else coming(fitted), slice(None))
    return f"Forecast for {period}" if period else "Forecast"


def _only_period(fitted: FittedTable, rows: Any) -> str:
    """The period of these rows, if they have one and the same."""
    if not (column := fitted.reader.columns.period):
        return ""
    periods = set(labels_at(fitted.source.whole(), column, rows))
    return periods.pop() if len(periods) == 1 else ""


def views(fitted: FittedTable, groups: Sequence[int | None], each: int, level: float) -> list[View]:
    """Views that keep `each` units from either end of their rankings, in two passes.

    Those of a fit with periods are of its latest period.
    """
    latest = bool(fitted.reader.columns.period) and not fitted.new
    shortlists = fitted.posteriors.reduce(
        lambda part: [_Shortlist.of(part, group, each, latest) for group in groups],
        lambda left, right: list(map(_Shortlist.merge, left, right)),
    )
    units = excerpt(fitted, np.concatenate([shortlist.row for shortlist in shortlists]), level)
    names, by = (
        group_names(fitted),
        plain(tuple(column.name for column in fitted.reader.columns.by)),
    )

    def view(group: int | None, shortlist: _Shortlist) -> View:
        title = (
            ""
            if group is None
            else f"{by if fitted.reader.columns.by else 'Group'}: {names[group]}"
        )
        mixed = names if group is None and len(names) > 1 else ()
        ranked, sample, extremes = (units.at(shortlist.row[at]) for at in shortlist.choices())
        shown = shortlist.size, ranked, sample, extremes, mixed
        when = _only_period(fitted, shortlist.row), next_time(fitted)
        return View(title, measures(fitted), level, *shown, *when)

    return list(map(view, groups, shortlists))


@dataclass(frozen=True)
class _Shortlist:
    """The rows that a view may need, in the table's order, out of `size` seen so far."""

    size: int
    each: int
    row: Ints
    shrunk: Floats
    estimate: Floats

    @classmethod
    def of(cls, part: ChunkPosterior, group: int | None, each: int, latest: bool) -> _Shortlist:
        rows = part.rows
        here = (
            np.arange(rows.se.size) if group is None else np.flatnonzero(rows.groups.code == group)
        )
        if latest:
            here = here[in_latest_period(rows)[here]]
            # Groups that are shown together must be of one period.
            here = here[rows.labels[PERIOD, here] == rows.labels[PERIOD, here].max()]
        values = part.posterior.moments[0][here], rows.estimate[here]
        return cls(here.size, each, here + rows.first_row, *values)._pruned()

    def merge(self, other: _Shortlist) -> _Shortlist:
        return _Shortlist(
            self.size + other.size,
            self.each,
            np.append(self.row, other.row),
            np.append(self.shrunk, other.shrunk),
            np.append(self.estimate, other.estimate),
        )._pruned()

    def choices(self) -> tuple[Ints, Ints, Ints]:
        """Where the ranked rows, the sample and the raw extremes are."""
        ranked = np.append(
            _both_ends(self.shrunk, self.each), np.flatnonzero(np.isnan(self.shrunk))
        )
        sample = _least(hash_uniform(self.row), SAMPLED)
        return ranked[: 2 * self.each], sample, _both_ends(self.estimate, RAW_EXTREMES)

    def _pruned(self) -> _Shortlist:
        kept = np.unique(np.concatenate(self.choices()))
        return _Shortlist(
            self.size, self.each, self.row[kept], self.shrunk[kept], self.estimate[kept]
        )


def _least(values: Floats, count: int) -> Ints:
    """Where the `count` least values are, least first and ties in order, leaving out NaN."""
    bound = np.partition(values, count - 1)[count - 1] if values.size > count else np.nan
    candidates = np.flatnonzero(values <= np.fmin(bound, np.inf))
    return candidates[np.argsort(values[candidates], kind="stable")[:count]]


def _both_ends(values: Floats, each: int) -> Ints:
    """Where the `each` highest and lowest values are, highest first."""
    ends = np.union1d(_least(-values, each), values.size - 1 - _least(values[::-1], each))
    return ends[np.argsort(-values[ends], kind="stable")]
