"""Plots of named units."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from shrinkcast.distributions.base import tails
from shrinkcast.distributions.selection import Selection
from shrinkcast.numerics.arrays import Floats
from shrinkcast.report.canvas import (
    AS_TYPED,
    GUIDE,
    RAW,
    SHRUNK,
    bin_widths,
    draw_thresholds,
    even_steps,
    finish,
    limits,
    mark_beyond,
    say_why_empty,
    set_range,
)
from shrinkcast.report.excerpt import Excerpt
from shrinkcast.report.text import percent, plain
from shrinkcast.report.views import View

LONGEST_TICK = 24
MOST_BARS = 150
OFFSET = np.float64(0.18)
"""How far a unit's two intervals lie above and below its name."""


def draw_estimates(ax: Axes, view: View, each: int, thresholds: Sequence[float]) -> None:
    """The top and bottom units, each with its raw and its shrunk interval."""
    units = view.ends(each)
    hidden, gap = view.size - len(units), min(each, int(np.isfinite(units.shrunk).sum()))
    line = name_lines(ax, view.names(units), hidden, gap)
    draw_raw_and_shrunk(ax, units, line, view.level)
    draw_thresholds(ax, thresholds or [1.0] * units.are_ratios)
    title = view.titled("The top and the bottom" if hidden else "Raw and shrunk estimates", 32)
    finish(ax, title, f"{view.quantity}, with {percent(view.level)} intervals")


def draw_raw_and_shrunk(
    ax: Axes, units: Excerpt, line: Floats, level: float, also: ArrayLike = ()
) -> None:
    """Both intervals of each unit, about its `line`, within limits that have room for `also`."""
    raw, true = units.raw_interval, units.true_interval(level)
    # A unit without an estimate can have an interval many times as wide as the others.
    needed = np.concatenate([true[:, units.measured], units.shrunk, also], axis=None)
    set_range(ax, units.are_ratios, needed, [raw, true])
    raw[1, np.isinf(raw[1])] = ax.get_xlim()[1]
    for y, middle, ends, colour, label in (
        (line - OFFSET, units.estimate, raw, RAW, "raw"),
        (line + OFFSET, units.shrunk, true, SHRUNK, "shrunk"),
    ):
        if np.isfinite(ends).any():
            draw_intervals(ax, y, middle, ends, colour, label)
    mark_beyond(ax, units.estimate, line - OFFSET)


def name_lines(ax: Axes, names: list[str], hidden: int, gap: int) -> Floats:
    """Give each name a height, from the top down, with a line at `gap` for any that are hidden."""
    names, line = [plain(name, LONGEST_TICK) for name in names], np.arange(len(names), dtype=float)
    if hidden:
        line[gap:] += 1
        names.insert(gap, f"{hidden:,} more")
        ax.axhline(gap, color=GUIDE, linewidth=0.8, linestyle=":")
    ax.set_yticks(range(len(names)), names, fontsize="small", **AS_TYPED)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return line


def draw_intervals(ax: Axes, y: Floats, x: Floats, ends: Floats, colour: str, label: str) -> None:
    ax.hlines(y, *ends, color=colour, linewidth=1.4, alpha=0.8)
    ax.plot(x, y, "o", color=colour, markersize=4, label=label)


def draw_forecast(ax: Axes, unit: Excerpt, title: str, measures: list[str], level: float) -> None:
    """One unit's next measurement, as forecast from the whole table and from its own estimate."""
    measured, size = np.isfinite(unit.estimate[0]), unit.next_unit[0]
    if np.isfinite(size) and np.isfinite(unit.predictive.quantiles([0.5])).all():
        _draw_densities(ax, unit, measured, level)
    else:
        say_why_empty(ax, "This unit has no forecast")
    ax.set_yticks([])
    xlabel = f"next {measures[0]}"
    if unit.are_counts and np.isfinite(size):
        xlabel += f", for {measures[1]} = {size:,.10g}"
    finish(ax, title, xlabel, "how likely")


def _draw_densities(ax: Axes, unit: Excerpt, measured: bool, level: float) -> None:
    ends = [0.002, 0.998] if measured else [0.02, 0.98]
    forecasts = [unit.predictive, unit.naive] if measured else [unit.predictive]
    reach = [forecast.quantiles(ends) for forecast in forecasts]
    if unit.are_counts:
        low, high = limits(reach)
        low, high = max(np.floor(low), 0), min(np.ceil(high), unit.top[0] * unit.next_unit[0])
        width = (high - low) // MOST_BARS + 1
        edges = np.arange(low, high + width + 0.5, width) - 0.5
        middles = (edges[1:] + edges[:-1]) / 2
        ax.locator_params(axis="x", integer=True)
    else:
        set_range(ax, unit.are_ratios, reach)
        edges, middles = even_steps(ax, 300)
    # A count's chance is drawn as a flat step across its bar.
    x, copies = (edges.repeat(2)[1:-1], 2) if unit.are_counts else (middles, 1)

    def density(forecast: Selection) -> Floats:
        return (np.diff(forecast.cdf(edges)[:, 0]) / bin_widths(ax, edges)).repeat(copies)

    if measured:
        ax.plot(x, density(unit.naive), color=RAW, linestyle="--", label="naive")
    heights, (start, end) = density(unit.predictive), unit.predictive.quantiles(tails(level))
    ax.plot(x, heights, color=SHRUNK, label="forecast")
    inside = ((middles >= start) & (middles <= end)).repeat(copies)
    label = f"{percent(level)} interval"
    ax.fill_between(x, heights, where=inside, color=SHRUNK, alpha=0.15, linewidth=0, label=label)
    ax.set(xlim=edges[[0, -1]], ylim=(0, None))
