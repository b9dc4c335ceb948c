"""Posteriors and forecasts of counts, against a dense grid and against their own draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import shrinkcast as sc
from shrinkcast.fit.result import fitted_table

TABLES = {
    "rates": (sc.shrink_rates, [0, 3, 10, 40, 7, 12], [5, 10, 30, 100, 40, 25]),
    "rare rates": (sc.shrink_rates, [0, 0, 1, 0, 4, 0], [900, 300, 2000, 50, 1500, 700]),
    "counts": (sc.shrink_counts, [0, 2, 9, 14, 51, 3], [0.5, 1.0, 3.5, 8.0, 12.0, 4.0]),
}


class Grid:
    """The model with no trend, integrated by the trapezoid rule with SciPy's distributions."""

    def __init__(self, function, count, size):
        self.binomial, k, self.n = function is sc.shrink_rates, np.array(count), np.array(size)
        axes = np.meshgrid(np.linspace(-14, 6, 201), np.linspace(-7, 2.5, 48))
        level, log_spread = (axis.reshape(-1, 1) for axis in axes)
        precision = np.exp(-2 * log_spread)
        if self.binomial:
            a, b = precision * (1 + np.exp(level)), precision * (1 + np.exp(-level))
        else:
            a, b = precision, precision * np.exp(-level) * np.median(size)
        prior = log_spread - np.exp(log_spread) - np.log(np.cosh(level / 2))
        self.weight = special.softmax(prior[:, 0] + self.counts(a, b, self.n).logpmf(k).sum(axis=1))
        self.a, self.b = a + k, b + self.n - k * self.binomial
        self.rates = (
            stats.beta(self.a, self.b) if self.binomial else stats.gamma(self.a, scale=1 / self.b)
        )

    def counts(self, a, b, n):
        return stats.betabinom(n, a, b) if self.binomial else stats.nbinom(a, b / (b + n))


@pytest.fixture(scope="module", params=TABLES)
def case(request):
    function, count, size = TABLES[request.param]
    return function(count, size), Grid(function, count, size), np.array(count)


@pytest.fixture(scope="module", params=["exact", "events", "stabilised"])
def fit(request):
    rng = np.random.default_rng(3)
    size = rng.integers(40, 200, 12)
    function = sc.shrink_counts if request.param == "events" else sc.shrink_rates
    count = rng.binomial(size, rng.beta(9, 21, 12))
    return function(count, size, 60, stabilize=request.param == "stabilised")


def test_posterior_matches_the_grid(case):
    fit, grid, count = case
    mean = grid.weight @ grid.rates.mean()
    sd = np.sqrt(grid.weight @ grid.rates.moment(2) - mean**2)
    assert_allclose((fit.posterior.mean() - mean) / sd, 0, atol=0.04)
    assert_allclose(fit.posterior.std(), sd, rtol=0.05)
    low, middle, high = (
        grid.weight @ grid.rates.cdf(fit.posterior.ppf(q)) for q in (0.025, 0.5, 0.975)
    )
    assert_allclose(middle, 0.5, atol=0.015)
    assert_allclose(high, 0.975, atol=0.003)
    # After a zero count the lower end is all but zero, and errs on the low side.
    assert_allclose(low[count > 0], 0.025, atol=0.003)
    assert np.all(low < 0.028)


def test_forecast_matches_the_grid(case):
    fit, grid, count = case
    later = count + 1
    logs = grid.counts(grid.a, grid.b, grid.n).logpmf(later)
    assert_allclose(fit.predictive.pmf(later), grid.weight @ np.exp(logs), rtol=0.05)
    joint = special.logsumexp(logs.sum(axis=1), b=grid.weight)
    assert fit.predictive.joint_logpdf(later) == pytest.approx(joint, abs=0.1)


def test_joint_density_of_a_surprise(case):
    fit, grid, _ = case
    rates = fit.posterior.ppf(0.999)
    joint = special.logsumexp(grid.rates.logpdf(rates).sum(axis=1), b=grid.weight)
    assert fit.posterior.joint_logpdf(rates) == pytest.approx(joint, abs=0.15)
    assert fit.predictive.joint_logpdf(0.5) == -np.inf
    assert fit.predictive.joint_logpdf(np.nan) == 0


def test_forecast_methods_agree(fit):
    forecast, y = fit.predictive, np.arange(150)[:, None]
    pmf, cdf = forecast.pmf(y), forecast.cdf(y)
    assert_allclose(pmf.cumsum(axis=0), cdf, atol=1e-9)
    assert_allclose(cdf + forecast.sf(y), 1)
    assert_allclose((y * pmf).sum(axis=0), forecast.mean(), rtol=1e-3)
    for q in (0.025, 0.5, 0.9):
        assert_array_equal(forecast.ppf(q), (cdf < q).sum(axis=0))
    assert not forecast.pmf([[-1], [2.5], [np.inf]]).any()
    assert np.isnan([forecast.pmf(np.nan), forecast.cdf(np.nan), forecast.ppf(np.nan)]).all()


def test_posterior_methods_agree(fit):
    posterior, q = fit.posterior, np.array([[1e-4], [0.3], [0.975]])
    at = posterior.ppf(q)
    assert_allclose(posterior.cdf(at), q + 0 * at, rtol=1e-4)
    slope = (posterior.cdf(at + 1e-6) - posterior.cdf(at - 1e-6)) / 2e-6
    assert_allclose(posterior.pdf(at), slope, rtol=1e-4)
    assert not posterior.ppf(0).any()


@pytest.mark.parametrize("which", ["posterior", "predictive"])
def test_summaries_match_draws(fit, which):
    distribution = getattr(fit, which)
    draws, sd = distribution.rvs(20_000, 0), distribution.std()
    assert_allclose((draws.mean(axis=0) - distribution.mean()) / sd, 0, atol=0.03)
    assert_allclose(draws.std(axis=0), sd, rtol=0.03)
    ranks = stats.rankdata(-draws, axis=1)
    assert_allclose(distribution.expected_rank(), ranks.mean(axis=0), atol=0.2)
    leaders = draws == draws.max(axis=1, keepdims=True)
    best = (leaders / leaders.sum(axis=1, keepdims=True)).mean(axis=0)
    assert_allclose(distribution.prob_best(), best, atol=0.03)
    for weights in (np.ones(12), np.eye(12)[0] - np.eye(12)[1]):
        total, sums = distribution.combine(weights), draws @ weights
        assert total.std()[0] == pytest.approx(sums.std(), rel=0.03)
        for at in total.interval(0.8):
            assert total.cdf(at)[0] == pytest.approx(np.mean(sums <= at), abs=0.015)
        assert total.rvs(4000, 0).mean() == pytest.approx(sums.mean(), abs=0.06 * sums.std())


def test_quantiles_of_large_counts():
    forecast = sc.shrink_rates([1, 2, 3, 9, 5], 20, 10**6).predictive
    y = np.floor(forecast.mean() * 1.3)
    assert_array_equal(forecast.ppf(forecast.cdf(y)), y)


def test_total_of_rare_counts():
    _, count, size = TABLES["rare rates"]
    forecast = sc.shrink_rates(count, size, 100).predictive
    sums = forecast.rvs(40_000, 0).sum(axis=1)
    y = np.arange(4)[:, None]
    assert_allclose(forecast.combine(1).pmf(y)[:, 0], np.mean(sums == y, axis=1), atol=0.01)


def test_raw_intervals_are_the_exact_ones():
    count, size = [0, 3, 10], [5, 10, 10]
    exact = [stats.binomtest(k, n).proportion_ci() for k, n in zip(count, size, strict=True)]
    assert_allclose(
        fitted_table(sc.shrink_rates(count, size)).whole.rows.raw_interval(0.95).T, exact, atol=1e-6
    )
    low, high = fitted_table(sc.shrink_counts(count, size)).whole.rows.raw_interval(0.95) * size
    assert_allclose(stats.poisson.cdf(count, high), 0.025, rtol=1e-5)
    assert_allclose(stats.poisson.sf([2, 9], low[1:]), 0.025, rtol=1e-5)
