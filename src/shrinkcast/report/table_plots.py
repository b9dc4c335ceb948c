"""Plots of a whole table, drawn from a random sample if it is large."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from shrinkcast.distributions.base import tails
from shrinkcast.numerics.arrays import Floats
from shrinkcast.report.canvas import (
    GUIDE,
    RAW,
    SHRUNK,
    bin_widths,
    even_steps,
    finish,
    label_log_axis,
    mark_beyond,
    say_why_empty,
    set_range,
)
from shrinkcast.report.excerpt import Excerpt
from shrinkcast.report.text import percent
from shrinkcast.report.views import View

FEW = 60


def draw_funnel(ax: Axes, view: View) -> None:
    """Estimates against their precision, with the range that noise alone would fill."""
    units = view.sample + view.raw_extremes
    units = units[np.unique(units.row, return_index=True)[1]]
    ylabel = (
        view.measures[1]
        if units.are_counts
        else "standard error" + " of the log" * bool(units.exponential)
    )
    units = units[units.measured]
    if len(units):
        # A count's own standard error follows its luck, and would bend the funnel.
        y = units.size if units.are_counts else units.se
        _draw_dots(ax, units, y)
        heights = _vertical_scale(ax, y, from_top=not units.are_counts)
        sides = ax.plot(_noise_range(units, heights, view.level), heights, "--", color=GUIDE, lw=1)
        sides[0].set_label(f"{percent(view.level)} of pure noise")
        typical = _noise_range(units, np.median(y, keepdims=True), view.level)
        set_range(ax, units.are_ratios, np.append(units.shrunk, typical), units.estimate)
        mark_beyond(ax, units.estimate, y)
    else:
        say_why_empty(ax, "No unit has an estimate")
    title = view.titled("Estimates by their precision")
    finish(ax, title, view.quantity + _sampled(view, " and the extremes"), ylabel)


def _draw_dots(ax: Axes, units: Excerpt, y: Floats) -> None:
    few = len(units) <= FEW
    if few:
        ax.hlines(y, units.estimate, units.shrunk, color=GUIDE, linewidth=0.6, alpha=0.6)
    if np.isfinite(units.least).any():
        ax.hlines(
            y, units.least, units.most, color=RAW, linewidth=0.8, alpha=0.3, rasterized=not few
        )
    size, alpha = (5, 0.9) if few else (4, 0.75) if len(units) < 5 * FEW else (3, 0.6)
    for x, colour, label in ((units.estimate, RAW, "raw"), (units.shrunk, SHRUNK, "shrunk")):
        (dots,) = ax.plot(x, y, "o", color=colour, label=label, markersize=size, alpha=alpha)
        dots.set(markeredgewidth=0, rasterized=len(units) > 200)


def _vertical_scale(ax: Axes, y: Floats, from_top: bool) -> Floats:
    """Set the vertical axis, and give the heights at which to draw the funnel."""
    least, most = y.min(), y.max()
    if most < 10 * least:
        heights = np.linspace(most / 1e4, 1.1 * most, 200)
    else:
        heights = np.geomspace(least / 1.2, most * 1.2, 200)
        ax.set_yscale("log")
    ax.set_ylim(*heights[[-1, 0] if from_top else [0, -1]])
    if ax.get_yscale() == "log":
        label_log_axis(ax.yaxis)
    return heights


def _noise_range(units: Excerpt, heights: Floats, level: float) -> Floats:
    """(heights, 2): where raw estimates would fall if every true value were the median one."""
    centre, reach, top = np.median(units.shrunk), ndtri(tails(level)), units.top[0]
    if exponential := units.exponential:
        return exponential.back(exponential.forward(np.array(centre)) + heights[:, None] * reach)
    if not units.are_counts:
        return centre + heights[:, None] * reach
    se = np.sqrt(centre * (1 - centre / top) / heights)
    return np.clip(centre + se[:, None] * reach, 0, top)


def draw_distribution(ax: Axes, view: View) -> None:
    """The units' posteriors averaged, which is the expected histogram of their true values."""
    units = view.sample
    if units.measured.any():
        units = units[units.measured]
    raw, known = units.estimate[np.isfinite(units.estimate)], units[np.isfinite(units.shrunk)]
    if len(known):
        low, high = known.true_interval(0.98)
        needed = np.quantile(low, 0.005), np.quantile(high, 0.995)
        wanted = np.quantile(raw, [0.005, 0.995]) if raw.size else ()
        set_range(ax, known.are_ratios, needed, wanted)
        _draw_raw(ax, raw, len(units))
        edges, middles = even_steps(ax, 80)
        density = np.diff(known.posterior.cdf(edges).mean(axis=1)) / bin_widths(ax, edges)
        ax.plot(middles, density, color=SHRUNK, label="true values")
        ax.fill_between(middles, density, color=SHRUNK, alpha=0.15, linewidth=0)
        ax.set_ylim(bottom=0)
        mark_beyond(ax, raw, np.zeros(raw.size))
    ax.set_yticks([])
    title = view.titled("How the true values are spread")
    finish(ax, title, view.quantity + _sampled(view), "share of units")


def _draw_raw(ax: Axes, raw: Floats, total: int) -> None:
    """As a share of `total` units, some of which may have only a range."""
    label = "raw estimates"
    if raw.size > FEW / 2:
        edges = even_steps(ax, int(1.5 * raw.size**0.45) + 4)[0]
        density = np.histogram(raw, edges)[0] / (total * bin_widths(ax, edges))
        ax.stairs(density, edges, fill=True, color=RAW, alpha=0.45, label=label)
    elif raw.size:
        along = ax.get_xaxis_transform()
        ax.plot(
            raw, np.full(raw.size, 0.03), "|", ms=14, mew=1.5, c=RAW, transform=along, label=label
        )


def _sampled(view: View, besides: str = "") -> str:
    if len(view.sample) == view.size:
        return ""
    return f"\n({len(view.sample):,} at random of {view.size:,}{besides})"
