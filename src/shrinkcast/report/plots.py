"""`Fit.plot`: choosing the plot, its units and its axes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from shrinkcast.distributions.base import tails
from shrinkcast.errors import InputError
from shrinkcast.fit.columns import Chunk
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.report.canvas import HISTORY_HEIGHT, SIZE
from shrinkcast.report.effects_plot import draw_effects, levels_to_show
from shrinkcast.report.excerpt import excerpt
from shrinkcast.report.forest_plot import MOST_STUDIES, check_forest, draw_forest
from shrinkcast.report.history_plot import draw_history, series_to_show
from shrinkcast.report.periods import from_saved_prior, in_latest_period
from shrinkcast.report.table_plots import draw_distribution, draw_funnel
from shrinkcast.report.text import plain
from shrinkcast.report.unit_plots import draw_estimates, draw_forecast
from shrinkcast.report.views import View, group_names, groups_to_show, measures, next_time, views

KINDS = ("estimates", "funnel", "forecast", "distribution")
"""Those that every fit has."""
ALL_KINDS = (*KINDS, "forest", "history", "effects")
MOST_AT_EACH_END = 100
MOST_PANELS = 24
ANY = ...
"""No choice of group or unit. None cannot mean that, since it is the blank label."""


def plot_fit(
    fit: Fit,
    kind: str = "estimates",
    *,
    ax: Axes | None = None,
    level: float = 0.95,
    group: Hashable = ANY,
    unit: Any = ANY,
    name: str | None = None,
    top: int = 10,
) -> Any:
    """Draw a fit, and return the axes.

    Args:
        fit: What to draw.
        kind: "estimates" for raw against shrunk estimates, with both intervals; "funnel" for
            estimates against standard errors; "forecast" for one unit's next measurement,
            beside the naive forecast; "distribution" for the spread of the true values;
            "forest" for the studies of a meta-analysis, with the pooled mean and the prediction
            interval for a new study; "history" for a unit's periods and its forecast; "effects"
            for those of a level. In a fit with periods, the first four are of the latest period
            and the one after it.
        ax: Where to draw. Without it there is a new figure, in which two to six groups get a
            panel each; an array of their axes is then returned.
        level: The intervals' level.
        group: The one value of `by` or `metric` to show; a tuple if there are several columns.
        unit: For "forecast": a unit's name or, if the fit has no names, its position from 0.
            The default is the unit with the highest raw estimate; for counts, the highest shrunk.
            For "history": a name or a list of them. The default is the highest and the lowest.
        name: For "effects": one of the fit's `levels`. The default is a panel for each.
        top: For "estimates" and "effects": how many units to show from each end of the ranking.

    >>> import shrinkcast as sc
    >>> from matplotlib.figure import Figure
    >>> fit = sc.shrink([28, 8, -3, 7, -1, 1, 18, 12], 10, unit=list("ABCDEFGH"))
    >>> fit.plot("forecast", ax=Figure().subplots()).get_title("left")
    'Next time: A'
    """
    _check(kind, ax, level, unit, name, top)
    fitted = fitted_table(fit)
    if kind in ("history", "effects") and from_saved_prior(fitted):
        raise InputError(f"plot({kind!r}) needs the rows that were fitted; a saved prior has none")
    if group is not ANY:
        groups: Sequence[int | None] = [_group_number(fitted, group)]
    else:
        groups = groups_to_show(fitted) if ax is None and unit is ANY else [None]
    if kind == "history":
        units = None if unit is ANY else unit
        series = series_to_show(fitted, units, groups, level)[: 1 if ax and unit is ANY else None]
        return _in_panels(
            ax, HISTORY_HEIGHT, [partial(draw_history, fitted, *each, level) for each in series]
        )
    if kind == "effects":
        panels = [(each, number) for each in levels_to_show(fitted, name) for number in groups]
        drawings = [partial(draw_effects, fitted, *panel, level, top) for panel in panels]
        return _in_panels(ax, max(SIZE[1], 1.4 + 0.4 * top), drawings)
    if unit is not ANY:
        chosen = excerpt(fitted, np.array([_row_of(fitted, unit, groups[0])]), level)
        names = group_names(fitted)
        within = f" ({names[chosen.group[0]]})" if names else ""
        ax = ax or _new_axes(1, *SIZE)[0]
        title = f"{next_time(fitted)}: {plain(chosen.name[0] + within, 40)}"
        draw_forecast(ax, chosen, title, measures(fitted), level)
        return ax
    if kind == "forest":
        shown = views(fitted, groups, MOST_STUDIES // 2, level)
        check_forest(fit, shown)
        height = 2 + 0.28 * max(view.size for view in shown)
        return _in_panels(ax, height, [partial(draw_forest, fit, view) for view in shown], 7.5)
    shown = views(fitted, groups, top, level)
    lines = max(len(view.ranked) for view in shown) if kind == "estimates" else 0
    drawings = [partial(draw, view=view, kind=kind, top=top) for view in shown]
    return _in_panels(ax, max(SIZE[1], 1.4 + 0.2 * lines), drawings)


def _in_panels(
    ax: Axes | None,
    height: float,
    drawings: Sequence[Callable[[Axes], None]],
    width: float = SIZE[0],
) -> Any:
    if len(drawings) > (1 if ax else MOST_PANELS):
        room = "ax holds one" if ax else f"the limit is {MOST_PANELS}"
        raise InputError(
            f"this plot has {len(drawings):,} panels, and {room}. Give group=, unit= or name=."
        )
    axes = [ax] if ax else _new_axes(len(drawings), width, height)
    for panel, drawing in zip(axes, drawings, strict=True):
        drawing(panel)
    return axes[0] if len(axes) == 1 else np.array(axes)


def draw(ax: Axes, view: View, kind: str, top: int, thresholds: Sequence[float] = ()) -> None:
    """One of the `KINDS` of plot, of one view."""
    if kind == "estimates":
        draw_estimates(ax, view, top, thresholds)
    elif kind == "funnel":
        draw_funnel(ax, view)
    elif kind == "distribution":
        draw_distribution(ax, view)
    else:
        # The highest raw rate is apt to be 1 out of 1, whose forecast makes no picture.
        leader = view.ranked[:1] if view.ranked.are_counts else view.leader
        name = view.names(leader)[0] + f" ({view.title})" * bool(view.title)
        draw_forecast(ax, leader, f"{view.next_time}: {plain(name, 40)}", view.measures, view.level)


def _check(kind: str, ax: Any, level: float, unit: Any, name: Any, top: int) -> None:
    if isinstance(level, str) and kind == "effects":
        raise InputError(f"level is that of the intervals, such as 0.9. Give name={level!r}.")
    tails(level)
    if kind not in ALL_KINDS:
        raise InputError(f"kind must be one of {', '.join(map(repr, ALL_KINDS))}; got {kind!r}")
    if not (ax is None or isinstance(ax, Axes)):
        raise InputError(f"ax must be one Matplotlib Axes; got {type(ax).__name__}")
    if unit is not ANY and kind not in ("forecast", "history"):
        raise InputError(f'unit is for plot("forecast") and plot("history"), not for {kind!r}')
    if name is not None and kind != "effects":
        raise InputError(f'name is for plot("effects"), not for {kind!r}')
    if not isinstance(top, int | np.integer) or not 1 <= top <= MOST_AT_EACH_END:
        raise InputError(f"top must be a whole number from 1 to {MOST_AT_EACH_END}; got {top!r}")


def _new_axes(count: int, width: float, height: float) -> list[Axes]:
    from matplotlib import pyplot

    columns = min(count, 2)
    rows = -(-count // columns)
    figure = pyplot.figure(figsize=(width * columns, height * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _group_number(fitted: FittedTable, group: Hashable) -> int:
    if not fitted.reader.grouping.width:
        raise InputError("group needs a fit that was made with by= or metric=")
    sizes = fitted.posteriors.reduce(lambda part: part.rows.groups.sizes)
    known = {
        label: number for label, number in fitted.reader.grouping.places.items() if sizes[number]
    }
    if not isinstance(group, Hashable) or group not in known:
        listed = ", ".join(map(repr, list(known)[:8])) + ", …" * (len(known) > 8)
        raise InputError(f"there is no group {group!r}. The groups are {listed}.")
    return known[group]


def _row_of(fitted: FittedTable, unit: Hashable, group: int | None) -> int:
    """The one row with this name or, in a fit without names, this position."""
    chunk_model, column = fitted.chunk_model, fitted.reader.columns.unit

    def matches(chunk: Chunk) -> list[int]:
        if column is None:
            found = np.arange(chunk.size) + chunk.first_row == np.array(unit, dtype=object)
        else:
            labels, code = chunk.labels(column)
            found = np.array([label == unit for label in labels])[code]
        if group is not None:
            found &= chunk_model(chunk).rows.groups.code == group
        if fitted.reader.columns.period and found.any():
            found = in_latest_period(chunk_model(chunk).rows, among=found)
        return (np.flatnonzero(found)[:2] + chunk.first_row).tolist()

    rows = fitted.source.chunks.reduce(matches) if np.ndim(unit) == 0 else []  # type: ignore[arg-type]
    if not rows:
        hint = " The fit has no names, so give a position from 0." * (column is None)
        raise InputError(f"there is no unit {plain(repr(unit))}.{hint}")
    if len(rows) > 1:
        way_out = (
            "give its group= too"
            if fitted.reader.grouping.width and group is None
            else "rename one"
        )
        raise InputError(f"rows {rows[0] + 1} and {rows[1] + 1} are both {unit!r}; {way_out}")
    return rows[0]
