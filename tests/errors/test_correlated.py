"""Correlated errors, against brute force, simulation and the independent case."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from errors import brute_force
from scipy import stats

import shrinkcast as sc
from shrinkcast.priors import (
    Adaptive,
    Exchangeable,
    Faith,
    Harmonic,
    Mixture,
    Normal,
    Strawderman,
    Uniform,
)

P = 9
RNG = np.random.default_rng(0)
V, U = (stats.wishart.rvs(P + 5, np.eye(P) / P, random_state=RNG) for _ in range(2))
X, Y, COVARIATE, WEIGHTS = RNG.normal(0, 1.6, (4, P))
SE, SE_NEXT = np.exp(RNG.normal(0, 0.4, (2, P)))
ONES, NOTHING, EACH = np.ones((P, 1)), np.empty((P, 0)), np.eye(P)
NEXT = {"proportional": 0.3 * V, "other": U}


def assert_matches(fit, grid, following, tolerance):
    def close(found, expected):
        np.testing.assert_allclose(found, expected, atol=tolerance)

    partly = np.where(np.arange(P) % 3, Y, np.nan)
    for found, noise in ((fit.posterior, 0 * following), (fit.predictive, following)):
        close([found.mean(), found.std()], grid.moments(EACH, noise))
        close(found.cdf(Y), grid.cdf(Y, EACH, noise))
        close(grid.cdf(found.ppf(0.9), EACH, noise), 0.9)
        close(found.combine(WEIGHTS).cdf(1), grid.cdf(1, WEIGHTS[None], noise))
    close(fit.predictive.joint_logpdf(Y), grid.joint_logpdf(Y, following))
    close(fit.predictive.joint_logpdf(partly), grid.joint_logpdf(partly, following))
    close(fit.posterior.joint_logpdf(partly), grid.joint_logpdf(partly, 0 * following))


@pytest.mark.parametrize("kind", NEXT)
def test_the_default_prior_with_a_covariate(kind):
    fit = sc.shrink(X, cov=V, cov_next=NEXT[kind], covariates=COVARIATE)
    grid = brute_force.Grid(X, V, np.c_[ONES, COVARIATE], brute_force.capped(V))
    assert_matches(fit, grid, NEXT[kind], 0.05)
    assert (
        np.sqrt(np.mean((fit.posterior.mean() - grid.moments(EACH)[0]) ** 2 / V.diagonal())) < 0.02
    )
    assert (fit.guarantee.status, fit.guarantee.forecasts) == ("proved", "none")


@pytest.mark.parametrize("kind", NEXT)
@pytest.mark.parametrize("prior", [Exchangeable(), Adaptive(guarantee="forecasts")])
def test_the_guard_for_forecasts_with_a_covariate(kind, prior):
    fit = sc.shrink(X, cov=V, cov_next=NEXT[kind], covariates=COVARIATE, prior=prior)
    grid = brute_force.Grid(X, V, np.c_[ONES, COVARIATE], brute_force.guarded(V, NEXT[kind]))
    assert_matches(fit, grid, NEXT[kind], 1e-4)
    assert fit.guarantee.holds


@pytest.mark.parametrize("kind", NEXT)
@pytest.mark.parametrize(
    ("prior", "log_mixing", "design", "offset"),
    [
        (Harmonic(), lambda t: 0, ONES, 0),
        (Harmonic(sc.Subspace(COVARIATE, WEIGHTS)), lambda t: 0, COVARIATE[:, None], WEIGHTS),
        (Strawderman(0.5, toward=1), lambda t: -1.5 * np.log1p(t), NOTHING, 1),
        (Faith(-1.5, 1, toward=0), lambda t: 0.5 * np.log(t) - 1 / t, NOTHING, 0),
    ],
)
def test_the_papers_priors(kind, prior, log_mixing, design, offset):
    fit = sc.shrink(X, cov=V, cov_next=NEXT[kind], prior=prior)
    nodes = brute_force.spherical(V, NEXT[kind], log_mixing)
    assert_matches(fit, brute_force.Grid(X, V, design, nodes, offset), NEXT[kind], 1e-7)
    assert fit.guarantee.holds == (kind == "proportional" or not isinstance(prior, Strawderman))


def test_a_fixed_normal_prior():
    fit = sc.shrink(X, cov=V, cov_next=U, prior=Normal(1, 2))
    assert_matches(fit, brute_force.Grid(X, V, NOTHING, [(0, 4 * EACH, 1)], 1), U, 1e-9)


@pytest.mark.parametrize("kind", NEXT)
def test_a_mixture_weighs_its_targets_by_their_marginals(kind):
    targets = (-0.5, 0.8)
    fit = sc.shrink(X, cov=V, cov_next=NEXT[kind], prior=Mixture(map(Harmonic, targets), [1, 3]))
    nodes = brute_force.spherical(V, NEXT[kind])
    grids = [brute_force.Grid(X, V, NOTHING, nodes, target) for target in targets]
    weights = np.exp([grid.log_marginal for grid in grids]) * [1, 3]
    weights /= weights.sum()
    np.testing.assert_allclose(fit.target_weights, weights, atol=1e-9)
    means = [grid.moments(EACH)[0] for grid in grids]
    np.testing.assert_allclose(fit.posterior.mean(), weights @ means, atol=1e-8)
    densities = np.exp([grid.joint_logpdf(Y, NEXT[kind]) for grid in grids])
    assert fit.predictive.joint_logpdf(Y) == pytest.approx(np.log(weights @ densities), abs=1e-7)


def test_a_mixture_that_needs_dense_solves():
    fit = sc.shrink(X, cov=V, cov_next=U, prior=Mixture([Exchangeable(), Harmonic(0), Uniform()]))
    alone = [
        sc.shrink(X, cov=V, cov_next=U, prior=prior).predictive
        for prior in (Exchangeable(), Harmonic(0), Uniform())
    ]
    weights = fit.target_weights
    np.testing.assert_allclose(
        fit.predictive.cdf(Y), weights @ [a.cdf(Y) for a in alone], atol=1e-5
    )
    densities = np.exp([each.joint_logpdf(Y) for each in alone])
    assert fit.predictive.joint_logpdf(Y) == pytest.approx(np.log(weights @ densities), abs=1e-5)


@pytest.mark.parametrize("pooled_df", [None, 7])
@pytest.mark.parametrize(
    "prior",
    [Exchangeable(), Exchangeable(guard=False), Harmonic(), Mixture([Harmonic(), Faith(-1, 1, 0)])],
)
def test_a_diagonal_cov_agrees_with_se(prior, pooled_df):
    options = {"prior": prior, "pooled_df": pooled_df}
    one = sc.shrink(X, cov=np.diag(SE**2), se_next=SE_NEXT, **options)
    other = sc.shrink(X, SE, cov_next=None, se_next=SE_NEXT, **options)
    np.testing.assert_allclose(one.table().drop("rank"), other.table().drop("rank"), atol=1e-5)
    np.testing.assert_allclose(one.table()["rank"], other.table()["rank"], atol=0.15)
    np.testing.assert_allclose(one.target_weights, other.target_weights, atol=1e-7)
    assert one.error_saved == pytest.approx(other.error_saved, abs=1e-5)
    assert one.guarantee.status == other.guarantee.status
    joint = [fit.predictive.joint_logpdf(Y) for fit in (one, other)]
    new = [fit.predict([3.0], [1.0]).predictive.cdf(2) for fit in (one, other)]
    np.testing.assert_allclose([joint[0], *new[0]], [joint[1], *new[1]], atol=1e-5)


@pytest.mark.parametrize("prior", [Uniform(), None])
def test_no_shrinkage_is_the_naive_forecast(prior):
    size = P if prior else 3
    x, y, now, following = X[:size], Y[:size], V[:size, :size], U[:size, :size]
    for df, naive in ((None, stats.multivariate_normal), (4, stats.multivariate_t)):
        fit = sc.shrink(x, cov=now, cov_next=following, prior=prior, pooled_df=df)
        expected = naive(x, now + following, *[df] * bool(df))
        assert fit.predictive.joint_logpdf(y) == pytest.approx(expected.logpdf(y))
        z = (y - x) / np.sqrt(np.diag(now + following))
        np.testing.assert_allclose(fit.predictive.cdf(y), stats.t.cdf(z, df or np.inf), atol=1e-8)
        assert fit.guarantee.holds


@pytest.mark.parametrize("cov_next", [None, U])
def test_draws_ranks_and_winners_with_a_shared_control(cov_next):
    fit = sc.shrink(X, cov=np.diag(SE**2) + 6, cov_next=cov_next)
    for found in (fit.posterior, fit.predictive):
        draws = found.rvs(40_000, 1)
        np.testing.assert_allclose(draws.std(axis=0), found.std(), rtol=0.02)
        assert (draws @ WEIGHTS).std() == pytest.approx(found.combine(WEIGHTS).std()[0], rel=0.02)
        ranks = stats.rankdata(-draws, axis=1)
        np.testing.assert_allclose(found.expected_rank(), ranks.mean(axis=0), atol=0.04)
    np.testing.assert_allclose(found.prob_best(), (ranks == 1).mean(axis=0), atol=0.01)
    np.testing.assert_array_equal(fit.table()["rank"], fit.posterior.expected_rank())


def test_a_shared_control_cancels_in_a_comparison():
    posterior = sc.shrink([0, 1], cov=0.5 * np.eye(2) + 100).posterior
    ahead = stats.norm.cdf(1)
    np.testing.assert_allclose(posterior.expected_rank(), [1 + ahead, 2 - ahead])
    np.testing.assert_allclose(posterior.prob_best(), [1 - ahead, ahead], atol=0.002)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_of_measurement_and_order_do_not_matter(scale):
    fit = sc.shrink(X, cov=V, cov_next=U).posterior
    now, following = (matrix[::-1, ::-1] * scale**2 for matrix in (V, U))
    moved = sc.shrink(X[::-1] * scale, cov=now, cov_next=following).posterior
    np.testing.assert_allclose(moved.mean()[::-1] / scale, fit.mean(), atol=1e-6)


@pytest.mark.parametrize("prior", [Harmonic(), Exchangeable()])
def test_never_worse_with_a_shared_control_and_other_next_errors(prior):
    """The noisiest unit is three of its own standard errors from the rest."""
    rng, now = np.random.default_rng(5), np.diag(SE**4) + 1
    following, truth, gains = now @ now, 3 * np.linalg.eigh(now - 1)[1][:, -1] * SE.max() ** 2, []
    for _ in range(60):
        x, y = (rng.multivariate_normal(truth, each) for each in (now, following))
        fit = sc.shrink(x, cov=now, cov_next=following, prior=prior)
        naive = stats.multivariate_normal.logpdf(y, x, now + following)
        gains.append(fit.predictive.joint_logpdf(y) - naive)
    assert np.mean(gains) > -stats.sem(gains)


def test_a_regression_forecast_from_either_end():
    """With as many new points as coefficients, shrinking either gives the same forecast."""
    new = np.random.default_rng(2).normal(size=(P, P))
    prior = Harmonic(toward=0)
    slopes = sc.shrink(X, cov=V, cov_next=np.linalg.inv(new.T @ new), prior=prior)
    points = sc.shrink(new @ X, cov=new @ V @ new.T, se_next=1, prior=prior)
    np.testing.assert_allclose(points.posterior.mean(), new @ slopes.posterior.mean(), atol=1e-7)


def changed(matrix, value, *places):
    matrix = matrix.copy()
    for place in places:
        matrix[place] = value
    return matrix


NAMES = list("abcdefghi")
WIDE = np.diag(np.arange(1.0, 302))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cov": changed(V, 9, (0, 1))}, "not symmetric in rows 1, 2"),
        ({"cov": changed(V, 9, (0, 1), (1, 0))}, "not positive definite, from row 2"),
        ({"cov": np.ones((P, P))}, "not positive definite"),
        ({"cov": changed(V, np.nan, (2, 2))}, "blank or infinite in row 3"),
        ({"cov_next": changed(U, 0, (2, 2))}, "cov_next has a variance that is not positive"),
        ({"cov": SE}, "square matrix"),
        ({"cov": "cov"}, "square matrix"),
        ({"cov": V[:4, :4]}, "for 4 units, but there are 9"),
        ({"cov": np.broadcast_to(1.0, (10**5, 10**5))}, "limit is 4,000"),
        (
            {"estimate": np.diag(WIDE), "cov": WIDE + 1, "cov_next": WIDE, "prior": Exchangeable()},
            "at most 300 units",
        ),
        ({"se": 1}, "se or cov, not both"),
        ({"se_next": 1, "cov_next": U}, "se_next or cov_next, not both"),
        ({"cov": None, "cov_next": U}, "se is needed"),
        ({"by": X > 0}, "cannot be used with by"),
        ({"df": 4}, "cannot be used with by or df"),
        ({"prior": Mixture([Adaptive(), Harmonic()])}, "Adaptive needs independent errors"),
        ({"estimate": changed(X, np.nan, 4)}, "blank in row 5"),
        ({"estimate": "x", "data": pl.LazyFrame({"x": X})}, "held in memory"),
        (
            {"estimate": pd.Series(X, NAMES[::-1]), "cov": pd.DataFrame(V, NAMES, NAMES)},
            "another order",
        ),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(sc.InputError, match=message):
        sc.shrink(**{"estimate": X, "cov": V} | arguments)
