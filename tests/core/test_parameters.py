"""What a fit learned about the population."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from parameters import SETTINGS, coverage
from scipy import stats

import shrinkcast as sc

RNG = np.random.default_rng(0)
Z, SE = RNG.normal(size=200), RNG.lognormal(0, 0.3, 200)
KIND = np.array(["b", "b", "a", "c"] * 50)
X = 3 + 2 * Z + (KIND == "a") + RNG.normal(size=200) + SE * RNG.normal(size=200)


def terms(fit, level=0.95):
    return {term: values for term, *values in fit.parameters(level).rows()}


def test_the_bcg_trials_agree_with_reml():
    """The expected values are metafor's."""
    trials = pl.read_csv("examples/bcg.csv")
    logs = {"data": trials, "low": "low", "high": "high", "log": True}
    pooled = terms(sc.shrink("odds_ratio", **logs))
    assert abs(np.log(pooled["mean"][0]) + 0.745) < 0.08
    assert abs(pooled["sd"][0] / 0.58 - 1) < 0.25
    slope = terms(sc.shrink("odds_ratio", covariates="latitude", **logs))["latitude"][0]
    assert abs(np.log(slope) + 0.0315) < 0.004


def test_with_equal_errors_the_slopes_are_those_of_least_squares():
    learned = terms(
        sc.shrink(X, 1, covariates={"z": Z, "kind": KIND}, prior=sc.priors.Exchangeable()), 0.9
    )
    design = np.c_[np.ones(200), Z, KIND == "a", KIND == "c"]
    beta, (rss,), *_ = np.linalg.lstsq(design, X)
    se = np.sqrt(np.linalg.inv(design.T @ design).diagonal() * rss / 194)
    found = np.array([learned[term] for term in ("mean", "z", "kind: a vs b", "kind: c vs b")])
    expected = np.array([0, -1, 1]) * stats.t.ppf(0.95, 194)
    assert_allclose((found - beta[:, None]) / se[:, None], np.tile(expected, (4, 1)), atol=0.06)
    assert_allclose(learned["sd"][0], np.sqrt(rss / 194 - 1), rtol=0.02)


def test_the_units_are_the_users():
    plain = terms(sc.shrink(X, SE, covariates={"z": Z}))
    scaled = terms(sc.shrink(1e6 * X + 5, 1e6 * SE, covariates={"z": Z / 1000}))
    for term, factor, shift in (("mean", 1e6, 5), ("z", 1e9, 0), ("sd", 1e6, 0)):
        assert_allclose(scaled[term], factor * np.array(plain[term]) + shift, rtol=1e-3)


@pytest.mark.parametrize(
    "setting",
    [
        "sd of 0.3 se, 15 rows",
        "rates, 20 rows",
        "counts, 200 rows",
        "means, 100 units",
        "levels, 8 of 10 rows",
        "metrics, 200 units",
    ],
)
def test_the_intervals_hold_the_truth(setting):
    assert min(coverage(SETTINGS[setting], 8).values()) >= 0.75


def test_a_term_that_cannot_be_estimated_is_blank():
    learned = terms(
        sc.shrink(X, SE, covariates={"a": Z, "twice": 2 * Z, "same": 0 * Z + 1, "se": SE})
    )
    assert [term for term, values in learned.items() if values[0] is None] == ["a", "twice", "same"]


def test_each_group_has_its_rows_in_a_table_of_the_users_kind():
    data = pd.DataFrame({"x": X[:62], "term": ["spring"] * 60 + ["autumn"] * 2})
    learned = sc.shrink("x", 1, data=data, by="term").parameters()
    assert list(learned.columns) == ["term_2", "term", "estimate", "low", "high"]
    assert list(learned["term_2"][learned["estimate"].isna()]) == ["autumn", "autumn"]


def test_a_fixed_prior_reports_itself():
    learned = terms(sc.shrink(X, SE, prior=sc.priors.Normal(2, 3)))
    assert_allclose([learned["mean"], learned["sd"]], [[2] * 3, [3] * 3])


def test_stabilised_and_exact_rates_agree():
    k = RNG.binomial(400, RNG.beta(30, 70, 200) * np.exp(0.1 * Z))
    exact, stabilised = (
        terms(sc.shrink_rates(k, 400, covariates={"z": Z}, stabilize=each))
        for each in (False, True)
    )
    for term, (estimate, low, high) in exact.items():
        assert abs(stabilised[term][0] - estimate) < (high - low) / 4


def test_amounts_have_the_mean_of_the_values():
    rng, unit = np.random.default_rng(1), np.arange(200).repeat(100)
    value = (rng.random(unit.size) < 0.2) * rng.lognormal(0.3 * Z[unit], 1)
    learned = terms(sc.shrink_means(value, unit, covariates={"z": Z[unit]}))
    for term, truth in (("mean", 0.2 * np.exp(0.5)), ("z", np.exp(0.3))):
        assert learned[term][1] < truth < learned[term][2]


def test_the_summary_shows_them():
    assert "\n  z: 2." in repr(sc.shrink(X, SE, covariates={"z": Z, "kind": KIND}))


@pytest.mark.parametrize("name", ["mean", "sd"])
def test_a_covariate_with_the_name_of_a_term_does_not_replace_it(name):
    named, plain = (terms(sc.shrink(X, SE, covariates={own: Z})) for own in (name, "z"))
    assert list(named) == ["mean", f"{name}_2", "sd"]
    assert list(named.values()) == list(plain.values())


def test_a_narrow_interval_holds_its_estimate():
    for estimate, low, high in terms(sc.shrink([1, 2, 3, 4], 1), 0.25).values():
        assert low <= estimate <= high


def test_the_mean_of_rates_is_at_most_one():
    assert 0.999 < terms(sc.shrink_rates(np.full(20, 100), 100))["mean"][2] <= 1


def test_only_a_tail_that_some_row_is_in_raises_the_upper_limit_of_the_sd():
    x = np.random.default_rng(0).normal(0, 1.2, 18)
    assert terms(sc.shrink(x, 1))["sd"][2] < 1.5 * x.std()
    with_outlier = np.append(x, 30)
    assert terms(sc.shrink(with_outlier, 1))["sd"][2] > with_outlier.std()
