"""A backtest as a plot of its calibration, a notebook display and a page."""

from __future__ import annotations

from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.fit.backtest.result import KEY
from shrinkcast.fit.backtest.scores import PROBABILITIES
from shrinkcast.report.lay_notes import lay_notes
from shrinkcast.report.listing import Listing
from shrinkcast.report.rendering import render, write_page

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from shrinkcast.fit.backtest.result import Backtest


def plot_calibration(backtest: Backtest, ax: Axes | None = None) -> Axes:
    """Draw how far each method's intervals were from covering what they claim.

    The gap is drawn, not the coverage itself, so that a million units' small faults show. At
    each level, right intervals would stay in the grey band 95 times in 100.
    """
    from matplotlib.axes import Axes
    from matplotlib.ticker import PercentFormatter
    from scipy.stats import binom

    from shrinkcast.report.canvas import GUIDE, RAW, SHRUNK, SIZE, finish

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=SIZE, layout="constrained").add_subplot()
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be Matplotlib axes; got {type(ax).__name__}")
    chance = binom.ppf([[0.025], [0.975]], backtest.units, PROBABILITIES) / backtest.units
    low, high = 100 * (chance - PROBABILITIES)
    ax.fill_between(PROBABILITIES, low, high, color=GUIDE, alpha=0.15, linewidth=0)
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    lines = {
        "shrinkcast": (SHRUNK, "-", 2.2),
        "naive": (RAW, "--", 1.5),
        "plug_in": (GUIDE, ":", 1.8),
    }
    for method, (colour, dashes, width) in lines.items():
        inside = backtest.calibration.filter(method=method)["inside"].to_numpy()
        gap = 100 * (inside - PROBABILITIES)
        label = backtest.labels[method]
        ax.plot(PROBABILITIES, gap, dashes, color=colour, linewidth=width, label=label)
    reach = 1.15 * np.abs(ax.get_ylim()).max()
    ax.set(xlim=(0, 1), ylim=(-reach, reach))
    ax.text(0.02, 0.98, "too wide", transform=ax.transAxes, color=GUIDE, va="top")
    ax.text(0.02, 0.02, "too narrow", transform=ax.transAxes, color=GUIDE, va="bottom")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    finish(
        ax,
        "Did the intervals hold?",
        "Level of the interval (grey: within chance)",
        "Coverage minus level, in points",
    )
    return ax


def backtest_html(backtest: Backtest) -> str:
    """The findings, the scores and the notes, for a notebook. It has no script."""
    return render("backtest_notebook.html", **_values(backtest))


def write_backtest(backtest: Backtest, path: str | PathLike[str], title: str | None) -> None:
    """Write a page that also has the plot. An earlier file is replaced only once it is complete."""
    from shrinkcast.report.canvas import as_image

    image = as_image(partial(plot_calibration, backtest))
    title = title or "How the forecasts did on the later period"
    write_page(
        path,
        "backtest.html",
        title=title,
        image=image,
        notes=lay_notes(backtest.notes),
        **_values(backtest),
    )


def _values(backtest: Backtest) -> dict[str, Any]:
    headings, *rows = backtest.cells()
    scores = Listing(headings, list(map(tuple, rows)), name_columns=1)
    return {"backtest": backtest, "scores": scores, "key": KEY}
