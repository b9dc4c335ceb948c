"""Plots of risk curves, risk sets and least favourable priors."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from shrinkcast.decision.checks import all_numeric
from shrinkcast.decision.summary import label, measure
from shrinkcast.numerics.arrays import Floats

MOST_TICKS = 12
MOST_MARKERS = 30


def risk_curves(
    states: Sequence[Any], risks: Mapping[str, Floats], regret: bool, ax: Axes | None
) -> Axes:
    """Each rule's risk against the state."""
    ax = _axes(ax)
    x = _place_states(ax, states)
    order = np.argsort(x)
    marker = "o" if len(states) <= MOST_MARKERS else ""
    lines = [ax.plot(x[order], risk[order], marker=marker)[0] for risk in risks.values()]
    # From zero, so that rounding in a constant risk is not magnified into a shape.
    ax.axhline(0, color="0.85", linewidth=0.8, zorder=0)
    ax.set_ylabel(measure(regret))
    _legend(ax, lines, list(risks))
    return ax


def risk_set(
    states: Sequence[Any],
    corners: Floats,
    prior: Floats,
    risks: Mapping[str, Floats],
    regret: bool,
    ax: Axes | None,
) -> Axes:
    """The polygon of risks, with the prior's supporting line through the first rule's point."""
    ax = _axes(ax)
    (polygon,) = ax.fill(*corners.T, facecolor="0.9", edgecolor="0.45")
    points = [ax.plot(*risk, "o", zorder=3)[0] for risk in risks.values()]
    touch = next(iter(risks.values()))
    along = np.array([prior[1], -prior[0]]) * (np.ptp(corners, axis=0).max() or 1) / 100
    support = ax.axline(tuple(touch), tuple(touch + along), color="C0", linewidth=1)
    level = touch.max()
    diagonal = ax.axline((level, level), slope=1, color="0.45", linewidth=1, linestyle=":")
    across, up = (_plain(f"{measure(regret)} in state {label(state)}") for state in states)
    ax.set(xlabel=across, ylabel=up)
    names = ["all rules", f"line of the prior ({prior[0]:.2f}, {prior[1]:.2f})"]
    names += ["equal in both states", *risks]
    # The polygon fills the axes, so the legend goes above them.
    _legend(ax, [polygon, support, diagonal, *points], names, loc=(0, 1.02), ncols=2)
    return ax


def prior_weights(states: Sequence[Any], weights: Floats, ax: Axes | None) -> Axes:
    """A least favourable prior over listed states."""
    ax = _axes(ax)
    x = _place_states(ax, states)
    held = weights > 0
    ax.vlines(x[held], 0, weights[held])
    ax.plot(x[held], weights[held], "o", markersize=5, clip_on=False)
    ax.update_datalim([(x.min(), 0), (x.max(), 0)])
    ax.autoscale_view()
    ax.set(title="Least favourable prior", ylabel="weight", ylim=(0, None))
    return ax


def prior_atoms(atoms: Floats, weights: Floats, box: Floats, ax: Axes | None) -> Axes:
    """A least favourable prior on an interval, or as discs on a rectangle."""
    if atoms.ndim == 1:
        return prior_weights([*atoms.tolist(), *box[0].tolist()], np.r_[weights, 0, 0], ax)
    ax = _axes(ax)
    ax.scatter(atoms[:, 0], atoms[:, 1], s=300 * weights / weights.max(), clip_on=False)
    ax.set(title="Least favourable prior (area is weight)", xlabel="θ₁", ylabel="θ₂")
    ax.set(xlim=box[0], ylim=box[1])
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def _place_states(ax: Axes, states: Sequence[Any]) -> Floats:
    """Numeric states stand at their values, and named ones in a row."""
    if all_numeric(states):
        ax.set_xlabel("θ")
        ax.locator_params(axis="x", nbins=6)  # small effects have long labels
        return np.array(states, dtype=float)
    ticks = range(0, len(states), 1 + (len(states) - 1) // MOST_TICKS)
    ax.set_xticks(ticks, [_plain(states[tick], width=14) for tick in ticks])
    if len(ticks) > 5:
        ax.tick_params(axis="x", labelrotation=90)
    ax.set_xlabel("state")
    return np.arange(len(states), dtype=float)


def _legend(ax: Axes, handles: list[Any], names: list[Any], **placing: Any) -> None:
    ax.legend(handles, [_plain(name) for name in names], fontsize="small", **placing)


def _plain(name: Any, width: int = 50) -> str:
    """Wrapped text, with dollar signs escaped so that Matplotlib does not typeset it."""
    return textwrap.fill(label(name), width, max_lines=3, placeholder="…").replace("$", r"\$")
