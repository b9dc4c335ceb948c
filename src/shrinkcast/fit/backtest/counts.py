"""Backtest successes in trials, and events over an exposure."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import xlogy

from shrinkcast.distributions.base import tails
from shrinkcast.distributions.counts.families import BINOMIAL, POISSON
from shrinkcast.distributions.counts.marginals import CountMixture, RateMixture
from shrinkcast.fit.backtest.change import change_notes
from shrinkcast.fit.backtest.held_out import hold_out_rows, holds_out
from shrinkcast.fit.backtest.likelihood import most_likely_shapes
from shrinkcast.fit.backtest.periods import Periods, read_later, scorable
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
    later: Any = None,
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
    if holds_out(options.get("period"), later=later, trials_next=trials_next):
        read = partial(read_counts, BINOMIAL, ("successes", "trials", "trials_next"))
        given = {"successes": successes, "trials": trials}
        return _score(hold_out_rows(shrink_rates, read, data, given, options), level)
    chunk, column = read_later(data, successes=successes, later=later)
    fit = shrink_rates(successes, trials, trials_next, data=data, **options)
    return _score(Periods.of(fit, _later_counts(fit, chunk, column)), level)


@progress("Backtesting")
def backtest_counts(
    events: Any,
    exposure: Any,
    later: Any = None,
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
    if holds_out(options.get("period"), later=later, exposure_next=exposure_next):
        read = partial(read_counts, POISSON, ("events", "exposure", "exposure_next"))
        given = {"events": events, "exposure": exposure}
        return _score(hold_out_rows(shrink_counts, read, data, given, options), level)
    chunk, column = read_later(data, events=events, later=later)
    fit = shrink_counts(events, exposure, exposure_next, data=data, **options)
    return _score(Periods.of(fit, _later_counts(fit, chunk, column)), level)


def _score(periods: Periods, level: float) -> Backtest:
    first: Counts = periods.first
    count, notes = scorable(first.measured, periods.later)
    scored = ~np.isnan(count)
    size = first.size_next[scored]

    def forecast(rates: RateMixture) -> CountMixture:
        return CountMixture(rates.take(np.flatnonzero(scored)), size)

    def record(forecast: CountMixture) -> Record:
        return Record.of_counts(np.array(outcomes(forecast, count[scored])), size)

    naive = forecast(first.rates())
    own = count[: len(periods.forecast)]
    ours = periods.forecast.evaluate(outcomes, own)[:, ~np.isnan(own)]
    records = [
        replace(Record.of_counts(ours, size), log_joint=periods.forecast.log_joint(own)),
        replace(record(naive), error=count[scored] / size - first.estimate[scored]),
        record(forecast(first.rates(most_likely_shapes(first)))),
    ]
    squares = _squared_changes(first, count, scored)
    changed = change_notes(squares, "independent counts would", CLUSTERS) * periods.steady
    notes = [*changed, *notes, *periods.notes]
    return Backtest(periods.fit, records, naive.moments()[1] / size, level, "ML", notes)


def _later_counts(fit: Fit, chunk: Chunk, column: Column) -> Floats:
    """The later period, checked as the first was."""
    fitted = fitted_table(fit)
    first, keyword = fitted.whole.rows, fitted.reader.keywords[2]
    given = fitted.reader.columns.values.get(keyword)
    name = str(given) if given else f"{keyword} (by default, the first period's)"
    columns = {"count": column, "size": Column(name, name, first.size_next)}
    keywords = ("count", "size", "no third period")
    later = read_counts(first.family, keywords, chunk, columns, first.groups, first.covariates, 0)
    return np.where(later.measured, later.count, np.nan)


def _squared_changes(first: Counts, later: Floats, scored: Bools) -> Floats:
    """Each unit's χ² for having one rate in both periods.

    With few events Pearson's statistic has a long tail, and the deviance a mean over 1. The
    smaller of the two has neither fault.
    """
    count, size = np.array([[first.count, later], [first.size, first.size_next]])[:, :, scored]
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
