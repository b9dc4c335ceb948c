"""The five figures of George, Liang and Xu (2003), computed by quadrature."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from shrinkcast.errors import InputError
from shrinkcast.files.atomic import atomic_write, check_writable
from shrinkcast.numerics.arrays import Floats
from shrinkcast.paper import kl_estimate
from shrinkcast.paper.setting import Setting
from shrinkcast.priors import Harmonic, Mixture, Prior, Strawderman
from shrinkcast.progress import progress
from shrinkcast.report.canvas import GUIDE, RAW, SHRUNK
from shrinkcast.risk import kl_gain

SE_NEXT = 0.2**0.5
DIMENSIONS = (3, 5, 7, 9)
BLUES = ("#8fbbe3", "#5591cc", SHRUNK, "#0d3059")
OUTWARD = np.linspace(0, 4, 41)
EITHER_WAY = np.linspace(-4, 4, 81)
HARMONIC = Harmonic(toward=0)
TWO_TARGETS = Mixture([Harmonic(toward=2), Harmonic(toward=-2)])


def gain_curves(prior: Prior, places: Floats, **options: Any) -> Floats:
    """The gain at μ = (c, …, c), as (dimensions, places), with v_x = 1 and v_y = 0.2."""

    def curve(p: int) -> list[float]:
        return [kl_gain(prior, np.full(p, c), 1, SE_NEXT, **options).value for c in places]

    return np.array([curve(p) for p in DIMENSIONS])


def _gain_figure(title: str, prior: Prior, places: Floats, **options: Any) -> Figure:
    figure = Figure((6.4, 4), layout="constrained")
    ax, curves = figure.subplots(), gain_curves(prior, places, **options)
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    for p, colour, curve in reversed(list(zip(DIMENSIONS, BLUES, curves, strict=True))):
        ax.plot(places, curve, color=colour, label=f"p = {p}")
    ax.set_title(title, loc="left")
    ax.set(xlabel="c, where μ = (c, …, c)", ylabel="KL risk saved over $p_U$ (nats)")
    ax.legend(frameon=False, loc="upper center" if places[0] < 0 else "upper right")
    if curves.min() < 0:
        _magnify_losses(ax, places, curves)
    return figure


def _magnify_losses(ax: Any, places: Floats, curves: Floats) -> None:
    inset = ax.inset_axes((0.4, 0.25, 0.38, 0.42))
    inset.axhline(0, color=GUIDE, linewidth=0.8)
    for colour, curve in zip(BLUES, curves, strict=True):
        inset.plot(places, curve, color=colour)
    inset.set(xlim=(1, places[-1]), ylim=(1.3 * curves.min(), -1.3 * curves.min()))
    inset.set_title("Magnified: p = 3 loses", fontsize="small")
    inset.tick_params(labelsize="small")


def _shrinkage_figure() -> Figure:
    figure = Figure((8.4, 4.8), layout="constrained")
    figure.suptitle("Figure 2. How $p_U$ is shrunk to $p_H$, with p = 5", x=0.01, ha="left")
    setting, places = Setting.of(5, 1, SE_NEXT), np.linspace(-2, 4, 301)
    y = np.outer(places, np.ones(5))
    for c, (above, below) in enumerate(figure.subplots(2, 3, sharex=True).T):
        x = np.full(5, float(c))
        naive = np.exp(setting.naive_logpdf(x, y))
        factor = np.exp(kl_estimate(HARMONIC, x, y, 1, SE_NEXT))
        above.plot(places, naive * factor, color=SHRUNK, label="$p_H(y | x)$")
        above.plot(places, naive, "--", color=RAW, label="$p_U(y | x)$")
        above.set_title(f"x = ({c}, …, {c})")
        below.plot(places, factor, color=GUIDE)
        below.set_xlabel("c, where y = (c, …, c)")
    figure.axes[0].legend(frameon=False)
    figure.axes[0].set_ylabel("density")
    figure.axes[3].set_ylabel("shrinkage factor $b_H(x, y)$")
    return figure


FIGURES: dict[str, Callable[[], Figure]] = {
    "1a": partial(_gain_figure, "Figure 1a. The harmonic prior", HARMONIC, OUTWARD),
    "1b": partial(
        _gain_figure, "Figure 1b. Strawderman's prior, a = 0.5", Strawderman(0.5, toward=0), OUTWARD
    ),
    "2": _shrinkage_figure,
    "3": partial(_gain_figure, "Figure 3. Two targets, at c = ±2", TWO_TARGETS, EITHER_WAY),
    "4": partial(
        _gain_figure,
        "Figure 4. A plug-in variance with 100 degrees of freedom",
        HARMONIC,
        OUTWARD,
        pooled_df=100,
        variance="plugin",
    ),
}


def write_figures(folder: Path) -> list[Path]:
    """Write figure-1a.png and the rest into `folder`, which is made if need be."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    paths = [folder / f"figure-{name}.png" for name in FIGURES]
    for path in paths:
        check_writable(path)
    open_frame: dict[str, Any] = {"axes.spines.top": False, "axes.spines.right": False}
    with style.context(["default", open_frame]), progress("Drawing", len(paths)) as advance:
        for path, draw in zip(paths, FIGURES.values(), strict=True):
            with atomic_write(path) as temporary:
                draw().savefig(temporary, format="png", dpi=100, metadata={"Software": None})
            advance(1)
    return paths
