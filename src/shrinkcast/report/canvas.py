"""What the plots share: colours, limits, labels, and turning a drawing into a page's image."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from shrinkcast.numerics.arrays import Floats

RAW, SHRUNK, GUIDE, FORECAST = "#c9822b", "#1f5fa8", "#6b7480", "#2a7f62"
SIZE = (5.4, 4.6)
HISTORY_HEIGHT = 3.5
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties that keep a user's dollar signs and backslashes as they are."""


def finish(ax: Axes, title: str, xlabel: str, ylabel: str = "") -> None:
    """Label the axes, and put the key under the title, where it hides nothing."""
    ax.set_title(title, loc="left", pad=24, fontsize="medium", fontweight="bold", **AS_TYPED)
    ax.set_xlabel(xlabel, **AS_TYPED)
    ax.set_ylabel(ylabel, **AS_TYPED)
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_xscale() == "linear":
        # Very small and very large numbers have long labels.
        long = not 0.02 < np.ptp(ax.get_xlim()) < 1e4
        ax.locator_params(axis="x", nbins=3 if long else 5)
    if ax.get_legend_handles_labels()[0]:
        spacing: dict[str, Any] = {"borderaxespad": 0, "columnspacing": 1.2, "handletextpad": 0.5}
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, **spacing)


def limits(needed: ArrayLike, wanted: ArrayLike = ()) -> tuple[float, float]:
    """A range with all that is `needed`, and what is `wanted` unless it would crush the rest.

    >>> limits([0, 10], [-5, 1e6])
    (-5.6, 10.6)
    """
    needed = _finite(needed) if _finite(needed).size else np.zeros(1)
    low, high = needed.min(), needed.max()
    room = 3 * (high - low) or np.inf
    reach = np.append(_finite(wanted), [low, high])
    reach = reach[(reach >= low - room) & (reach <= high + room)]
    margin = 0.04 * np.ptp(reach) or 0.04 * abs(low) or 1.0
    return float(reach.min() - margin), float(reach.max() + margin)


def set_range(ax: Axes, log: bool, needed: ArrayLike, wanted: ArrayLike = ()) -> None:
    """The horizontal `limits`, on a linear or a log scale."""
    if not log:
        ax.set_xlim(limits(needed, wanted))
        return
    with np.errstate(divide="ignore"):
        low, high = np.exp(limits(np.log(needed), np.log(wanted)))
    ax.set(xscale="log", xlim=(low, high))
    label_log_axis(ax.xaxis)


def label_log_axis(axis: Axis) -> None:
    """With plain numbers, and a few of them however wide or narrow its range is."""
    low, high = sorted(axis.get_view_interval())
    steps = (1, 2, 5) if high < 300 * low else (1,)
    axis.set_major_locator(MaxNLocator(5) if high < 5 * low else LogLocator(subs=steps, numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:,.10g}")


def even_steps(ax: Axes, count: int) -> tuple[Floats, Floats]:
    """The edges of bins that look equally wide, and their middles."""
    space = np.geomspace if ax.get_xscale() == "log" else np.linspace
    points = space(*ax.get_xlim(), 2 * count + 1)
    return points[::2], points[1::2]


def bin_widths(ax: Axes, edges: Floats) -> Floats:
    """As they look, so that area stands for probability on a log scale too."""
    return np.diff(np.log(edges) if ax.get_xscale() == "log" else edges)


def draw_thresholds(ax: Axes, thresholds: Iterable[float]) -> None:
    """Those that are within the limits."""
    low, high = ax.get_xlim()
    for x in thresholds:
        if low <= x <= high:
            ax.axvline(x, color=GUIDE, linewidth=0.8, zorder=0)


def _finite(values: ArrayLike) -> Floats:
    values = np.ravel(values).astype(float)
    return values[np.isfinite(values)]


def mark_beyond(ax: Axes, x: Floats, y: Floats) -> None:
    """Point to raw estimates that lie off either side, so that none is silently missing."""
    low, high = ax.get_xlim()
    for edge, beyond, marker in ((low, x < low, "<"), (high, x > high, ">")):
        if beyond.any():
            ax.plot(np.full(beyond.sum(), edge), y[beyond], marker, color=RAW, clip_on=False)


def say_why_empty(ax: Axes, reason: str) -> None:
    ax.text(0.5, 0.5, reason, horizontalalignment="center", transform=ax.transAxes)


def as_image(draw: Callable[[Axes], object], size: tuple[float, float] = SIZE) -> str:
    """A drawing as the `src` of an image, whatever the user's Matplotlib settings."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": "shrinkcast", "font.size": 11}
    svg = io.BytesIO()
    with style.context(["default", settings]), warnings.catch_warnings():
        # The browser sets the text, in fonts that have the glyphs which Matplotlib's lack.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(size, layout="constrained")
        draw(figure.subplots())
        figure.savefig(
            svg, format="svg", dpi=144, transparent=True, metadata={"Date": None, "Creator": None}
        )
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
