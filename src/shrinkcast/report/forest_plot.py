"""The forest plot of a meta-analysis."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from shrinkcast.distributions.base import tails
from shrinkcast.errors import InputError
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.numerics.arrays import Floats
from shrinkcast.report.canvas import AS_TYPED, FORECAST, GUIDE, SHRUNK, draw_thresholds, finish
from shrinkcast.report.text import percent
from shrinkcast.report.unit_plots import draw_raw_and_shrunk, name_lines
from shrinkcast.report.views import View, parameters_in

MOST_STUDIES = 200


def check_forest(fit: Fit, views: list[View]) -> None:
    fitted = fitted_table(fit)
    if fitted.new or fitted.reader.columns.period:
        raise InputError('plot("forest") is for a fit without periods, and not for new rows')
    if any(view.group_names for view in views):
        raise InputError('each group has its own pooled mean, so give plot("forest") one group=')
    if (most := max(view.size for view in views)) > MOST_STUDIES:
        raise InputError(
            f"a forest plot has room for {MOST_STUDIES} studies, and there are {most:,}. "
            'plot("estimates") shows the highest and the lowest.'
        )


def draw_forest(fit: Fit, view: View, ax: Axes) -> None:
    """The studies in the table's order, then the pooled mean and a new study's true value.

    With covariates each study has its own mean, so no pooled one is drawn.
    """
    fitted, group, level = fitted_table(fit), view.group or 0, view.level
    studies = view.ranked[np.argsort(view.ranked.row)]
    names, ends = view.names(studies), studies.true_interval(level)
    summaries: dict[str, Floats] = {}
    if fitted.model.shrunk[group]:
        varies = fitted.reader.columns.covariates or fitted.model.design.regressors.trend
        pooled = [values for term, _, values in parameters_in(fitted, view) if term == "mean"]
        if not varies and pooled:
            summaries["Pooled mean"] = pooled[0]
        unseen, (low, high) = fit.predict().posterior, tails(level)
        new = np.array([unseen.ppf(q)[group] for q in (0.5, low, high)])
        summaries["New average study" if varies else "New study"] = new
    line = name_lines(ax, [*names, *summaries], 0, 0)
    draw_raw_and_shrunk(ax, studies, line[: len(studies)], level, list(summaries.values()))
    for y, (name, (middle, low, high)) in zip(line[len(studies) :], summaries.items(), strict=True):
        if name == "Pooled mean":
            ax.fill([low, middle, high, middle], y + np.array([0, 0.35, 0, -0.35]), color=SHRUNK)
        else:
            ax.hlines(y, low, high, color=FORECAST, linewidth=4, label="prediction interval")
    if summaries:
        ax.axhline(len(studies) - 0.5, color=GUIDE, linewidth=0.8)
    if fitted.model.likelihood.signed:
        draw_thresholds(ax, [float(studies.are_ratios)])
    numbers = [*zip(studies.shrunk, *ends, strict=True), *summaries.values()]
    right = ax.secondary_yaxis("right")
    texts = [f"{view.digits(middle)} ({view.digits.span(*rest)})" for middle, *rest in numbers]
    right.set_yticks(line, texts, fontsize="small", color=SHRUNK, **AS_TYPED)
    right.tick_params(length=0)
    right.spines["right"].set_visible(False)
    title = view.titled("Each study, and all together")
    finish(ax, title, f"{view.quantity}, with {percent(level)} intervals")
