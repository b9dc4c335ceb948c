"""Units, groups and parameters as tables of text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape

import numpy as np

from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.numerics.memo import cached
from shrinkcast.report.excerpt import Excerpt, labels_at
from shrinkcast.report.text import BLANK, LONGEST_FULL_NAME, Digits, chance, exactly, percent, plain
from shrinkcast.report.verdicts import Side, lowest_wins
from shrinkcast.report.views import View, group_heading, group_names, parameters_in

BYTES_OF_NAMES = 800_000

Column = tuple[str, Iterable[str]]
"""A heading and its cells. A user's heading may repeat one of ours, so these are not a dict."""


@dataclass(frozen=True)
class Listing:
    """What the `table` macro shows: columns of names, then columns of results."""

    headings: list[str]
    rows: list[tuple[str, ...]]
    name_columns: int
    filters: list[int] = field(default_factory=list)
    """The columns whose values a reader can pick from."""

    @classmethod
    def of(cls, names: list[Column], results: list[Column], filters: Sequence[int] = ()) -> Listing:
        headings, cells = zip(*names, *results, strict=True)
        return cls(list(headings), list(zip(*cells, strict=True)), len(names), list(filters))

    @cached
    def longest(self) -> int:
        """How many letters of each name the page has room for."""
        names = [name for row in self.rows for name in row[: self.name_columns]]
        longest = LONGEST_FULL_NAME
        while sum(len(escape(plain(name, longest)).encode()) for name in names) > BYTES_OF_NAMES:
            longest = longest * 2 // 3
        return longest


def of_units(fitted: FittedTable, views: Sequence[View], sides: Sequence[Side] = ()) -> Listing:
    """The views' ranked units, each with the digits of its own group."""
    units, first = sum((view.ranked for view in views[1:]), views[0].ranked), views[0]
    of_groups = {group: own for view in views for group, own in view.group_digits.items()}
    digits = [of_groups[group] for group in units.group]
    columns, groups, level = fitted.reader.columns, group_names(fitted), percent(first.level)

    def numbers(values: Iterable[float]) -> Iterable[str]:
        return map(Digits.__call__, digits, values)

    unit = columns.unit or fitted.training[1].columns.unit
    names: list[Column] = [(plain(unit.name) if unit else "Unit", units.name)]
    if groups:
        names.append((group_heading(fitted), [groups[group] for group in units.group]))
    if columns.period and not all(view.period == first.period != "" for view in views):
        periods = labels_at(fitted.source.whole(), columns.period, units.row)
        names.append((plain(columns.period.name), periods))
    results: list[Column] = [
        ("Shrunk", numbers(units.shrunk)),
        (f"True value ({level})", map(Digits.span, digits, *units.true_interval(first.level))),
        *_verdicts(units, sides),
    ]
    if fitted.totals.measured:
        noise: Column = ("Standard error", numbers(units.se))
        moved: Iterable[str] = map(Digits.change, digits, units.shrunk - units.estimate)
        if units.are_counts:
            noise = (first.measures[1], [f"{n:,.10g}" if n else BLANK for n in units.size])
        elif units.exponential:
            noise = (f"Raw interval ({level})", map(Digits.span, digits, *units.raw_interval))
        if units.are_ratios:
            moved = [f"×{x:#.3g}" if x > 0 else BLANK for x in units.shrunk / units.estimate]
        ranges = list(map(Digits.span, digits, units.least, units.most))
        raw = np.where(np.isnan(units.least), list(numbers(units.estimate)), ranges).tolist()
        results += [(f"Raw {first.quantity}", raw), noise, ("Moved by", moved)]
    following = map(Digits.span, digits, *units.next_interval(first.level))
    results.append((f"{first.next_time} ({level})", following))
    return Listing.of(names, results, [1] * (len(groups) > 1) + [len(names) + 2] * bool(sides))


def _verdicts(units: Excerpt, sides: Sequence[Side]) -> list[Column]:
    if not sides:
        return []
    picked = [side.selected[units.row] for side in sides]
    others = "not clear" if len(sides) > 1 else "not picked"
    verdicts = np.select(picked, [f"clearly {side.name}" for side in sides], others)
    side = sides[0]
    threshold = "threshold" if np.ptp(side.is_average * 1) else "average"
    if not side.is_average.any():
        threshold = exactly(side.threshold[0])
    chances = side.chance(units)
    verdicts[np.isnan(chances)] = BLANK
    return [
        ("Verdict", verdicts.tolist()),
        (f"Chance {side.name} {threshold}", map(chance, chances)),
    ]


def of_groups(fitted: FittedTable, views: Sequence[View], sides: Sequence[Side]) -> Listing:
    """Each group's verdicts, and its range after shrinking."""
    groups, labels = [view.group or 0 for view in views], group_names(fitted)
    ends = [view.ends(1) for view in views]
    digits = [view.digits for view in views]
    results: list[Column] = [
        (f"Clearly {side.name}", map("{:,}".format, side.count[groups])) for side in sides
    ]
    results.append(("Out of", [f"{view.size:,}" for view in views]))
    if sides[0].is_average.any():
        results.append(("Compared with", map(Digits.__call__, digits, sides[0].threshold[groups])))
    ranges = zip(*((np.fmin.reduce(own.shrunk), own.shrunk[0]) for own in ends), strict=True)
    results.append(("Shrunk, lowest to highest", map(Digits.span, digits, *ranges)))
    end = -1 if lowest_wins(sides) else 0
    names: list[Column] = [
        (group_heading(fitted), [labels[group] for group in groups]),
        ("Its lowest" if end else "Its highest", [own.name[end] for own in ends]),
    ]
    return Listing.of(names, results)


def of_parameters(fitted: FittedTable, view: View) -> list[tuple[str, str, str, str]]:
    """The term, scale, estimate and interval of each parameter that the view's group has."""
    found = []
    for term, scale, values in parameters_in(fitted, view):
        # A spread in the logs of ratios is easier to read as a factor.
        estimate, low, high = np.exp(values) if scale == "log" else values
        digits = Digits.for_errors(np.array([min(high - low, max(abs(estimate), abs(low)))]))
        found.append((term, scale, digits(estimate), digits.span(low, high)))
    return found
