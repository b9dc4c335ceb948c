"""A table of any size, or one of its groups, reduced to the rows that are worth showing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkcast.distributions.ratios import LIFTS
from shrinkcast.fit.chunk_posterior import ChunkPosterior
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.model.structure.labels import PERIOD
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.hashing import hash_uniform
from shrinkcast.numerics.memo import cached
from shrinkcast.report.excerpt import Excerpt, exact_estimates, excerpt, labels_at
from shrinkcast.report.periods import coming, shown_rows
from shrinkcast.report.text import LONGEST_FULL_NAME, Digits, plain

MOST_APART = 6
"""More groups than this are shown together."""
MOST_METRICS_APART = 12
"""Metrics have their own scales and are never shown together, so any more are left out."""
SAMPLED = 2000
RAW_EXTREMES = 10
BLANKS_NAMED = 5


@dataclass(frozen=True)
class View:
    """One group, or the whole table."""

    group: int | None
    title: str
    """The group's name, or nothing."""
    measures: list[str]
    level: float
    size: int
    ranked: Excerpt
    """The highest and lowest shrunk estimates, from the top down, then units without one."""
    sample: Excerpt
    """Every unit, or a random sample."""
    raw_extremes: Excerpt
    """The highest and lowest raw estimates, from the top down."""
    blanks: Excerpt
    """The first few units that were not measured."""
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

    @cached
    def digits(self) -> Digits:
        return self.group_digits[self.ranked.group[0]]

    @cached
    def group_digits(self) -> dict[int, Digits]:
        """For each group that has a ranked unit, since groups need not share a scale."""
        units = self.ranked + self.sample
        return {
            group: Digits.for_errors(units.shrunk_sd[units.group == group])
            for group in set(self.ranked.group.tolist())
        }

    @property
    def leader(self) -> Excerpt:
        """The unit with the highest raw estimate, or failing that the first in the ranking."""
        return (self.raw_extremes if len(self.raw_extremes) else self.ranked)[:1]

    def names(self, units: Excerpt) -> list[str]:
        """Names that tell the units apart, with their groups if need be."""
        if not self.group_names:
            return list(map(plain, units.name))
        pairs = zip(units.name, units.group, strict=True)
        return [f"{plain(name)} ({plain(self.group_names[group])})" for name, group in pairs]

    def ends(self, each: int) -> Excerpt:
        """The top and bottom of the ranking; all of it, if those meet."""
        known = int(np.isfinite(self.ranked.shrunk).sum())
        if known <= 2 * each:
            return self.ranked[: 2 * each]
        return self.ranked[np.r_[:each, known - each : known]]


def group_names(fitted: FittedTable) -> list[str]:
    """By group number; none without `by`."""
    grouping = fitted.reader.grouping
    return [plain(label, LONGEST_FULL_NAME) for label in grouping.places if grouping.width]


def group_heading(fitted: FittedTable) -> str:
    names = tuple(column.name for column in fitted.training[1].columns.by)
    return "Group" if names == ("by",) else plain(names)


def measures(fitted: FittedTable) -> list[str]:
    """What the estimates are of, in the user's own words: for counts, two columns."""
    if getattr(fitted.model.likelihood, "exponential", None) == LIFTS:
        return ["lift"]
    # New rows may have no columns of measurements.
    columns = fitted.training[1].columns.values
    keywords = (
        ["mean"]
        if "mean" in columns
        else fitted.reader.keywords[: 1 if fitted.model.likelihood.signed else 2]
    )
    return [plain(columns[keyword].name, 30) for keyword in keywords]


def parameters_in(fitted: FittedTable, view: View) -> list[tuple[str, str, Floats]]:
    """Each term learned for the view's group, its scale, and its estimate with its interval."""
    *by, terms, estimates, lows, highs = fitted.parameters(view.level).values()
    label = [own[0] for own in fitted.training[1].by_values(np.array([view.group or 0])).values()]
    return [
        (terms[at], fitted.learned.scale[at], np.array([estimates[at], lows[at], highs[at]]))
        for at in np.flatnonzero(highs > lows)
        if [column[at] for column in by] == label
    ]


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


def views(
    fitted: FittedTable,
    groups: Sequence[int | None],
    each: int,
    level: float,
    sampled: int = SAMPLED,
) -> list[View]:
    """Views that keep `each` units from either end of their rankings, in two passes.

    Those of a fit with periods are of its latest period.
    """
    latest = bool(fitted.reader.columns.period) and not fitted.new

    def shortlist_each(part: ChunkPosterior) -> list[_Shortlist]:
        rows, shown, found = part.rows, shown_rows(part), []
        every = part.posterior.moments[0], exact_estimates(rows), rows.measured
        for group in groups:
            here = np.flatnonzero(shown if group is None else shown & (rows.groups.code == group))
            if latest:
                # Groups that are shown together must be of one period.
                here = here[rows.labels[PERIOD, here] == rows.labels[PERIOD, here].max()]
            values = np.array([column[here] for column in every])
            found.append(
                _Shortlist(here.size, each, sampled, here + rows.first_row, values).pruned()
            )
        return found

    shortlists = fitted.posteriors.reduce(
        shortlist_each, lambda left, right: list(map(_Shortlist.merge, left, right))
    )
    units = excerpt(fitted, np.concatenate([shortlist.row for shortlist in shortlists]), level)
    names, by, heading = group_names(fitted), group_heading(fitted), next_time(fitted)

    def view(group: int | None, shortlist: _Shortlist) -> View:
        title = "" if group is None else f"{by}: {names[group]}"
        mixed = names if group is None and len(names) > 1 else ()
        ranked, sample, extremes, blanks = (
            units.at(shortlist.row[at]) for at in shortlist.choices()
        )
        shown = shortlist.size, ranked, sample, extremes, blanks, mixed
        when = _only_period(fitted, shortlist.row), heading
        return View(group, title, measures(fitted), level, *shown, *when)

    return list(map(view, groups, shortlists))


@dataclass(frozen=True)
class _Shortlist:
    """The rows that a view may need, in the table's order, out of `size` seen so far."""

    size: int
    each: int
    sampled: int
    row: Ints
    values: Floats
    """(3, rows): the shrunk estimates, the raw ones, and whether there was a measurement."""

    def merge(self, other: _Shortlist) -> _Shortlist:
        row, values = np.append(self.row, other.row), np.hstack([self.values, other.values])
        return replace(self, size=self.size + other.size, row=row, values=values).pruned()

    def choices(self) -> tuple[Ints, Ints, Ints, Ints]:
        """Where the ranked rows, the sample, the raw extremes and the first blanks are."""
        shrunk, raw, measured = self.values
        ranked = np.append(_both_ends(shrunk, self.each), np.flatnonzero(np.isnan(shrunk)))
        return (
            ranked[: 2 * self.each],
            _least(hash_uniform(self.row), self.sampled),
            _both_ends(raw, min(RAW_EXTREMES, self.sampled)),
            np.flatnonzero(measured == 0)[:BLANKS_NAMED],
        )

    def pruned(self) -> _Shortlist:
        kept = np.unique(np.concatenate(self.choices()))
        return replace(self, row=self.row[kept], values=self.values[:, kept])


def _least(values: Floats, count: int) -> Ints:
    """Where the `count` least values are, least first and ties in order, leaving out NaN."""
    bound = np.partition(values, count - 1)[count - 1] if values.size > count else np.nan
    candidates = np.flatnonzero(values <= np.fmin(bound, np.inf))
    return candidates[np.argsort(values[candidates], kind="stable")[:count]]


def _both_ends(values: Floats, each: int) -> Ints:
    """Where the `each` highest and lowest values are, highest first."""
    ends = np.union1d(_least(-values, each), values.size - 1 - _least(values[::-1], each))
    return ends[np.argsort(-values[ends], kind="stable")]
