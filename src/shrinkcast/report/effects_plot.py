"""The shrunk effects of one level."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from shrinkcast.errors import InputError
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.level_effects import require_level, summarise_level
from shrinkcast.likelihoods.counts import CountLikelihood
from shrinkcast.report.canvas import GUIDE, SHRUNK, finish, limits, say_why_empty
from shrinkcast.report.excerpt import labels_at
from shrinkcast.report.text import percent, plain
from shrinkcast.report.unit_plots import draw_intervals, name_lines
from shrinkcast.report.views import group_names, measures


def levels_to_show(fitted: FittedTable, name: str | None) -> list[str]:
    names = [column.name for column in fitted.training[1].columns.levels]
    if not names:
        raise InputError('plot("effects") needs a fit with levels')
    return names if name is None else [require_level(name, names)]


def draw_effects(
    fitted: FittedTable, name: str, group: int | None, level: float, each: int, ax: Axes
) -> None:
    """The labels with the `each` highest and lowest effects, in one group or in all."""
    (source, reader), groups = fitted.training, group_names(fitted)
    chunk = source.whole()
    summary = chunk.once((reader, name, level), lambda: summarise_level(fitted, name, level))
    code, (effect, _, *ends) = reader(chunk).groups.code[summary.row], summary.values
    known = np.flatnonzero(np.isfinite(effect) & (group is None or code == group))
    known = known[np.argsort(-effect[known], kind="stable")]
    shown = known if known.size <= 2 * each + 1 else np.append(known[:each], known[-each:])
    if shown.size:
        names, reach = (
            labels_at(chunk, summary.column, summary.row[shown]),
            np.array(ends)[:, shown],
        )
        if group is None and len(groups) > 1:
            names = [f"{label} ({groups[g]})" for label, g in zip(names, code[shown], strict=True)]
        ax.axvline(0, color=GUIDE, linewidth=0.8)
        line = name_lines(ax, names, known.size - shown.size, each)
        draw_intervals(ax, line, effect[shown], reach, SHRUNK, "")
        ax.set_xlim(limits(np.append(reach, 0)))
    else:
        say_why_empty(ax, "This level has no effects to learn")
        ax.set_yticks([])
    within = "" if group is None else f" ({plain(groups[group], 16)})"
    xlabel = f"effect on {_scale(fitted)}\n({percent(level)} intervals)"
    finish(ax, f"Effects of {plain(name, 20)}{within}", xlabel)


def _scale(fitted: FittedTable) -> str:
    likelihood = fitted.model.likelihood
    if isinstance(likelihood, CountLikelihood):
        return "the log odds" if likelihood.family.top == 1 else "the log of the rate"
    if getattr(likelihood, "exponential", None):
        return f"the log of {measures(fitted)[0]}"
    return measures(fitted)[0] if likelihood.signed else "the stabilised rate"
