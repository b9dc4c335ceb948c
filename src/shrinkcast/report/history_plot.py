"""One unit over the periods, with its forecast."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from shrinkcast.errors import InputError
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.result import fitted_table
from shrinkcast.model.structure.labels import PERIOD, UNIT
from shrinkcast.numerics.arrays import Floats
from shrinkcast.report.canvas import AS_TYPED, FORECAST, RAW, SHRUNK, finish, label_log_axis
from shrinkcast.report.excerpt import Excerpt, excerpt, labels_at
from shrinkcast.report.periods import coming, original
from shrinkcast.report.text import percent, plain
from shrinkcast.report.views import group_names, measures, views

LETTERS_ALONG_AXIS = 44
MOST_PERIODS_AS_VECTORS = 100

Series = tuple[int, int]
"""The numbers of a unit and of one of its groups or metrics."""


def series_to_show(
    fitted: FittedTable, units: Any, groups: Sequence[int | None], level: float
) -> list[Series]:
    """Those of the named units, or else the highest and lowest in the latest period."""
    source, reader = fitted.training
    labelling = reader.labelling
    if not (labelling and labelling.clock and labelling.units):
        raise InputError('plot("history") needs a fit with unit and period')
    if units is None:
        shown = views(fitted, groups, 2 if len(groups) == 1 else 1, level)
        return [series for view in shown for series in series_of(fitted, view.ranked)]
    rows, series = reader(source.whole()), []
    for unit in units if np.ndim(units) == 1 and not isinstance(units, tuple) else [units]:
        number = labelling.units.get(unit, -1) if isinstance(unit, Hashable) else -1
        own = np.unique(rows.groups.code[rows.labels[UNIT] == number]).tolist()
        if not (own := [group for group in own if groups[0] in (None, group)]):
            raise InputError(
                f"there is no unit {plain(repr(unit))}{' in that group' * (number >= 0)}."
            )
        series += [(number, group) for group in own]
    if not series:
        raise InputError("unit must name at least one unit")
    return series


def series_of(fitted: FittedTable, units: Excerpt) -> list[Series]:
    numbers = fitted.whole.rows.labels[UNIT, units.row].astype(int)
    return list(dict.fromkeys(zip(numbers.tolist(), units.group.tolist(), strict=True)))


def draw_history(fitted: FittedTable, unit: int, group: int, level: float, ax: Axes) -> None:
    """The fit's own rows as a path, and then the coming period, or the rows that were predicted."""
    tables = (fitted_table(original(fitted)), fitted) if fitted.new else (fitted, coming(fitted))
    ticks: dict[float, str] = {}
    name, period = "", tables[0].reader.columns.period
    for table, draw in zip(tables, (_draw_path, _draw_forecasts), strict=True):
        rows, columns, chunk = table.whole.rows, table.reader.columns, table.source.whole()
        own = np.flatnonzero((rows.labels[UNIT] == unit) & (rows.groups.code == group))
        if own.size:
            own = own[np.argsort(rows.labels[PERIOD, own])]
            x, points = rows.labels[PERIOD, own], excerpt(table, own, level).at(own)
            if np.isfinite(points.estimate).any():
                ax.plot(
                    x, points.estimate, "o", color=RAW, ms=4, zorder=3, label="raw" * (not ticks)
                )
            draw(ax, x, points, level)
            names = labels_at(chunk, columns.period, own) if columns.period else ["next"] * own.size
            ticks |= zip(x, names, strict=True)
            name = name or (
                labels_at(chunk, columns.unit, own)[0] if columns.unit else "A new unit"
            )
    for artist in (*ax.lines, *ax.collections):
        artist.set_rasterized(len(ticks) > MOST_PERIODS_AS_VECTORS)
    groups = group_names(fitted)
    title = plain(name, 28) + (f" ({plain(groups[group], 20)})" if len(groups) > 1 else "")
    quantity = f"{' / '.join(measures(tables[0]))}\n({percent(level)} intervals)"
    finish(ax, title, plain(period and period.name), quantity)
    _name_periods(ax, ticks)
    if points.are_ratios:
        ax.set_yscale("log")
        label_log_axis(ax.yaxis)


def _draw_path(ax: Axes, x: Floats, points: Excerpt, level: float) -> None:
    low, high = points.true_interval(level)
    ax.plot(x, points.shrunk, ".-", color=SHRUNK, label="shrunk")
    if x.size > 1:
        ax.fill_between(x, low, high, color=SHRUNK, alpha=0.15, linewidth=0)
    else:
        ax.vlines(x, low, high, color=SHRUNK, alpha=0.15, linewidth=10)


def _draw_forecasts(ax: Axes, x: Floats, points: Excerpt, level: float) -> None:
    ax.vlines(x, *points.next_interval(level), color=FORECAST, linewidth=1)
    ax.vlines(x, *points.true_interval(level), color=FORECAST, linewidth=5, alpha=0.45)
    ax.plot(x, points.shrunk, "D", color=FORECAST, markersize=5, label="forecast")


def _name_periods(ax: Axes, ticks: dict[float, str]) -> None:
    """Label the last period, and as many earlier ones as there is room for."""
    room = (max(ticks) - min(ticks)) * (max(map(len, ticks.values())) + 2) / LETTERS_ALONG_AXIS
    kept: list[float] = []
    for x in sorted(ticks, reverse=True):
        if not kept or kept[-1] - x >= room:
            kept.append(x)
    ax.set_xticks(kept, [ticks[x] for x in kept], **AS_TYPED)
