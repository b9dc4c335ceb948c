"""Backtest estimates that come with standard errors."""

from typing import Any

import numpy as np

from shrinkcast.distributions.base import tails
from shrinkcast.distributions.independent import Independent
from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.marginals import NormalMixture
from shrinkcast.errors import InputError
from shrinkcast.fit.backtest.change import change_notes
from shrinkcast.fit.backtest.periods import read_later, scorable
from shrinkcast.fit.backtest.reml import reml_forecast
from shrinkcast.fit.backtest.result import Backtest
from shrinkcast.fit.backtest.scores import Record
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.fit.row_order import in_fixed_order
from shrinkcast.fit.shrink import shrink
from shrinkcast.numerics.arrays import Floats
from shrinkcast.priors import Uniform
from shrinkcast.progress import progress

WIDEN = "Multiply the standard errors by that ratio if they are at fault, or else raise se_next."


@progress("Backtesting")
def backtest(
    estimate: Any,
    se: Any,
    later: Any,
    se_next: Any = None,
    *,
    data: Any = None,
    level: float = 0.95,
    **options: Any,
) -> Backtest:
    """Fit the first period, and score the forecasts of the later one.

    They are compared with the naive forecast N(estimate, se² + se_next²), and with the usual
    empirical Bayes one: a normal prior with the same covariates, its variance fitted by REML.
    For other data see `backtest_rates`, `backtest_counts` and `backtest_means`.

    Args:
        estimate: The first period's estimates, or the name of their column.
        se: Their standard errors.
        later: The later estimates. A unit with a blank is fitted, but not scored.
        se_next: The standard errors of `later`. The default is `se`.
        data: A table, as for `shrink`. The columns used are held in memory.
        level: The probability of the intervals whose coverage is scored.
        **options: Those of `shrink`, such as `covariates`, `by` and `prior`.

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
    chunk, column = read_later(data, estimate=estimate, later=later)
    values = chunk.numbers(column)
    chunk.refuse(column, np.isinf(values), "is infinite", "Leave it blank if there is no value.")
    fit = shrink(estimate, se, se_next=se_next, data=data, **options)
    if options.get("pooled_df") is not None:
        options["prior"] = Uniform()
        naive = shrink(estimate, se, se_next=se_next, data=data, **options)
        return score_estimates(
            fit, values, level, options["pooled_df"], fitted_table(naive).whole.predictive
        )
    own_df = fitted_table(fit).reader.columns.values.get("df")
    df = np.nansum(fitted_table(fit).source.whole().numbers(own_df)) if own_df else np.inf
    return score_estimates(fit, values, level, df)


def score_estimates(
    fit: Fit, later: Floats, level: float, df: float, naive: Joint | None = None
) -> Backtest:
    """Score a fit whose rows have normal errors, estimated on `df` degrees of freedom in all."""
    rows = fitted_table(fit).whole.rows
    later, notes = scorable(rows.measured, later)
    naive_sd = np.hypot(rows.se, rows.se_next)
    naive = naive or Independent(rows.groups, NormalMixture.single(rows.estimate, naive_sd))
    trend = fitted_table(fit).model.design.regressors.trend
    plug_in = reml_forecast(rows, trend if trend == "precision" else None)
    forecasts = fitted_table(fit).whole.predictive, naive, plug_in
    records = [Record.of_continuous(forecast, later) for forecast in forecasts]
    naive_sd = naive_sd[~np.isnan(later)]
    squares = (records[1].error / naive_sd) ** 2
    changed = change_notes(squares, "the standard errors imply", WIDEN, df)
    return Backtest(fit, records, naive_sd, level, "REML", [*changed, *notes])
