"""Backtest successes in trials, and events over an exposure."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import xlogy

from shrinkcast.distributions.base import tails
from shrinkcast.distributions.counts.families import BINOMIAL
from shrinkcast.distributions.counts.marginals import CountMixture, RateMixture
from shrinkcast.fit.backtest.change import change_notes
from shrinkcast.fit.backtest.likelihood import most_likely_shapes
from shrinkcast.fit.backtest.periods import read_later, scorable
from shrinkcast.fit.backtest.result import Backtest
from shrinkcast.fit.backtest.scores import Record, outcomes
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.counts import read_counts, shrink_counts, shrink_rates
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.fit.row_order import in_fixed_order
from shrinkcast.likelihoods.counts import Counts
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.progress import progress

CLUSTERS = "If events cluster, give shrink the rates with standard errors that allow for it."


@progress("Backtesting")
def backtest_rates(
    successes: Any,
    trials: Any,
    later: Any,
    trials_next: Any = None,
    *,
    data: Any = None,
    level: float = 0.95,
    **options: Any,
) -> Backtest:
    """Fit the first period with `shrink_rates`, and score the `later` successes in `trials_next`.

    Log scores are of the later count, and errors are of the later rate. The naive forecast is
    the raw rate, with the distribution that Jeffreys' prior gives it. The plug-in is a
    Beta–Binomial with the same covariates and no trend, fitted by maximum likelihood. The other
    arguments are as in `backtest`, and `options` go to `shrink_rates`.

    >>> rate = np.random.default_rng(0).beta(26, 74, size=200)
    >>> first, later = np.random.default_rng(1).binomial(50, rate, size=(2, 200))
    >>> backtest_rates(first, 50, later).scores["log_score"].minus_naive > 0
    True
    """
    tails(level)
    data = in_fixed_order(data)
    chunk, column = read_later(data, successes=successes, later=later)
    fit = shrink_rates(successes, trials, trials_next, data=data, **options)
    return _score(fit, chunk, column, level)


@progress("Backtesting")
def backtest_counts(
    events: Any,
    exposure: Any,
    later: Any,
    exposure_next: Any = None,
    *,
    data: Any = None,
    level: float = 0.95,
    **options: Any,
) -> Backtest:
    """Fit the first period with `shrink_counts`, and score the `later` events in `exposure_next`.

    It is `backtest_rates` with a Gamma–Poisson plug-in.

    >>> backtest_counts([0, 2, 9, 14, 31], [1, 1, 3, 8, 12], [2, 1, None, 19, 24]).units
    4
    """
    tails(level)
    data = in_fixed_order(data)
    chunk, column = read_later(data, events=events, later=later)
    fit = shrink_counts(events, exposure, exposure_next, data=data, **options)
    return _score(fit, chunk, column, level)


def _score(fit: Fit, chunk: Chunk, column: Column, level: float) -> Backtest:
    first: Counts = fitted_table(fit).whole.rows
    later = _later_counts(fit, chunk, column)
    count, notes = scorable(first.measured, np.where(later.measured, later.count, np.nan))
    scored = ~np.isnan(count)
    size = later.size[scored]

    def forecast(rates: RateMixture) -> CountMixture:
        return CountMixture(rates.take(np.flatnonzero(scored)), size)

    def record(forecast: CountMixture) -> Record:
        return Record.of_counts(np.array(outcomes(forecast, count[scored])), size)

    naive = forecast(first.rates())
    ours = fitted_table(fit).whole.predictive.evaluate(outcomes, count)[:, scored]
    records = [
        replace(Record.of_counts(ours, size), log_joint=fit.predictive.joint_logpdf(count)),
        replace(record(naive), error=(later.estimate - first.estimate)[scored]),
        record(forecast(first.rates(most_likely_shapes(first)))),
    ]
    changed = change_notes(
        _squared_changes(first, later, scored), "independent counts would", CLUSTERS
    )
    return Backtest(fit, records, naive.moments()[1] / size, level, "ML", [*changed, *notes])


def _later_counts(fit: Fit, chunk: Chunk, column: Column) -> Counts:
    """The later period, checked as the first was."""
    fitted = fitted_table(fit)
    first, keyword = fitted.whole.rows, fitted.reader.keywords[2]
    given = fitted.reader.columns.values.get(keyword)
    name = str(given) if given else f"{keyword} (by default, the first period's)"
    columns = {"count": column, "size": Column(name, name, first.size_next)}
    keywords = ("count", "size", "no third period")
    return read_counts(first.family, keywords, chunk, columns, first.groups, first.covariates, 0)


def _squared_changes(first: Counts, later: Counts, scored: Bools) -> Floats:
    """Each unit's χ² for having one rate in both periods.

    With few events Pearson's statistic has a long tail, and the deviance a mean over 1. The
    smaller of the two has neither fault.
    """
    count, size = np.array([[first.count, later.count], [first.size, later.size]])[:, :, scored]
    rate = count.sum(axis=0) / size.sum(axis=0)
    varies = (rate > 0) & (rate < first.family.top)
    observed, size, rate = count[:, varies], size[:, varies], rate[varies]
    expected, correction = size * rate, np.ones(rate.size)
    if first.family is BINOMIAL:
        observed = np.vstack([observed, size - observed])
        expected = np.vstack([expected, size * (1 - rate)])
        correction -= 1 / size.sum(axis=0)
    pearson = np.sum((observed - expected) ** 2 / expected, axis=0) * correction
    return np.minimum(pearson, 2 * xlogy(observed, observed / expected).sum(axis=0))
