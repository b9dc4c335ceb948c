"""Backtest estimates that come with standard errors."""

from typing import Any

import numpy as np

from shrinkcast.distributions.base import tails
from shrinkcast.distributions.independent import Independent
from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.marginals import NormalMixture
from shrinkcast.distributions.ratios import logs_of
from shrinkcast.errors import InputError
from shrinkcast.fit.backtest.change import change_notes
from shrinkcast.fit.backtest.held_out import hold_out_rows, holds_out
from shrinkcast.fit.backtest.periods import Periods, read_later, scorable
from shrinkcast.fit.backtest.reml import reml_forecast
from shrinkcast.fit.backtest.result import Backtest
from shrinkcast.fit.backtest.scores import Record
from shrinkcast.fit.estimates import KEYWORDS, ReadEstimates, estimate_values
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.fit.row_order import in_fixed_order
from shrinkcast.fit.shrink import shrink
from shrinkcast.numerics.arrays import Ints
from shrinkcast.priors import Uniform
from shrinkcast.progress import progress

WIDEN = "Multiply the standard errors by that ratio if they are at fault, or else raise se_next."


@progress("Backtesting")
def backtest(
    estimate: Any,
    se: Any = None,
    later: Any = None,
    se_next: Any = None,
    *,
    data: Any = None,
    level: float = 0.95,
    **options: Any,
) -> Backtest:
    """Fit the first period, and score the forecasts of the later one.

    They are compared with the naive forecast N(estimate, se² + se_next²), and with the usual
    empirical Bayes one: a normal prior with the same covariates, its variance fitted by REML.
    With `unit` and `period` in place of `later`, the last period is held out, and those two
    methods start from each unit's last value before it.
    For other data see `backtest_rates`, `backtest_counts` and `backtest_means`.

    Args:
        estimate: The first period's estimates, or the name of their column.
        se: Their standard errors.
        later: The later estimates. A unit with a blank is fitted, but not scored.
        se_next: The standard errors of `later`. The default is `se`.
        data: A table, as for `shrink`. The columns used are held in memory.
        level: The probability of the intervals whose coverage is scored.
        **options: Those of `shrink`, such as `low` and `high`, `covariates`, `levels` and `period`.
            With `log=True`, `later` holds ratios too, and all the scores are of the logs.

    >>> truth = np.random.default_rng(0).normal(size=200)
    >>> first, later = np.random.default_rng(1).normal(truth, 2, size=(2, 200))
    >>> error = backtest(first, 2, later).scores["squared_error"]
    >>> error.minus_naive < -2 * error.minus_naive_se
    True
    """
    tails(level)
    if options.get("cov") is not None:
        raise InputError("a backtest's standard errors need independent units, so it takes no cov")
    data = in_fixed_order(data)
    read = ReadEstimates(bool(options.get("log")))
    if holds_out(options.get("period"), later=later, se_next=se_next):
        given = {keyword: options.pop(keyword, None) for keyword in KEYWORDS}
        given = estimate_values(read.log, **given | {"estimate": estimate, "se": se})
        held = hold_out_rows(shrink, read, data, given, options)
        return score_estimates(held, level, _total_df(held.fit))
    chunk, column = read_later(data, estimate=estimate, later=later)
    values = read.values(chunk, column)
    fit = shrink(estimate, se, se_next=se_next, data=data, **options)
    periods = Periods.of(fit, values)
    if options.get("pooled_df") is not None:
        options["prior"] = Uniform()
        naive = shrink(estimate, se, se_next=se_next, data=data, **options)
        student = logs_of(fitted_table(naive).whole.predictive)
        return score_estimates(periods, level, options["pooled_df"], student)
    return score_estimates(periods, level, _total_df(fit))


def _total_df(fit: Fit) -> float:
    own_df = fitted_table(fit).reader.columns.values.get("df")
    return np.nansum(fitted_table(fit).source.whole().numbers(own_df)) if own_df else np.inf


def score_estimates(
    periods: Periods,
    level: float,
    df: float,
    naive: Joint | None = None,
    clusters: Ints | None = None,
) -> Backtest:
    """Score a fit whose rows have normal errors, estimated on `df` degrees of freedom in all."""
    fit, rows, ours = periods.fit, periods.first, logs_of(periods.forecast)
    later, notes = scorable(rows.measured, periods.later)
    naive_sd = np.hypot(rows.se, rows.se_next)
    naive = naive or Independent(rows.groups, NormalMixture.single(rows.estimate, naive_sd))
    trend = fitted_table(fit).model.design.regressors.trend
    plug_in = reml_forecast(rows, trend if trend == "precision" else None)
    records = [Record.of_continuous(each, later[: len(each)]) for each in (ours, naive, plug_in)]
    naive_sd = naive_sd[~np.isnan(later)]
    clusters = None if clusters is None else clusters[~np.isnan(later)]
    squares = (records[1].error / naive_sd) ** 2
    changed = change_notes(squares, "the standard errors imply", WIDEN, df) * periods.steady
    if ours is not periods.forecast:
        notes.append("The errors and the log scores are those of the logs of the ratios.")
    notes = [*changed, *notes, *periods.notes]
    return Backtest(fit, records, naive_sd, level, "REML", notes, clusters)
