"""Posteriors and forecasts of counts, against a dense grid and against their own draws."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from scipy.interpolate import PchipInterpolator

import shrinkcast as sc
from shrinkcast.fit.result import fitted_table

TABLES = json.loads((Path(__file__).parents[1] / "reference/counts.json").read_text())


@pytest.fixture(scope="module", params=TABLES)
def case(request):
    grid = SimpleNamespace(**TABLES[request.param])
    function = sc.shrink_rates if grid.binomial else sc.shrink_counts
    return function(grid.count, grid.size, covariates=grid.covariate), grid, np.array(grid.count)


def grid_cdf(grid, at):
    """Between the stored rates, the probit of the cdf is interpolated in the log of the rate."""
    rows = zip(np.log(grid.rates).T, special.ndtri(grid.cdf).T, np.log(at), strict=True)
    return special.ndtr([PchipInterpolator(x, y)(max(own, x[0])) for x, y, own in rows])


@pytest.fixture(scope="module", params=["exact", "events", "stabilised"])
def fit(request):
    rng = np.random.default_rng(3)
    size = rng.integers(40, 200, 12)
    function = sc.shrink_counts if request.param == "events" else sc.shrink_rates
    count = rng.binomial(size, rng.beta(9, 21, 12))
    return function(count, size, 60, stabilize=request.param == "stabilised")


def test_posterior_matches_the_grid(case):
    fit, grid, count = case
    mean, sd = grid.mean, np.array(grid.sd)
    assert_allclose((fit.posterior.mean() - mean) / sd, 0, atol=0.04)
    # After a zero count in a small sample, the sd rests on a far tail that few nodes reach.
    assert_allclose(fit.posterior.std()[count > 0], sd[count > 0], rtol=0.05)
    assert_allclose(fit.posterior.std(), sd, rtol=0.2)
    low, middle, high = (grid_cdf(grid, fit.posterior.ppf(q)) for q in (0.025, 0.5, 0.975))
    assert_allclose(middle, 0.5, atol=0.022)
    assert_allclose(high, 0.975, atol=0.008)
    # After a zero count the lower end is all but zero, and errs on the low side.
    assert_allclose(low[count > 0], 0.025, atol=0.011)
    assert np.all(low < 0.035)


def test_forecast_matches_the_grid(case):
    fit, grid, count = case
    later = count + 1
    assert_allclose(fit.predictive.pmf(later), grid.next_pmf, rtol=0.05)
    assert fit.predictive.joint_logpdf(later) == pytest.approx(grid.next_joint, abs=0.1)


def test_joint_density_of_a_surprise(case):
    fit, grid, _ = case
    rates = grid.rates[-1]  # Every rate is at its own 99.9% point.
    assert fit.posterior.joint_logpdf(rates) == pytest.approx(grid.surprise_joint, abs=0.15)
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
    count, size = (TABLES["rare rates"][name] for name in ("count", "size"))
    forecast = sc.shrink_rates(count, size, 100).predictive
    sums = forecast.rvs(40_000, 0).sum(axis=1)
    y = np.arange(4)[:, None]
    assert_allclose(forecast.combine(1).pmf(y)[:, 0], np.mean(sums == y, axis=1), atol=0.015)


def test_raw_intervals_are_the_exact_ones():
    count, size = [0, 3, 10], [5, 10, 10]
    exact = [stats.binomtest(k, n).proportion_ci() for k, n in zip(count, size, strict=True)]
    assert_allclose(
        fitted_table(sc.shrink_rates(count, size)).whole.rows.raw_interval(0.95).T, exact, atol=1e-6
    )
    low, high = fitted_table(sc.shrink_counts(count, size)).whole.rows.raw_interval(0.95) * size
    assert_allclose(stats.poisson.cdf(count, high), 0.025, rtol=1e-5)
    assert_allclose(stats.poisson.sf([2, 9], low[1:]), 0.025, rtol=1e-5)


@pytest.mark.parametrize("shrink", [sc.shrink_rates, sc.shrink_counts])
def test_an_unseen_rate_is_spread_as_the_seen_ones_are(shrink):
    """The tails must not swell its sd, unless the table has rates out there."""
    rng = np.random.default_rng(0)
    for rates in (rng.gamma(10, 0.004, 60), np.repeat([0.01, 0.3], [54, 6])):
        unseen = shrink(rng.binomial(400, rates), 400).predict().posterior
        assert unseen.mean()[0] == pytest.approx(rates.mean(), rel=0.15)
        assert unseen.std()[0] == pytest.approx(rates.std(), rel=0.3)


def test_rare_events_have_like_limits_on_each_side_of_the_start_of_thinning():
    short, long = (
        sc.shrink_counts(np.arange(rows) < 2, 100).posterior.ppf(0.975)[0] for rows in (1499, 1500)
    )
    assert long == pytest.approx(short, rel=0.15)
