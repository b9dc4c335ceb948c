"""Backtest successes in trials, and events over an exposure."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import xlogy

from shrinkcast.distributions.base import tails
from shrinkcast.distributions.counts.censored import ENDLESS, MOMENTS, in_range, stand_in
from shrinkcast.distributions.counts.families import BINOMIAL, POISSON
from shrinkcast.distributions.counts.marginals import CountMixture, RateMixture
from shrinkcast.distributions.marginals import Marginals
from shrinkcast.errors import counted
from shrinkcast.fit.backtest.change import change_notes
from shrinkcast.fit.backtest.held_out import hold_out_rows, holds_out
from shrinkcast.fit.backtest.likelihood import most_likely_shapes
from shrinkcast.fit.backtest.periods import Periods, read_later, scorable
from shrinkcast.fit.backtest.result import Backtest
from shrinkcast.fit.backtest.scores import Record, outcomes
from shrinkcast.fit.censored_counts import Censoring
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.counts import ReadCounts, shrink_counts, shrink_rates
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.fit.row_order import in_fixed_order
from shrinkcast.likelihoods.count_rows import Counts
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.hashing import hash_uniform
from shrinkcast.progress import progress

CLUSTERS = "If events cluster, give shrink the rates with standard errors that allow for it."
RANGES = (
    "{units} had only a range for the later count. The log score is then that of the whole range, "
    "and the squared error is averaged over its counts, as the plug-in weights them."
)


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
        read = ReadCounts(BINOMIAL, ("successes", "trials", "trials_next"), _censoring(options))
        given = {"successes": successes, "trials": trials}
        periods = hold_out_rows(shrink_rates, read, data, given, options)
        return _score(periods, periods.held_out.bounds, level)
    chunk, column = read_later(data, successes=successes, later=later)
    fit = shrink_rates(successes, trials, trials_next, data=data, **options)
    return _score(*_with_later(fit, chunk, column), level)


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
        read = ReadCounts(POISSON, ("events", "exposure", "exposure_next"), _censoring(options))
        given = {"events": events, "exposure": exposure}
        periods = hold_out_rows(shrink_counts, read, data, given, options)
        return _score(periods, periods.held_out.bounds, level)
    chunk, column = read_later(data, events=events, later=later)
    fit = shrink_counts(events, exposure, exposure_next, data=data, **options)
    return _score(*_with_later(fit, chunk, column), level)


def _censoring(options: dict[str, Any]) -> Censoring:
    return Censoring.of(options.get("suppressed"))


def _score(periods: Periods, bounds: Floats, level: float) -> Backtest:
    """`bounds` are those of the later counts, for the units that the fit forecasts."""
    first: Counts = periods.first
    count, notes = scorable(first.measured, periods.later)
    scored = ~np.isnan(count)
    size, own = first.size_next[scored], count[: len(periods.forecast)]
    kept, censored = ~np.isnan(own), (bounds[1] > 0) & ~np.isnan(own)
    ranges = np.vstack([bounds * censored, hash_uniform(np.arange(own.size))])

    def forecast(rates: RateMixture) -> CountMixture:
        return CountMixture(rates.take(np.flatnonzero(scored)), size)

    def record(forecast: CountMixture) -> Record:
        return _record(np.array(_outcomes(forecast, own[kept], *ranges[:, kept])), size)

    naive = forecast(first.rates())
    ours = periods.forecast.evaluate(_outcomes, own, *ranges)
    log_joint = ours[1, censored].sum()
    if (kept & ~censored).any():
        log_joint += periods.forecast.log_joint(np.where(censored, np.nan, own))
    plug_in = forecast(first.rates(most_likely_shapes(first)))
    records = [
        replace(_record(ours[:, kept], size), log_joint=float(log_joint)),
        replace(record(naive), error=count[scored] / size - first.estimate[scored]),
        record(plug_in),
    ]
    if censored.any():
        records = _with_expected_errors(records, plug_in, bounds[:, kept])
    exact = scored & ~first.censored
    exact[: censored.size] &= ~censored
    squares = _squared_changes(first, count, exact)
    changed = change_notes(squares, "independent counts would", CLUSTERS) * periods.steady
    ranged = [RANGES.format(units=counted(censored.sum(), "unit"))] * bool(censored.any())
    notes = [*changed, *notes, *ranged, *periods.notes]
    return Backtest(periods.fit, records, naive.moments()[1] / size, level, "ML", notes)


def _outcomes(
    forecast: Marginals, later: Floats, low: Floats, high: Floats, uniform: Floats
) -> list[Floats]:
    """Each unit's error, its log score, and the cdf just below its later count and at it.

    A range is placed at a `uniform` point of its probability, since to count it as covered
    whenever an interval touches it would flatter every method.
    """
    error, log_mass, at_most = outcomes(forecast, later)
    below = np.maximum(at_most - np.exp(log_mass), 0)
    if (censored := high > 0).any():
        high = np.where(high < ENDLESS, high, np.inf)
        start, beyond = forecast.cdf(low - 1), forecast.sf(low - 1)
        mass = np.where(start < beyond, forecast.cdf(high) - start, beyond - forecast.sf(high))
        # If the tails underflow, the range's probability is nearly all at one end.
        at_ends = np.maximum(forecast.logpdf(low), forecast.logpdf(high))
        with np.errstate(divide="ignore"):
            log_mass = np.where(censored, np.maximum(np.log(mass.clip(0)), at_ends), log_mass)
        below, at_most = np.where(censored, start + mass * uniform, [below, at_most])
    return [error, log_mass, below, at_most]


def _with_expected_errors(
    records: list[Record], plug_in: CountMixture, bounds: Floats
) -> list[Record]:
    """Each squared error averaged over the counts of its range, as the plug-in weights them.

    To measure from a range's middle would favour the raw rate, which is often the same middle.
    """
    censored, rates = np.flatnonzero(bounds[1] > 0), plug_in.rates
    prior, size = (rates.a[0, censored], rates.b[0, censored]), plug_in.size[censored]
    low, high = bounds[:, censored]
    _, mean, variance = in_range(rates.family, prior, (low, high, size), MOMENTS)
    errors = np.array([record.error for record in records])
    moved = errors[:, censored] + (mean - stand_in(low, high)) / size
    errors[:, censored] = np.copysign(np.hypot(moved, np.sqrt(variance) / size), moved)
    return [replace(record, error=error) for record, error in zip(records, errors, strict=True)]


def _record(found: Floats, size: Floats) -> Record:
    """From the `_outcomes` of counts in these sizes, as if the units were independent."""
    error, log_mass, below, at_most = found
    return Record(error / size, log_mass, float(log_mass.sum()), below, at_most)


def _with_later(fit: Fit, chunk: Chunk, column: Column) -> tuple[Periods, Floats]:
    """The later period, read as the first was, and the bounds of its counts."""
    fitted = fitted_table(fit)
    first, keyword = fitted.whole.rows, fitted.reader.keywords[2]
    given = fitted.reader.columns.values.get(keyword)
    name = str(given) if given else f"{keyword} (by default, the first period's)"
    columns = {"count": column, "size": Column(name, name, first.size_next)}
    keywords = ("count", "size", "no third period")
    assert isinstance(fitted.reader.make_rows, ReadCounts)
    read = replace(fitted.reader.make_rows, keywords=keywords, exact_only=False)
    later = read(chunk, columns, first.groups, first.covariates, 0)
    return Periods.of(fit, np.where(later.measured, later.count, np.nan)), later.bounds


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
