"""Plots of named units."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr

from shrinkcast.report.canvas import AS_TYPED, GUIDE, RAW, SHRUNK, finish, limits, mark_beyond
from shrinkcast.report.excerpt import Excerpt
from shrinkcast.report.text import percent, plain
from shrinkcast.report.views import View

LONGEST_TICK = 24
OFFSET = np.float64(0.18)
"""How far a unit's two intervals lie above and below its name."""


def draw_estimates(ax: Axes, view: View, level: float, each: int) -> None:
    """The top and bottom units, each with its raw and its shrunk interval."""
    units = view.ends(each)
    names = [plain(name, LONGEST_TICK) for name in view.names(units)]
    line = np.arange(len(units), dtype=float)
    hidden = view.size - len(units)
    if hidden:
        gap = min(each, int(np.isfinite(units.shrunk).sum()))
        line[gap:] += 1
        names.insert(gap, f"{hidden:,} more")
        ax.axhline(gap, color=GUIDE, linewidth=0.8, linestyle=":")
    raw, true = units.raw_interval(level), units.true_interval(level)
    for y, middle, ends, colour, label in (
        (line - OFFSET, units.estimate, raw, RAW, "raw"),
        (line + OFFSET, units.shrunk, true, SHRUNK, "shrunk"),
    ):
        ax.hlines(y, *ends, color=colour, linewidth=1.4, alpha=0.8)
        ax.plot(middle, y, "o", color=colour, markersize=4, label=label)
    # A unit without an estimate can have an interval many times as wide as the others.
    needed = np.append(true[:, np.isfinite(units.estimate)], units.shrunk)
    ax.set_xlim(limits(needed, [raw, true]))
    ax.set_ylim(len(names) - 0.4, -0.6)
    mark_beyond(ax, units.estimate, line - OFFSET)
    ax.set_yticks(range(len(names)), names, fontsize="small", **AS_TYPED)
    ax.tick_params(axis="y", length=0)
    title = view.title or ("The top and the bottom" if hidden else "Raw and shrunk estimates")
    finish(ax, plain(title, 32), f"{view.quantity}, with {percent(level)} intervals")


def draw_forecast(ax: Axes, unit: Excerpt, name: str, quantity: str, level: float) -> None:
    """One unit's next measurement, as forecast from the whole table and from its own estimate."""
    naive_sd = np.hypot(unit.se, unit.se_next)
    reach = unit.predictive.quantiles([0.002, 0.998] if np.isfinite(naive_sd[0]) else [0.02, 0.98])
    ax.set_xlim(limits(reach, unit.estimate + np.array([-3, 3]) * naive_sd))
    edges = np.linspace(*ax.get_xlim(), 301)
    middles, width = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    if np.isfinite(naive_sd[0]):
        naive = np.diff(ndtr((edges - unit.estimate) / naive_sd)) / width
        ax.plot(middles, naive, color=RAW, linestyle="--", label="naive")
    if np.isfinite(reach).all():
        density = np.diff(unit.predictive.cdf(edges)[:, 0]) / width
        low, high = unit.next_interval(level)
        ax.plot(middles, density, color=SHRUNK, label="forecast")
        inside = (middles >= low) & (middles <= high)
        label = f"{percent(level)} interval"
        ax.fill_between(middles, density, where=inside, color=SHRUNK, alpha=0.15, lw=0, label=label)
    ax.set_ylim(bottom=0)
    ax.set_yticks([])
    finish(ax, f"Next time: {plain(name, 34)}", f"next {quantity}", "how likely")
