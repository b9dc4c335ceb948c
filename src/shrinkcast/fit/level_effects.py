"""The table of one level's effects."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from shrinkcast.distributions.base import tails
from shrinkcast.distributions.marginals import NormalMixture
from shrinkcast.errors import InputError
from shrinkcast.fit.columns import Column
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.subtables import free_name, some_rows
from shrinkcast.model.structure.labels import FIRST_LEVEL
from shrinkcast.numerics.arrays import Floats, Ints

RESULTS = ("rows", "effect", "effect_sd", "effect_low", "effect_high")


class LevelSummary(NamedTuple):
    """One entry for each label of a level in each group, in order of first appearance."""

    column: Column
    row: Ints
    """The first row of the table that has the label."""
    measured: Ints
    """How many measured rows have it."""
    values: Floats
    """(4, entries): the effect's mean, sd and limits; NaN where the level has no effects."""


def require_level(name: Any, names: list[str]) -> str:
    if name not in names:
        known = f"Its levels are {', '.join(map(repr, names))}" if names else "It has no levels"
        raise InputError(f"the fit has no level {name!r}. {known}.")
    return name


def summarise_level(fitted: FittedTable, name: Any, level: float) -> LevelSummary:
    source, reader = fitted.training
    names, ends = [column.name for column in reader.columns.levels], tails(level)
    if name is None and len(names) == 1:
        name = names[0]
    require_level(name, names)
    place, rows, model = names.index(name), reader(source.whole()), fitted.model
    key = rows.labels[FIRST_LEVEL + place] * rows.groups.count + rows.groups.code
    _, first, entry = np.unique(key, return_index=True, return_inverse=True)
    values = np.full((4, first.size), np.nan)
    added = np.zeros((2, first.size))
    for other, factor in model.likelihood.factors():
        for row, mean, variance in other.effects.of_level(place) if other.effects else ():
            scale = (factor * other.design.scale)[rows.groups.code[row]]
            added[0, entry[row]] += scale * mean.mean(axis=0)
            added[1, entry[row]] += scale**2 * (variance.mean(axis=0) + mean.var(axis=0))
    for row, mean, variance in model.effects.of_level(place) if model.effects else ():
        group, weight = rows.groups.code[row], np.full((len(mean), 1), 1 / len(mean))
        scale = np.where(model.shrunk, model.design.scale, np.nan)[group]
        effects = NormalMixture(weight, mean, variance, added[0, entry[row]], scale)
        effects = effects.forecast(np.sqrt(added[1, entry[row]]))
        values[:, entry[row]] = (
            *effects.moments(),
            *(effects.ppf(np.full(row.size, q)) for q in ends),
        )
    order, count = np.argsort(first), np.bincount(entry[rows.measured], minlength=first.size)
    return LevelSummary(reader.columns.levels[place], first[order], count[order], values[:, order])


def effects_table(fitted: FittedTable, name: Any, level: float) -> Any:
    source, reader = fitted.training
    summary = summarise_level(fitted, name, level)
    columns = [*reader.columns.by, summary.column]
    taken = {column.name for column in columns}
    results = [free_name(result, taken) for result in RESULTS]
    added = dict(zip(results, [summary.measured, *summary.values], strict=True))
    return some_rows(source, columns, summary.row, added)
