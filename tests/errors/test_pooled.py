"""One estimated variance behind every standard error (Section 6 of the paper)."""

import mpmath
import numpy as np
import polars as pl
import pytest
from errors import brute_force
from errors.test_correlated import COVARIATE, NOTHING, ONES, SE, SE_NEXT, U, V, X, Y, assert_matches
from scipy import stats

import shrinkcast as sc
from shrinkcast.fit import sources
from shrinkcast.priors import (
    Adaptive,
    Exchangeable,
    Faith,
    Harmonic,
    Mixture,
    Normal,
    ScaleMixture,
    Strawderman,
    Uniform,
)

NOW, FOLLOWING = np.diag(SE**2), np.diag(SE_NEXT**2)


def log_kato(z, v, s, k):
    """log M, the marginal of ‖μ‖^(2 − p) dμ dσ/σ."""
    p, size = len(z), float(z @ z)
    share = mpmath.betainc(p / 2 - 1, k / 2, 0, size / (size + v * s), regularized=True)
    return (1 - p / 2) * np.log(size) + float(mpmath.log(share))


@pytest.mark.parametrize("p", [3, 5, 400])
@pytest.mark.parametrize("k", [1, 6, 100, 5000])
@pytest.mark.parametrize(("size", "surprise"), [(0.5, 1), (3, 1), (1, 300)])
def test_katos_formula(p, k, size, surprise):
    rng = np.random.default_rng(p)
    x = size * rng.normal(size=p)
    y = x + surprise * rng.normal(size=p)
    fit = sc.shrink(x, 1, se_next=0.2**0.5, pooled_df=k, prior=Harmonic(toward=0))
    w, squares = (0.2 * x + y) / 1.2, k + (y - x) @ (y - x) / 1.2
    naive = stats.multivariate_t.logpdf(y, x, 1.2 * np.eye(p), df=k)
    expected = naive + log_kato(w, 1 / 6, squares, k + p) - log_kato(x, 1, k, k)
    assert fit.predictive.joint_logpdf(y) == pytest.approx(expected, abs=1e-8, rel=1e-10)
    assert fit.guarantee.forecasts == "proved"


@pytest.mark.parametrize("errors", ["independent", "correlated"])
@pytest.mark.parametrize(
    ("prior", "log_mixing", "power"),
    [(Harmonic(), lambda t: 0, 1), (Strawderman(0.5), lambda t: -1.5 * np.log1p(t), 0)],
)
def test_the_papers_priors_against_brute_force(errors, prior, log_mixing, power):
    now, following = (NOW, FOLLOWING) if errors == "independent" else (V, U)
    given = {"se": SE, "se_next": SE_NEXT} if errors == "independent" else {"cov": V, "cov_next": U}
    fit = sc.shrink(X, **given, pooled_df=5, prior=prior)
    scales = brute_force.unknown_scale(5, power)
    nodes = brute_force.spherical(now, following, log_mixing, scales, step=0.4)
    assert_matches(fit, brute_force.Grid(X, now, ONES, nodes), following, 1e-6)


def test_exchangeable_against_brute_force():
    fit = sc.shrink(X, SE, se_next=SE_NEXT, covariates=COVARIATE, pooled_df=8, prior=Exchangeable())
    nodes = brute_force.guarded(NOW, FOLLOWING, brute_force.unknown_scale(8, 1, 0.45)[4:20], 0.9)
    assert_matches(fit, brute_force.Grid(X, NOW, np.c_[ONES, COVARIATE], nodes), FOLLOWING, 2e-3)


def test_a_fixed_prior_against_brute_force():
    fit = sc.shrink(X, SE, se_next=SE_NEXT, pooled_df=5, prior=Normal(0, 1))
    nodes = [(weight, np.eye(9), factor) for weight, factor in brute_force.unknown_scale(5)]
    assert_matches(fit, brute_force.Grid(X, NOW, NOTHING, nodes), FOLLOWING, 1e-5)


def test_the_default_prior_learns_the_scale_from_null_effects():
    """The reported standard errors are 1.5 times too large, which the many nulls give away."""
    rng = np.random.default_rng(0)
    truth, se = rng.normal(0, 15, 600) * (rng.random(600) < 0.1), rng.uniform(0.4, 1.6, 600)
    x, y = rng.normal(truth, se, (2, 600))
    fit, known = sc.shrink(x, se * 1.5, pooled_df=10), sc.shrink(x, se)
    ratio = np.median(fit.predictive.std() / known.predictive.std())
    low, high = fit.predictive.interval()
    assert 0.85 < ratio < 1.05
    assert 0.9 < np.mean((low < y) & (y < high)) < 0.98
    assert fit.predictive.joint_logpdf(y) == pytest.approx(known.predictive.joint_logpdf(y), abs=5)


@pytest.mark.parametrize("prior", [Adaptive(), Exchangeable(), Mixture([Harmonic(0), Harmonic()])])
def test_many_degrees_of_freedom_are_a_known_variance(prior):
    x, se = [*X, np.nan, 50], [*SE, 1, 40]
    fit, known = (sc.shrink(x, se, prior=prior, pooled_df=df) for df in (1e8, np.inf))
    tolerance = 0.05 if isinstance(prior, Adaptive) else 1e-4
    found, expected = fit.table(), known.table()
    np.testing.assert_allclose(found[:, :-1], expected[:, :-1], atol=tolerance, rtol=tolerance)
    np.testing.assert_allclose(found["rank"], expected["rank"], atol=0.1)
    joint = [each.predictive.joint_logpdf([*Y, 1, 1]) for each in (fit, known)]
    assert joint[0] == pytest.approx(joint[1], abs=3 * tolerance)
    assert known.guarantee.holds


@pytest.mark.parametrize("prior", [None, Exchangeable(), Uniform()])
def test_draws_share_the_scale(prior):
    forecast = sc.shrink(X, SE, pooled_df=12, prior=prior).predictive
    draws = forecast.rvs(20_000, 0)
    total = forecast.combine(np.ones(9))
    assert (
        stats.kstest(draws[:1500, 0], lambda y: forecast.combine(np.eye(9)[0]).cdf(y)).pvalue > 0.01
    )
    np.testing.assert_allclose(draws.std(axis=0), forecast.std(), rtol=0.03)
    assert draws.sum(axis=1).std() == pytest.approx(total.std()[0], rel=0.03)
    sizes = np.abs(draws - forecast.mean())
    assert np.corrcoef(sizes[:, 0], sizes[:, 1:].sum(axis=1))[0, 1] > 0.08


@pytest.mark.parametrize(("size", "prior"), [(9, Uniform()), (3, None)])
@pytest.mark.parametrize("df", [1, 2, 7])
def test_no_shrinkage_is_students_forecast(size, prior, df):
    x, y, scale = X[:size], 50 * Y[:size], np.hypot(SE, SE_NEXT)[:size]
    fit = sc.shrink(x, SE[:size], se_next=SE_NEXT[:size], pooled_df=df, prior=prior)
    found, expected = fit.predictive, stats.t(df, x, scale)
    np.testing.assert_allclose(found.logpdf(y), expected.logpdf(y))
    np.testing.assert_allclose(found.sf(y), expected.sf(y))
    np.testing.assert_allclose(found.interval(0.9), expected.interval(0.9))
    np.testing.assert_allclose(found.std(), expected.std() if df > 2 else np.nan)
    joint = stats.multivariate_t.logpdf(y, x, np.diag(scale**2), df=df)
    assert found.joint_logpdf(y) == pytest.approx(joint)
    assert fit.guarantee.holds
    assert fit.table()["rank"].sum() == pytest.approx(size * (size + 1) / 2)


@pytest.mark.parametrize(("prior", "tolerance"), [(Exchangeable(), 1e-5), (Normal(0, 1), 1e-3)])
def test_by_is_separate_fits_even_in_chunks(prior, tolerance, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 7)
    data = pl.DataFrame({"x": [*X, *Y], "se": [*SE, *SE_NEXT], "g": [0] * 9 + [1] * 7 + [2] * 2})
    fit = sc.shrink("x", "se", data=data.lazy(), by="g", pooled_df=6, prior=prior)
    parts = [
        sc.shrink("x", "se", data=part, pooled_df=6, prior=prior) for part in data.partition_by("g")
    ]
    expected = pl.concat([part.table() for part in parts])
    np.testing.assert_allclose(fit.table().collect(), expected, atol=tolerance)
    joint = sum(part.predictive.joint_logpdf(0.5) for part in parts)
    assert fit.predictive.joint_logpdf(0.5) == pytest.approx(joint, abs=tolerance)


def test_plug_in_takes_the_standard_errors_as_they_are():
    plain = sc.shrink(X, SE)
    assert sc.shrink(X, SE, pooled_df=5, variance="plugin").table().equals(plain.table())


@pytest.mark.parametrize(
    ("prior", "plug_in", "integrated", "own_df"),
    [
        (Harmonic(), "proved", "proved", "approximate"),
        (Exchangeable(), "proved", "approximate", "approximate"),
        (Faith(-1, 1), "proved", "approximate", "approximate"),
        (Mixture([Harmonic(0), Harmonic(1)]), "proved", "approximate", "approximate"),
        (ScaleMixture(np.sqrt), "approximate", "approximate", "approximate"),
        (Strawderman(0.5), "none", "none", "none"),
        (Exchangeable(guard=False), "none", "none", "none"),
    ],
)
def test_statuses(prior, plug_in, integrated, own_df):
    options = {"pooled_df": 9, "variance": "plugin"}, {"pooled_df": 9}, {"df": 9}
    found = [sc.shrink(X, SE, prior=prior, **each).guarantee for each in options]
    assert [each.forecasts for each in found] == [plug_in, integrated, own_df]
    assert [each.status for each in found] == [own_df] * 3


def test_katos_theorem_needs_proportional_errors():
    fit = sc.shrink(X, SE, se_next=SE_NEXT, pooled_df=9, prior=Harmonic())
    assert fit.guarantee.forecasts == "approximate"


@pytest.mark.parametrize("variance", ["integrate", "plugin"])
@pytest.mark.parametrize("size", [0, 1])
def test_never_worse_than_the_matching_naive_forecast(variance, size):
    rng, truth, gains = np.random.default_rng(size), size * X / 1.6, []
    for _ in range(100):
        x, y = rng.normal(truth, SE, (2, 9))
        options = {"se": SE * np.sqrt(rng.chisquare(6) / 6), "pooled_df": 6, "variance": variance}
        shrunk, naive = (
            sc.shrink(x, **options, prior=p).predictive for p in (Harmonic(), Uniform())
        )
        gains.append(shrunk.joint_logpdf(y) - naive.joint_logpdf(y))
    assert np.mean(gains) > 2 * stats.sem(gains)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pooled_df": 0}, "at least 1"),
        ({"pooled_df": np.nan}, "at least 1"),
        ({"pooled_df": SE}, "use df"),
        ({"pooled_df": 5, "df": 5}, "not both"),
        ({"pooled_df": 5, "variance": "plug-in"}, '"integrate" or "plugin"'),
        ({"variance": "plugin"}, "needs pooled_df"),
        ({"pooled_df": 5, "prior": Mixture([Harmonic(), Uniform()])}, "cannot take a Mixture"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(sc.InputError, match=message):
        sc.shrink(X, SE, **arguments)
