"""Raw observations that are skewed, such as revenue a visitor."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import shrinkcast as sc
from shrinkcast.fit import sources
from shrinkcast.fit.moments import Moments
from shrinkcast.numerics.groups import Groups

UNITS = 300


def revenue(buyers=0.05, width=1.5):
    def draw(rng, size):
        return (rng.random(size) < buyers) * rng.lognormal(-(width**2) / 2, width, size) / buyers

    return draw


def table(draw, n, spread, seed=0):
    """True means that are log-normal around 5.2, and values that are `draw` times their mean."""
    rng = np.random.default_rng(seed)
    truth = 5.2 * rng.lognormal(-(spread**2) / 2, spread, UNITS)
    unit = np.repeat(np.arange(UNITS), np.resize(n, UNITS))
    return truth, truth[unit] * draw(rng, unit.size), unit


def scores(truth, fit):
    """The estimates' average over the truth's, their error over the raw one, and the coverage."""
    estimate, (low, high) = fit.posterior.mean(), fit.posterior.interval()
    error = np.sum((estimate - truth) ** 2) / np.sum((fit.table()["mean"].to_numpy() - truth) ** 2)
    return estimate.mean() / truth.mean(), error, np.mean((low < truth) & (truth < high))


@pytest.mark.parametrize(
    ("draw", "n", "spread"),
    [
        *[(revenue(), n, spread) for n in (30, 100) for spread in (0, 0.3, 1)],
        (revenue(), [1, 3, 10, 30, 300], 0.3),
        (revenue(buyers=0.3), 10, 0.5),
        (revenue(buyers=0.01, width=1), 100, 0.5),
        (revenue(width=2), 300, 0.3),
        (revenue(width=0), 100, 0.3),
        (lambda rng, size: rng.gamma(0.1, 10, size), 5, 0.3),
        (lambda rng, size: rng.exponential(size=size), 10, 0.3),
        (lambda rng, size: 1.5 * rng.pareto(2.5, size), 30, 0.3),
    ],
)
def test_skewed_values_keep_their_average_and_coverage(draw, n, spread):
    # One table's raw average can be 15% off, so the scores are averaged over several.
    tables = [table(draw, n, spread, seed) for seed in range(8)]
    average, error, coverage = np.mean(
        [scores(truth, sc.shrink_means(*data, size_trend=False)) for truth, *data in tables], axis=0
    )
    assert 0.9 < average < 1.1
    assert error < 0.8
    assert coverage > 0.85


def test_skewed_values_get_the_credibility_estimate_in_any_units():
    _, value, unit = table(revenue(), 30, 0.5)
    rows = value.reshape(UNITS, 30)
    se = np.sqrt(rows.var(axis=1, ddof=1).mean() / 30)
    se *= stats.t.ppf(0.975, 29 * rows.any(axis=1).sum()) / stats.norm.ppf(0.975)
    expected = sc.shrink(rows.mean(axis=1), se, prior=sc.priors.Exchangeable(guard=False))
    for scale, shift in [(1, 0), (-1, 100), (1e120, 0)]:
        fit = sc.shrink_means(value * scale + shift, unit)
        estimate = (fit.posterior.mean() - shift) / scale
        np.testing.assert_allclose(estimate, expected.posterior.mean(), rtol=5e-3)
    assert "The values are skewed, so 300 units" in fit.notes[0]
    assert fit.guarantee.status == "none"


def test_new_units_are_predicted_without_bias():
    truth, value, unit = table(revenue(), 100, 0.5, seed=1)
    fit = sc.shrink_means(*table(revenue(), 100, 0.5)[1:])
    average, error, coverage = scores(truth, fit.predict(value, unit + UNITS))
    assert 0.9 < average < 1.1
    assert error < 0.5
    assert coverage > 0.85


def test_a_covariate_that_explains_the_differences_does_not_hide_the_skewness():
    truth, value, unit = table(revenue(), 100, 0.3)
    region = np.arange(UNITS) % 3
    fit = sc.shrink_means(value + 500 * region[unit], unit, covariates=region[unit])
    _, error, coverage = scores(truth + 500 * region, fit)
    assert error < 0.2
    assert coverage > 0.85


def test_a_real_outlier_among_zeros_and_ones_is_kept():
    rate, unit = np.append(np.full(UNITS, 0.03), 0.5), np.repeat(np.arange(UNITS + 1), 100)
    fit = sc.shrink_means(np.random.default_rng(0).binomial(1, rate[unit]), unit)
    assert fit.posterior.mean()[-1] > 0.8 * fit.table()["mean"][-1]
    assert fit.posterior.mean()[:-1].mean() == pytest.approx(0.03, rel=0.1)


def test_a_few_variants_are_enough_to_show_skewness():
    value, unit = revenue()(np.random.default_rng(0), 6 * 500), np.repeat(np.arange(6), 500)
    assert sc.shrink_means(value, unit).posterior.mean().mean() == pytest.approx(value.mean())


def test_normal_values_are_not_taken_for_skewed_by_chance():
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(6000), 3)
    fit = sc.shrink_means(
        rng.normal(0, 1 + unit % 5), unit, by=unit // 30, prior=sc.priors.Uniform()
    )
    assert not any("skewed" in note for note in fit.notes)


def test_one_stray_value_does_not_pool_the_variances():
    rng = np.random.default_rng(0)
    truth, unit = rng.normal(size=10), np.repeat(np.arange(10), 200)
    value = rng.normal(truth[unit])
    value[-1] = 1e5
    np.testing.assert_allclose(sc.shrink_means(value, unit).table()["se"][:9], 200**-0.5, rtol=0.2)


def test_each_group_is_judged_apart_and_chunks_do_not_matter(monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 1000)
    _, value, unit = table(revenue(), 30, 0.3)
    normal = np.random.default_rng(1).normal(0, 1 + unit % 5)
    data = pl.DataFrame({"y": np.where(unit < 200, value, normal), "id": unit, "shop": unit < 200})
    eager, lazy = (
        sc.shrink_means("y", "id", data=rows, by="shop").table().lazy().collect().sort("id")
        for rows in (data, data.sample(fraction=1, shuffle=True, seed=0).lazy())
    )
    np.testing.assert_allclose(lazy["shrunk"], eager["shrunk"], atol=1e-6)
    assert eager["se"][:200].max() < 1.01 * eager["se"][:200].min()
    assert eager["se"][200:].max() > 3 * eager["se"][200:].min()


def test_merged_moments_are_those_of_all_the_values():
    values = 1e6 + np.random.default_rng(0).exponential(size=(3, 40))
    parts = Moments.of_each(values.ravel()).merged(Groups(np.arange(120) // 8, 15))
    moments = parts.merged(Groups(np.arange(15) // 5, 3))
    np.testing.assert_allclose(moments.sd, values.std(axis=1, ddof=1), rtol=1e-8)
    expected = stats.skew(values, axis=1, bias=False) / np.sqrt(40)
    np.testing.assert_allclose(moments.skewness_of_mean, expected, rtol=1e-7)
