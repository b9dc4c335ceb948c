"""How the rest is stored: the parameters, the effects, the usual covariates and the latest rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkcast.fit.columns import Column
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.level_effects import summarise_level
from shrinkcast.fit.parameters.table import Parameters
from shrinkcast.fit.reader import Reader
from shrinkcast.fit.remembered import Remembered, Usual
from shrinkcast.model.structure.labels import PERIOD, ROW, UNIT, series_keys
from shrinkcast.model.structure.learned import Learned
from shrinkcast.numerics.arrays import Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.saved.codecs import (
    BOOLS,
    FLOATS,
    INTS,
    LABEL,
    PLAIN,
    TRANSPOSED,
    each,
    mapping,
    read_table,
    record,
    write_table,
)

SIZES = ("size", "size_next", "count_next", "se_next", "sd")
"""The fields of a row that say how precisely its unit will next be measured, if it has them."""

USUAL = record(Usual, covariates=TRANSPOSED, period=PLAIN, slopes=("change_in_a_period", FLOATS))
PARAMETERS = record(
    Parameters,
    by=mapping(PLAIN, each(LABEL), ("column", "labels")),
    term=each(PLAIN),
    scale=each(PLAIN),
    estimate=FLOATS,
    probabilities=FLOATS,
    quantiles=FLOATS,
)


def learned_effects(fitted: FittedTable) -> list[Learned]:
    """Those of the fit's model, and of any other that is a part of it."""
    models = [fitted.model, *(other for other, _ in fitted.model.likelihood.factors())]
    return [model.learned_effects for model in models if model.learned_effects]


def write_remembered(fitted: FittedTable) -> dict[str, Any]:
    """Without periods, no row is kept."""
    source, reader = fitted.training
    effects = learned_effects(fitted)
    parts = [part.number for own in effects for part in own.parts if part.states is not None]
    latest = None
    if parts:
        rows: Any = source.latest if isinstance(source, Remembered) else reader(source.whole())
        kept = _latest(rows, np.isin(effects[0].structure.part[rows.groups.code], parts))
        sizes = {name: getattr(rows, name, None) for name in SIZES}
        columns = {
            "group": INTS.write(rows.groups.code[kept]),
            "labels": TRANSPOSED.write(rows.labels[UNIT:, kept]),
            "covariates": TRANSPOSED.write(rows.covariates[:, kept]),
            "measured": BOOLS.write(rows.measured[kept]),
        }
        columns |= {name: FLOATS.write(own[kept]) for name, own in sizes.items() if own is not None}
        latest = write_table(columns)
    return {"usual_covariates": USUAL.write(Usual.of(source, reader)), "latest_rows": latest}


def write_effects(fitted: FittedTable) -> list[dict[str, Any]]:
    """Each level's effects by label, for readers of the file. Predictions do not use them."""
    source, reader = fitted.training
    if isinstance(source, Remembered):
        return source.effects
    tables, groups = [], list(reader.grouping.places)
    for column in reader.columns.levels:
        chunk, (_, first, count, values) = source.whole(), summarise_level(fitted, column.name, 0.5)
        (labels, code), kept = chunk.labels(column), np.flatnonzero(np.isfinite(values[0]))
        columns = {
            "group": [LABEL.write(groups[own]) for own in reader(chunk).groups.code[first[kept]]],
            "label": [LABEL.write(labels[own]) for own in code[first[kept]]],
            "rows": count[kept].tolist(),
            "effect": values[0, kept].tolist(),
            "effect_sd": values[1, kept].tolist(),
        }
        tables.append({"level": column.name} | write_table(columns))
    return tables


def _latest(rows: Any, wanted: Any) -> Ints:
    """Each series' last measured row and any blank ones after it, by first appearance."""
    _, first, code = np.unique(series_keys(rows.labels, rows.groups), True, True)
    period, series = rows.labels[PERIOD], Groups(code, first.size)
    last = series.max(np.where(rows.measured, period, -np.inf))[code]
    kept = np.flatnonzero(wanted & (period >= last))
    return kept[np.argsort(first[code[kept]], kind="stable")]


def read_remembered(data: dict[str, Any], reader: Reader[Any], learned: Parameters) -> Remembered:
    count, unit, labelling = len(reader.grouping.places), reader.columns.unit, reader.labelling
    names: list[Any] = [None]
    if data["latest_rows"] is None:
        groups = Groups(np.zeros(1, np.intp), count)
        rows = reader.blank_rows(groups, np.zeros((reader.coding.width, 1)), 0)
        if labelling:
            rows = replace(rows, labels=-np.ones((PERIOD + 1 + len(labelling.levels), 1)))
    else:
        assert labelling and labelling.units
        table = read_table(data["latest_rows"])
        groups, labels = Groups(INTS.read(table["group"]), count), TRANSPOSED.read(table["labels"])
        rows = replace(
            reader.blank_rows(groups, TRANSPOSED.read(table["covariates"]), 0),
            labels=np.insert(labels, ROW, np.arange(groups.code.size), axis=0),
            estimate=np.where(table["measured"], 0, np.nan),
            **{name: FLOATS.read(table[name]) for name in SIZES if name in table},
        )
        known = list(labelling.units)
        names = [known[int(number)] for number in rows.labels[UNIT]]
    by = [Column("by", name, values) for name, values in reader.by_values(groups.code).items()]
    unit = unit and Column("unit", unit.name, np.fromiter(names, object))
    columns = replace(reader.columns, unit=unit, by=by, metric=reader.columns.metric and by[-1])
    usual = USUAL.read(data["usual_covariates"])
    return Remembered(columns, reader, rows, usual, learned, data["effects"])
