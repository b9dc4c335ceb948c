"""Units and groups as tables of text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shrinkcast.fit.chunk_posterior import ChunkPosterior
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chunks import fieldwise
from shrinkcast.report.excerpt import Excerpt, labels_at
from shrinkcast.report.text import Digits, chance, percent, plain
from shrinkcast.report.views import View, group_names


@dataclass(frozen=True)
class Listing:
    """What the `table` macro shows: columns of names, then columns of numbers."""

    headings: list[str]
    rows: list[tuple[str, ...]]
    name_columns: int

    @classmethod
    def of(cls, names: dict[str, Sequence[str]], numbers: dict[str, Sequence[str]]) -> Listing:
        rows = zip(*names.values(), *numbers.values(), strict=True)
        return cls([*names, *numbers], list(rows), len(names))

    def __add__(self, other: Listing) -> Listing:
        return Listing(self.headings, self.rows + other.rows, self.name_columns)


def brief(view: View, units: Excerpt) -> Listing:
    """What to expect of some units next time, narrow enough for a phone."""
    digits, level = view.digits, view.level
    return Listing.of(
        {"Unit": view.names(units)},
        {
            **({"Raw": list(map(digits, units.estimate))} if len(view.raw_extremes) else {}),
            "Shrunk": list(map(digits, units.shrunk)),
            f"{view.next_time} ({percent(level)})": list(
                map(digits.span, *units.next_interval(level))
            ),
        },
    )


def detailed(fitted: FittedTable, view: View) -> Listing:
    """Everything about a view's ranked units."""
    units, digits, level, groups = view.ranked, view.digits, view.level, group_names(fitted)
    names: dict[str, Sequence[str]] = {"Unit": list(units.name)}
    if groups:
        names[_group_heading(fitted)] = [groups[group] for group in units.group]
    if fitted.reader.columns.period:
        names["Period"] = labels_at(fitted.source.whole(), fitted.reader.columns.period, units.row)
    raw = {"Raw": list(map(digits, units.estimate)), **_precision(units, digits)}
    numbers: dict[str, Sequence[str]] = {
        **(raw if fitted.totals.measured else {}),
        "Shrunk": list(map(digits, units.shrunk)),
        f"True value ({percent(level)})": list(map(digits.span, *units.true_interval(level))),
        f"{view.next_time} ({percent(level)})": list(map(digits.span, *units.next_interval(level))),
    }
    if fitted.model.likelihood.signed:
        numbers["Chance above 0"] = list(map(chance, 1 - units.posterior.cdf(np.zeros(1))[0]))
    return Listing.of(names, numbers)


def _group_heading(fitted: FittedTable) -> str:
    columns = fitted.reader.columns
    return "Metric" if columns.metric and len(columns.by) == 1 else "Group"


def _precision(units: Excerpt, digits: Digits) -> dict[str, list[str]]:
    if units.are_counts:
        return {"Sample size": [f"{size:,.10g}" for size in units.size]}
    return {"Standard error": list(map(digits, units.se))}


def largest_groups(fitted: FittedTable, digits: Digits, most: int) -> Listing:
    """The size of the largest groups, and the range of each before and after shrinking."""

    def summarise(part: ChunkPosterior) -> tuple[Ints, Floats]:
        groups, raw, shrunk = part.rows.groups, part.rows.estimate, part.posterior.moments[0]
        signed = (np.where(np.isnan(x), -np.inf, x) for x in (-raw, raw, -shrunk, shrunk))
        return groups.sizes, np.array([groups.max(values) for values in signed])

    sizes, reach = fitted.posteriors.reduce(summarise, fieldwise(np.add, np.maximum))
    chosen = np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))]
    ends = np.where(np.isinf(reach), np.nan, reach)[:, chosen] * [[-1], [1], [-1], [1]]
    labels = list(fitted.reader.grouping.places)
    return Listing.of(
        {_group_heading(fitted): [plain(labels[group]) for group in chosen]},
        {
            "Rows" if fitted.reader.columns.period else "Units": [
                f"{size:,}" for size in sizes[chosen]
            ],
            "Raw, lowest to highest": list(map(digits.span, *ends[:2])),
            "Shrunk, lowest to highest": list(map(digits.span, *ends[2:])),
        },
    )
