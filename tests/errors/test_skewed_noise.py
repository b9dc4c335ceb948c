"""Raw observations that are skewed, such as revenue a visitor."""

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

import shrinkcast as sc
from shrinkcast.fit import sources
from shrinkcast.fit.moments import Moments
from shrinkcast.numerics.groups import Groups
from shrinkcast.priors.sampling import selection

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
        (revenue(buyers=1), 2, 0.5),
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
        [scores(truth, sc.shrink_means(*data)) for truth, *data in tables], axis=0
    )
    assert 0.9 < average < 1.1
    assert error < 0.8
    assert coverage > 0.85


def conversions(truth, n, rng):
    """Units differ in how often they sell, and not in the size of a sale."""
    unit = np.repeat(np.arange(truth.size), n)
    sold = rng.random(unit.size) < 0.05 * truth[unit]
    return 20 * sold * rng.lognormal(-(1.5**2) / 2, 1.5, unit.size), unit


def covered(truth, fit):
    low, high = fit.posterior.interval()
    return (low < truth) & (truth < high)


@pytest.mark.parametrize(("scale", "shift"), [(1, 100), (-1, 100), (1e120, 0), (1e-120, 0)])
def test_the_direction_and_units_of_skewed_values_do_not_matter(scale, shift):
    _, value, unit = table(revenue(), 30, 0.5)
    # Only amounts have a zero that means something, so the values to be shifted start below it.
    value -= bool(shift)
    expected, fit = sc.shrink_means(value, unit), sc.shrink_means(value * scale + shift, unit)
    estimate, sd = (fit.posterior.mean() - shift) / scale, fit.posterior.std() / abs(scale)
    np.testing.assert_allclose(estimate, expected.posterior.mean(), rtol=1e-4)
    np.testing.assert_allclose(sd, expected.posterior.std(), rtol=1e-4)
    (note,) = fit.notes if not shift else fit.notes[:1]
    assert "The values are skewed" in note and "so 300 units" in note
    assert (fit.guarantee.status, fit.guarantee.forecasts) == ("none", "none")


def test_a_chosen_normal_prior_gives_the_credibility_estimate():
    _, value, unit = table(revenue(), 30, 0.5)
    rows, prior = value.reshape(UNITS, 30), sc.priors.Exchangeable(guard=False)
    se = np.sqrt(rows.var(axis=1, ddof=1).mean() / 30)
    expected = sc.shrink(rows.mean(axis=1), se, prior=prior).posterior.mean()
    fit = sc.shrink_means(value, unit, prior=prior)
    np.testing.assert_allclose(fit.posterior.mean(), expected, rtol=5e-3)


def test_small_and_large_shops_each_keep_their_own_size():
    rng, unit = np.random.default_rng(1), np.arange(UNITS).repeat(100)
    truth = np.repeat([3.0, 300.0], UNITS // 2)
    fit = sc.shrink_means(truth[unit] * revenue()(rng, unit.size), unit)
    medians = np.median(fit.posterior.mean().reshape(2, -1), axis=1)
    assert medians == pytest.approx([3, 300], rel=0.25)
    assert covered(truth, fit).mean() > 0.9


def test_a_shop_with_no_sales_where_many_are_due_comes_last():
    _, value, unit = table(revenue(), 500, 0)
    results = sc.shrink_means(value * (unit > 0), unit).table()
    assert results["shrunk_high"][0] < 1 and results["rank"][0] > UNITS - 1


def test_amounts_get_distributions_that_are_never_negative_and_agree_with_their_draws():
    truth, value, unit = table(revenue(), 100, 0.5)
    fit = sc.shrink_means(value, unit)
    assert fit.table()["shrunk_low"].min() > 0 and fit.table()["next_low"].min() >= 0
    for distribution in (fit.posterior, fit.predictive):
        draws = distribution.rvs(2000, 0)
        assert np.median(draws.mean(axis=0) / distribution.mean()) == pytest.approx(1, abs=0.05)
        assert np.mean(draws <= distribution.ppf(0.8)) == pytest.approx(0.8, abs=0.02)
    later = truth * revenue()(np.random.default_rng(1), (100, UNITS)).mean(axis=0)
    low, high = fit.predictive.interval()
    assert np.mean((low <= later) & (later <= high)) > 0.9
    assert np.isfinite(fit.predictive.joint_logpdf(later * (np.arange(UNITS) > 0)))


def test_a_store_with_one_value_gets_noise_of_its_own_size():
    rng = np.random.default_rng(1)
    truth = 1000 * rng.lognormal(0, 2, UNITS)
    unit = np.arange(UNITS).repeat(rng.integers(1, 12, UNITS))
    fit = sc.shrink_means(rng.normal(truth[unit], 0.2 * truth[unit]), unit)
    single = np.bincount(unit) == 1
    assert (fit.posterior.std() / truth)[single] == pytest.approx(0.2, abs=0.12)
    assert covered(truth, fit).mean() > 0.92


def test_a_real_outlier_is_kept_and_leaves_the_others_covered():
    coverage = []
    for rng in map(np.random.default_rng, range(6)):
        truth = np.append(rng.lognormal(0, 0.3, UNITS), 15)
        fit = sc.shrink_means(*conversions(truth, 100, rng))
        assert fit.posterior.mean()[-1] > 0.75 * fit.table()["mean"][-1]
        coverage.append(covered(truth, fit)[:-1].mean())
    assert np.mean(coverage) > 0.9


def test_predict_keeps_a_real_outlier_and_shrinks_a_lucky_unit():
    rng = np.random.default_rng(0)
    fit = sc.shrink_means(*conversions(rng.lognormal(0, 0.3, UNITS), 100, rng))
    real = conversions(np.array([15.0]), 100, rng)[0]
    lucky = np.append(np.zeros(99), real.sum())
    new = fit.predict([*real, *lucky], np.repeat(["real", "lucky"], 100))
    assert new.posterior.mean()[0] == pytest.approx(15, rel=0.3)
    with pytest.raises(sc.InputError, match="negative mean"):
        fit.predict(-real, np.zeros(100))
    assert new.posterior.mean()[1] < 0.3 * real.mean()


def test_a_known_unit_of_skewed_values_is_updated_as_if_refitted(monkeypatch):
    # The unit becomes an outlier, and the usual sample adds about 0.05 sd of noise to each fit.
    monkeypatch.setattr(selection, "USUAL_EFFECTIVE", 600)
    _, value, unit = table(revenue(), 100, 0.5)
    fit, more = sc.shrink_means(value, unit), 8 * revenue()(np.random.default_rng(1), 300)
    known = fit.predict(unit=[7, 3]).posterior
    np.testing.assert_allclose(known.mean(), fit.posterior.mean()[[7, 3]])
    np.testing.assert_allclose(known.std(), fit.posterior.std()[[7, 3]], rtol=1e-5)
    updated = fit.predict(more, np.full(300, 7)).posterior
    refit = sc.shrink_means([*value, *more], [*unit, *[7] * 300]).posterior
    assert abs(updated.mean()[0] - refit.mean()[7]) < 0.2 * refit.std()[7]
    assert updated.std()[0] == pytest.approx(refit.std()[7], rel=0.1)


def test_means_that_span_orders_of_magnitude_get_intervals_of_their_own_size():
    tables = [table(revenue(buyers=0.3, width=1), 100, 2, seed) for seed in range(4)]
    fits = [sc.shrink_means(*data) for _, *data in tables]
    truth = np.concatenate([truth for truth, *_ in tables])
    inside = np.concatenate([covered(t[0], fit) for t, fit in zip(tables, fits, strict=True)])
    results = pl.concat(fit.table() for fit in fits)
    # The true standard error is the mean times √((e/0.3 − 1)/100).
    se, order = truth * np.sqrt((np.e / 0.3 - 1) / 100), np.argsort(truth)
    for tenth in (order[:120], order[-120:]):
        assert (
            np.median(np.abs(results["shrunk"] - results["mean"]).to_numpy()[tenth] / se[tenth]) < 1
        )
        assert 0.7 < np.median(results["shrunk_sd"].to_numpy()[tenth] / se[tenth]) < 1.5
        assert inside[tenth].mean() > 0.85


def test_zeros_and_ones_with_widely_spread_rates_are_covered():
    rng = np.random.default_rng(0)
    rate, unit = special.expit(rng.normal(-3, 1.5, 1000)), np.repeat(np.arange(1000), 30)
    average, error, coverage = scores(rate, sc.shrink_means(rng.binomial(1, rate[unit]), unit))
    assert average == pytest.approx(1, abs=0.07)
    assert error < 1
    assert coverage > 0.92


@pytest.mark.parametrize("n", [30, 100])
def test_six_variants_keep_their_average_and_coverage(n):
    unit, results = np.repeat(np.arange(6), n), []
    for rng in map(np.random.default_rng, range(60)):
        truth = rng.lognormal(0, 0.3, 6)
        value = truth[unit] * revenue()(rng, unit.size)
        fit = sc.shrink_means(value, unit)
        results.append([fit.posterior.mean().mean() / value.mean(), covered(truth, fit).mean()])
    average, coverage = np.mean(results, axis=0)
    assert average == pytest.approx(1, abs=0.05)
    assert coverage > 0.85


@pytest.mark.parametrize(("spread", "last"), [(0, 1), (0.5, 1), (0.3, 15)])
def test_the_average_of_the_units_is_known_as_well_as_that_of_the_values(spread, last):
    rng = np.random.default_rng(0)
    value, unit = conversions(np.append(rng.lognormal(0, spread, UNITS - 1), last), 100, rng)
    average = sc.shrink_means(value, unit).posterior.combine(1 / UNITS)
    assert average.std()[0] == pytest.approx(stats.sem(value), rel=0.3)


def test_a_skewed_group_and_a_normal_one_each_get_the_moments_that_they_would_alone():
    truth, value, unit = table(revenue(), 100, 0.5)
    name = np.repeat(np.arange(400), 10)
    normal = np.random.default_rng(0).normal(20.0 * (name == 0))
    is_normal = np.arange(value.size + normal.size) >= value.size
    both = sc.shrink_means([*value, *normal], [*unit, *name], by=is_normal)
    alone = [sc.shrink_means(value, unit), sc.shrink_means(normal, name)]
    for column in ("shrunk", "shrunk_sd", "next_sd"):
        expected = np.concatenate([fit.table()[column] for fit in alone])
        np.testing.assert_allclose(both.table()[column], expected, rtol=0.01, atol=0.01)
    low, high = np.array(both.posterior.interval())[:, :UNITS]
    assert np.mean((low < truth) & (truth < high)) > 0.89
    known = both.predict(unit=[350, 7], by=[True, False]).posterior.mean()
    np.testing.assert_allclose(known, both.posterior.mean()[[UNITS + 350, 7]], atol=1e-6)
    assert np.isfinite(both.predict().posterior.std()).all()


def test_blank_units_and_small_groups_among_skewed_values():
    _, value, unit = table(revenue(), 100, 0.5)
    by = np.append(np.where(unit < 2, "pair", "rest"), ["rest", "empty"])
    fit = sc.shrink_means([*value, np.nan, np.nan], [*unit, -1, -2], by=by, size_trend=True)
    shrunk = fit.table()["shrunk"].to_numpy()
    np.testing.assert_allclose(shrunk[:2], fit.table()["mean"][:2])
    assert shrunk[UNITS] == pytest.approx(value.mean(), rel=0.1)
    assert np.isnan(shrunk[-1])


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


def test_harmless_skewness_leaves_the_default_prior_to_find_two_clusters():
    rng = np.random.default_rng(0)
    truth, unit = 1.0 * (np.arange(UNITS) % 2), np.repeat(np.arange(UNITS), 50)
    fit = sc.shrink_means(truth[unit] + rng.exponential(size=unit.size) - 1, unit)
    assert scores(truth, fit)[1] < 0.3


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
    assert eager["shrunk"][:200].std() < 0.3 * eager["mean"][:200].std()
    assert eager["se"][200:].max() > 3 * eager["se"][200:].min()


def test_merged_moments_are_those_of_all_the_values():
    values = 1e6 + np.random.default_rng(0).exponential(size=(3, 40))
    parts = Moments.of_each(values.ravel()).merged(Groups(np.arange(120) // 8, 15))
    moments = parts.merged(Groups(np.arange(15) // 5, 3))
    np.testing.assert_allclose(moments.sd, values.std(axis=1, ddof=1), rtol=1e-8)
    np.testing.assert_array_equal([moments.low, moments.high], [values.min(1), values.max(1)])
    expected = stats.skew(values, axis=1, bias=False) / np.sqrt(40)
    np.testing.assert_allclose(moments.skewness_of_mean, expected, rtol=1e-7)
