"""What the plots share: colours, limits, labels, and turning a drawing into a page's image."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from shrinkcast.numerics.arrays import Floats

RAW, SHRUNK, GUIDE = "#c9822b", "#1f5fa8", "#6b7480"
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
    ax.locator_params(axis="x", nbins=5)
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
        figure.savefig(svg, format="svg", dpi=144, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
