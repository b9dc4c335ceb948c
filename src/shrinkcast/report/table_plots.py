"""Plots of a whole table, drawn from a random sample if it is large."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from scipy.special import ndtri

from shrinkcast.distributions.base import tails
from shrinkcast.numerics.arrays import Floats
from shrinkcast.report.canvas import GUIDE, RAW, SHRUNK, finish, limits, mark_beyond
from shrinkcast.report.text import percent, plain
from shrinkcast.report.views import View

FEW = 60


def draw_funnel(ax: Axes, view: View, level: float) -> None:
    """Estimates against their standard errors, with the range that noise alone would fill."""
    units = view.sample + view.raw_extremes
    units = units[np.unique(units.row, return_index=True)[1]]
    units = units[np.isfinite(units.estimate) & (units.se > 0)]
    if len(units):
        se, few = units.se, len(units) <= FEW
        if few:
            ax.hlines(se, units.estimate, units.shrunk, color=GUIDE, linewidth=0.6, alpha=0.6)
        size, alpha = (5, 0.9) if few else (3, 0.55)
        for x, colour, label in ((units.estimate, RAW, "raw"), (units.shrunk, SHRUNK, "shrunk")):
            (dots,) = ax.plot(x, se, "o", color=colour, label=label, markersize=size, alpha=alpha)
            dots.set(markeredgewidth=0, rasterized=len(units) > 500)
        heights = _scale_of_errors(ax, se.min(), se.max())
        centre, reach = np.median(units.shrunk), ndtri(tails(level))
        label = f"{percent(level)} of pure noise"
        sides = ax.plot(centre + heights[:, None] * reach, heights, "--", color=GUIDE, linewidth=1)
        sides[0].set_label(label)
        ax.set_xlim(limits(np.append(units.shrunk, centre + np.median(se) * reach), units.estimate))
        mark_beyond(ax, units.estimate, se)
    else:
        ax.text(0.5, 0.5, "No unit has an estimate", ha="center", transform=ax.transAxes)
    title = plain(view.title, 40) or "Estimates by their precision"
    finish(ax, title, view.quantity + _sampled(view, " and the extremes"), "standard error")


def _scale_of_errors(ax: Axes, least: float, most: float) -> Floats:
    """Put the most precise units at the top, and give the heights at which to draw the funnel."""
    if most < 10 * least:
        heights = np.array([0, 1.1 * most])
    else:
        heights = np.geomspace(least / 1.2, most * 1.2, 100)
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if most < 300 * least else (1,)))
        ax.minorticks_off()
    ax.yaxis.set_major_formatter("{x:g}")
    ax.set_ylim(heights[-1], heights[0])
    return heights


def draw_distribution(ax: Axes, view: View) -> None:
    """The units' posteriors averaged, which is the expected histogram of their true values."""
    units = view.sample
    if np.isfinite(units.estimate).any():
        units = units[np.isfinite(units.estimate)]
    raw, known = units.estimate[np.isfinite(units.estimate)], units[np.isfinite(units.shrunk)]
    if len(known):
        low, high = known.true_interval(0.98)
        needed = np.quantile(low, 0.005), np.quantile(high, 0.995)
        ax.set_xlim(limits(needed, np.quantile(raw, [0.005, 0.995]) if raw.size else ()))
        _draw_raw(ax, raw)
        edges = np.linspace(*ax.get_xlim(), 81)
        density = np.diff(known.posterior.cdf(edges).mean(axis=1)) / np.diff(edges)
        middles = (edges[1:] + edges[:-1]) / 2
        ax.plot(middles, density, color=SHRUNK, label="true values")
        ax.fill_between(middles, density, color=SHRUNK, alpha=0.15, linewidth=0)
        ax.set_ylim(bottom=0)
        mark_beyond(ax, raw, np.zeros(raw.size))
    ax.set_yticks([])
    title = plain(view.title, 40) or "How the true values are spread"
    finish(ax, title, view.quantity + _sampled(view), "share of units")


def _draw_raw(ax: Axes, raw: Floats) -> None:
    label = "raw estimates"
    if raw.size > FEW / 2:
        counts, edges = np.histogram(raw, int(1.5 * raw.size**0.45) + 4, ax.get_xlim())
        density = counts / (raw.size * np.diff(edges))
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
