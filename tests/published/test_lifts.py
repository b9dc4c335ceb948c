"""The lifts of A/B tests, against simulation and the exact binomial posterior."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import shrinkcast as sc
from shrinkcast.distributions.marginals import mixture_moments
from shrinkcast.likelihoods.correlated.reduction import reduced

NORMAL = sc.priors.Normal(0, 0.3)
SMALL = {
    "k": [20, 30, 0, 15, 9, 0, 0, 7],
    "test": list("aaabbccd"),
    "arm": ["control", "x", "y", "x", "control", "control", "x", "control"],
}


def archive(tests, trials, correlation=0.5, sd=0.3):
    generator = np.random.default_rng(0)
    shared, own = generator.normal(size=(tests, 1)), generator.normal(size=(tests, 3))
    truth = sd * (correlation**0.5 * shared + (1 - correlation) ** 0.5 * own)
    trials = np.tile(trials, (tests, 1))
    counts = generator.binomial(trials, 0.01 * np.exp(np.c_[np.zeros(tests), truth]))
    return counts.ravel(), trials.ravel(), np.arange(4 * tests) // 4, truth.ravel()


def small(**changes):
    table = pl.DataFrame(SMALL | changes.pop("columns", {}))
    options = {"test": "test", "arm": "arm", "data": table, "prior": NORMAL}
    return sc.shrink_lifts("k", 1000, **options | changes)


@pytest.mark.parametrize("trials", [[300] * 4, [400, 4000, 4000, 4000]])
def test_intervals_cover_with_rare_events(trials):
    successes, trials, test, truth = archive(600, trials)
    posterior = sc.shrink_lifts(successes, trials, test=test).posterior
    low, high = np.log1p(posterior.interval())
    assert 0.91 < np.mean((low < truth) & (truth < high)) < 0.985


def test_arms_that_were_low_or_high_by_chance_get_no_more_weight():
    """By hand, log ratios of these counts average 0.16 once they are weighted."""
    successes, trials, test, _ = archive(600, [5000, 500, 500, 500], sd=0)
    assert abs(sc.shrink_lifts(successes, trials, test=test).posterior.mean().mean()) < 0.03


def test_differences_within_a_test_are_calibrated_when_its_lifts_are_alike():
    successes, trials, test, truth = archive(300, [10_000] * 4, correlation=0.9)
    draws = np.log1p(sc.shrink_lifts(successes, trials, test=test).posterior.rvs(200, 0))
    gaps, true = draws[:, ::3] - draws[:, 1::3], truth[::3] - truth[1::3]
    error = np.mean((gaps.mean(axis=0) - true) ** 2)
    assert 0.7 < error / gaps.var(axis=0).mean() < 1.4
    assert error < 0.7 * 2 / 100, "the raw difference has the variance 2/100"


@pytest.mark.parametrize("counts", [(20, 35), (12, 0), (0, 6), (3, 4), (900, 950)])
def test_one_arm_against_the_binomial_posterior_on_a_grid(counts):
    lift, base = np.linspace(-2, 2, 401)[:, None], np.linspace(-9, -1e-4, 1500)
    density = stats.binom.pmf(counts[0], 1000, np.exp(base)) * stats.norm.pdf(lift, 0, 0.3)
    weight = (density * stats.binom.pmf(counts[1], 1000, np.exp(base + lift).clip(0, 1))).sum(1)
    mean = np.average(lift[:, 0], weights=weight)
    sd = np.average((lift[:, 0] - mean) ** 2, weights=weight) ** 0.5
    found = sc.shrink_lifts(counts, 1000, test=0, prior=NORMAL).posterior
    ends = np.log1p(found.interval())[:, 0]
    assert_allclose(ends, mean + sd * np.array([-1.96, 1.96]), atol=0.6 * sd)


def test_an_outlier_is_kept_and_a_saved_prior_scores_a_new_test(tmp_path):
    successes, trials, test, _ = archive(60, [5000] * 4, sd=0.05)
    successes[:2] = 50, 500
    fit = sc.shrink_lifts(successes, trials, test=test, arm=["control", "a", "b", "c"] * 60)
    assert 7 < fit.posterior.mean()[0] < 10
    assert abs(fit.posterior.mean()[1:]).max() < 0.25
    assert not fit.notes
    new = {"successes": [400, 40, 45], "trials": 5000, "arm": ["a", "control", "b"], "test": 0}
    fit.save(tmp_path / "prior.json")
    expected = fit.predict(**new).posterior
    assert 6 < expected.mean()[0] < 10
    found = sc.load(tmp_path / "prior.json").predict(**new).posterior
    assert_allclose(found.interval(), expected.interval(), atol=1e-9)


def test_the_table_has_a_row_for_each_other_arm():
    fit = small()
    table = fit.table()
    assert table["test", "arm"].rows() == [("a", "x"), ("a", "y"), ("b", "x"), ("c", "x")]
    assert_allclose(table["raw_lift"], [0.5, -1, 15 / 9 - 1, np.nan])
    assert_allclose(table["shrunk_high"][3], np.expm1(0.3 * 1.959964), rtol=1e-5)
    assert "1 test had only a control" in fit.notes[0]
    assert_allclose(small(data=pd.DataFrame(SMALL)).table()["shrunk"], table["shrunk"])
    assert small(data=pl.LazyFrame(SMALL)).table().collect().equals(table)


def test_tests_too_few_to_shrink_keep_their_lifts():
    found = sc.shrink_lifts([100, 130, 0], 1000, test=0).posterior.mean()
    assert_allclose(found, [0.3, -1], atol=0.01)


def test_covariates_and_groups():
    successes, trials, test, _ = archive(80, [20_000] * 4, sd=0.1)
    bold, half = np.arange(320) % 4 == 1, test % 2
    successes = np.where(bold & (half == 1), 2 * successes, successes)
    covariates = {"bold": np.where(np.arange(320) % 4, bold, np.nan)}
    fit = sc.shrink_lifts(
        successes,
        trials,
        test=test // 2,
        covariates=covariates,
        by=half,
    )
    slopes = fit.parameters().filter(pl.col("term") == "bold")["estimate"]
    assert_allclose(slopes, [1, 2], rtol=0.06)


def test_the_backtest_scores_log_ratios():
    later = [22, 25, 3, 11, 12, 1, None, 7]
    table = pl.DataFrame(SMALL | {"later": later})
    result = sc.backtest_lifts("k", 1000, "later", test="test", arm="arm", data=table, prior=NORMAL)
    change = np.log([25.5 / 22.5 * 20.5 / 30.5, 3.5 / 22.5 * 20.5 / 0.5, 11.5 / 12.5 * 9.5 / 15.5])
    assert_allclose(result.scores["squared_error"].naive, np.mean(change**2))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"control": "base"}, "no arm named 'base'"),
        ({"columns": {"arm": ["control", "x", "x", *SMALL["arm"][3:]]}}, "repeated .* rows 2, 3"),
        ({"columns": {"test": [None, *"aabbccd"]}}, "is blank in row 1"),
        ({"columns": {"k": [2000] * 8}}, "is more than trials"),
        ({"columns": {"z": [1, 1, 1, None, 1, 1, 2, 1]}, "covariates": "z"}, "row 4"),
        ({"test": None}, "test is needed"),
        ({"test": np.arange(8), "arm": None}, "every row is a control"),
    ],
)
def test_bad_tables_are_named(changes, message):
    with pytest.raises(sc.InputError, match=message):
        small(**changes)


def test_a_test_is_predicted_alike_alone_and_among_thousands_in_any_order():
    successes, trials, test, _ = archive(8000, [3000] * 4)
    fit = sc.shrink_lifts(successes[:2000], trials[:2000], test=test[:2000])
    successes[1] = 600
    order = np.arange(test.size).reshape(-1, 4).T.ravel()
    many = fit.predict(successes[order], trials[order], test=test[order]).posterior
    for number in (0, 7999):
        alone = fit.predict(successes[test == number], 3000).posterior
        error = np.array(many.interval())[:, number::8000] - alone.interval()
        assert np.abs(error / alone.std()).max() < 0.25


def test_a_reduced_prior_keeps_its_moments_and_its_rare_tail():
    weight, mean = [0.5, 0.3, 0.199999, 1e-6], [0, 0.1, -0.1, 5]
    whole = np.array([weight, mean, [1, 1.2, 0.9, 1e4]])[..., None]
    weight, mean, variance = fewer = reduced(whole, 2)
    assert_allclose(fewer[:, 1], whole[:, 3])
    assert_allclose(mixture_moments(weight, mean, variance), mixture_moments(*whole))


def test_the_reported_spread_is_right_when_the_tests_differ_greatly_in_size():
    rng = np.random.default_rng(1)
    rate = np.exp(0.05 * rng.normal(size=1200)) * rng.uniform(0.02, 0.2, 600).repeat(2)
    trials = np.round(10 ** rng.uniform(2, 6, 600)).astype(int).repeat(2)
    fit = sc.shrink_lifts(rng.binomial(trials, rate), trials, test=np.arange(1200) // 2)
    _, estimate, low, high = fit.parameters().row(1)
    assert 0.055 < low < 0.05 * 2**0.5 < high < 0.09
    assert estimate == pytest.approx(0.05 * 2**0.5, rel=0.1)
