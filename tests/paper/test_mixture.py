"""Multiple shrinkage: weights, calibration, guarantees, and rows outside the fit."""

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

import shrinkcast as sc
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

X = np.array([1.2, -0.3, 2.1, 0.4, 1.0, 0.1, 1.7, -0.8, 0.9])
SE = np.linspace(0.6, 1.5, 9)
ORIGIN_OR_MEAN = Mixture([Harmonic(toward=0), Harmonic()])


def test_weights_are_georges_calibration():
    def weighted_marginal(r2, q):
        """Of the prior ((q − 2)/‖μ‖²)^((q − 2)/2)."""
        return ((q - 2) / r2) ** (q / 2 - 1) * special.gammainc(q / 2 - 1, r2 / 2)

    terms = np.array([weighted_marginal(X @ X, 9), weighted_marginal(9 * X.var(), 8)])
    fit = sc.shrink(X, 1, prior=ORIGIN_OR_MEAN)
    assert fit.target_weights == pytest.approx(terms / terms.sum())


def test_weights_among_proper_priors_are_probabilities():
    fit = sc.shrink(X, SE, prior=Mixture([Normal(0, 1), Normal(1, 0.3)], [3, 1]))
    logs = [stats.norm.logpdf(X, m, np.hypot(SE, sd)).sum() for m, sd in ((0, 1), (1, 0.3))]
    assert fit.target_weights == pytest.approx(special.softmax(logs + np.log([3, 1])))


def test_the_constant_of_a_users_h_does_not_matter():
    def weights(h):
        return sc.shrink(X, SE, prior=Mixture([ScaleMixture(h), Harmonic()])).target_weights

    for power in (-0.5, -3):
        plain = weights(lambda s, power=power: (1 + s) ** power)
        assert weights(lambda s, power=power: 1e6 * (1 + s) ** power) == pytest.approx(plain)


@pytest.mark.parametrize("unit", [1e-9, 10, 1e12])
def test_nothing_depends_on_the_units(unit):
    def fit(unit):
        line = sc.Subspace(np.c_[np.ones(9), np.arange(9) * unit])
        priors = [Harmonic(toward=0), Exchangeable(), Faith(-2, 1, line), Normal(unit, unit)]
        return sc.shrink(unit * X, unit * SE, prior=Mixture([*priors, Uniform()]))

    assert fit(unit).target_weights == pytest.approx(fit(1).target_weights, rel=1e-6)
    assert fit(unit).posterior.mean() / unit == pytest.approx(fit(1).posterior.mean(), rel=1e-6)


def test_the_forecast_is_the_weighted_forecasts():
    """Equation (40), with covariates for the prior that names no target."""
    z, y = np.arange(9.0)[:, None], X[::-1]
    priors = [Exchangeable(), Strawderman(1, toward=1), Uniform()]
    fit = sc.shrink(X, SE, covariates=z, prior=Mixture(priors, [1, 2, 30]))
    alone = [
        sc.shrink(X, SE, covariates=covariates, prior=prior).predictive
        for prior, covariates in zip(priors, [z, None, None], strict=True)
    ]
    weights = fit.target_weights
    assert weights.min() > 0.01
    assert fit.predictive.cdf(y) == pytest.approx(weights @ [each.cdf(y) for each in alone])
    joint = special.logsumexp([each.joint_logpdf(y) for each in alone], b=weights)
    assert fit.predictive.joint_logpdf(y) == pytest.approx(joint)


def test_doubt_about_the_target_does_not_blur_the_ranks():
    x = [1.5, -1.5, 0.9, -0.9, 0, 0]
    posterior = sc.shrink(x, 1, prior=Mixture([Normal(1, 0.3), Normal(-1, 0.3)])).posterior
    ranks = stats.rankdata(-posterior.rvs(20_000, random_state=0), axis=1).mean(axis=0)
    assert posterior.expected_rank() == pytest.approx(ranks, abs=0.05)


def test_a_large_table_keeps_equation_40():
    generator = np.random.default_rng(0)
    se = np.exp(generator.normal(0, 0.3, 20_000))
    x = generator.normal(0, 1.5 * se)
    fit = sc.shrink(x, se, prior=ORIGIN_OR_MEAN)
    alone = [sc.shrink(x, se, prior=prior).posterior.sf(0) for prior in ORIGIN_OR_MEAN.priors]
    assert np.abs(fit.posterior.sf(0) - fit.target_weights @ alone).max() < 1e-6


def test_inner_mixtures_and_zero_weights():
    a, b, c = (Harmonic(toward=target) for target in (0, 1, 2))
    nested = sc.shrink(X, SE, prior=Mixture([Mixture([a, b]), c, Normal(0, 1)], [2, 1, 0]))
    flat = sc.shrink(X, SE, prior=Mixture([a, b, c])).target_weights
    assert nested.target_weights == pytest.approx([flat[0] + flat[1], flat[2], 0])
    assert nested.guarantee.holds


def test_a_distant_target_costs_no_digits():
    fit = sc.shrink(X, SE, prior=Mixture([Harmonic(toward=1e15), Harmonic(toward=0)]))
    alone = sc.shrink(X, SE, prior=Harmonic(toward=0))
    assert fit.posterior.mean() == pytest.approx(alone.posterior.mean(), abs=1e-10)


def test_groups_are_fitted_apart_in_memory_or_not():
    """In the group of three only the origin shrinks, and in the group of two nothing does."""
    x, group = np.r_[X, X[:3] + 1, X[:2], X + 4], np.repeat(list("abcd"), [9, 3, 2, 9])
    frame = pl.DataFrame({"x": x, "group": group})
    fit = sc.shrink("x", 1, data=frame, by="group", prior=ORIGIN_OR_MEAN)
    alone = [sc.shrink(x[group == name], 1, prior=ORIGIN_OR_MEAN) for name in "abcd"]
    assert fit.target_weights == pytest.approx(np.array([each.target_weights for each in alone]))
    means = np.concatenate([each.posterior.mean() for each in alone])
    assert fit.table()["shrunk"].to_numpy() == pytest.approx(means)
    joint = sum(each.predictive.joint_logpdf(0) for each in alone)
    assert fit.predictive.joint_logpdf(0) == pytest.approx(joint)

    lazy = sc.shrink("x", 1, data=frame.lazy(), by="group", prior=ORIGIN_OR_MEAN)
    assert lazy.table().collect()["shrunk"].to_numpy() == pytest.approx(means)


def test_blank_rows_and_new_rows_are_unseen_units():
    x, se = np.append(X, np.nan), np.append(SE, 1)
    fit = sc.shrink(x, se, prior=ORIGIN_OR_MEAN)
    alone = [sc.shrink(x, se, prior=prior).posterior for prior in ORIGIN_OR_MEAN.priors]
    chance = fit.target_weights @ [each.cdf(0.5)[-1] for each in alone]
    assert fit.posterior.cdf(0.5)[-1] == pytest.approx(chance)
    assert fit.guarantee.covers.tolist() == [True] * 9 + [False]
    assert fit.predict([np.nan], [1]).posterior.cdf(0.5)[0] == pytest.approx(chance)
    assert 0 < fit.predict([3], [1]).posterior.mean()[0] < 3


def test_a_flat_prior_leaves_a_blank_row_blank():
    table = sc.shrink([*X, np.nan], 1, prior=Mixture([Uniform(), Harmonic()])).table()
    results = table.select("shrunk", "shrunk_low", "next_high", "rank").to_numpy()
    assert np.isfinite(results[:-1]).all()
    assert np.isnan(results[-1]).all()


def test_a_very_noisy_row_is_covered_and_the_default_guard_keeps_it_near_the_centre():
    either = Mixture([Adaptive(), Adaptive(toward=0)])
    fit = sc.shrink([*X, 1000], [*SE, 1000], prior=either)
    assert fit.guarantee.covers.all()
    assert (fit.guarantee.status, fit.guarantee.forecasts) == ("proved", "none")
    assert abs(fit.posterior.mean()[-1]) < 2


def test_beside_a_prior_that_guards_forecasts_the_default_does_too():
    fit = sc.shrink(X, SE, prior=Mixture([Adaptive(), Harmonic(toward=1e6)]))
    alone = sc.shrink(X, SE, prior=Adaptive(guarantee="forecasts"))
    assert fit.guarantee.forecasts == "proved"
    assert fit.posterior.mean() == pytest.approx(alone.posterior.mean(), abs=1e-6)


@pytest.mark.parametrize(
    ("priors", "status"),
    [
        ([Harmonic(toward=0), Faith(-2, 1), Exchangeable(), Uniform()], "proved"),
        ([Adaptive(), Harmonic(toward=0)], "proved"),
        ([Uniform(), Uniform()], "proved"),
        ([Strawderman(1)], "proved"),
        ([Harmonic(), ScaleMixture(lambda s: s / (1 + s), toward=0)], "approximate"),
        ([Harmonic(), ScaleMixture(lambda s: 1 / (1 + s), toward=0)], "none"),
        ([Harmonic(), Strawderman(1)], "none"),
        ([Harmonic(), Faith(0, 1)], "none"),
        ([Harmonic(), Normal(0, 1)], "none"),
        ([Harmonic(), Exchangeable(guard=False)], "none"),
    ],
)
def test_the_guarantee(priors, status):
    assert sc.shrink(X, SE, prior=Mixture(priors)).guarantee.status == status


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "list of sc.priors"),
        ((Harmonic(),), "list of sc.priors"),
        (([Harmonic],), "list of sc.priors"),
        (([Harmonic()], [1, 2]), "one number for each"),
        (([Harmonic(), Uniform()], [1, -1]), "none negative"),
        (([Harmonic()], [np.nan]), "finite"),
        (([Harmonic()] * 201,), "at most 200"),
    ],
)
def test_bad_mixtures_are_refused(arguments, message):
    with pytest.raises(sc.InputError, match=message):
        Mixture(*arguments)


def test_an_outlier_in_a_long_table_has_the_limits_that_all_the_nodes_give(monkeypatch):
    rng = np.random.default_rng(1)
    se = rng.lognormal(0, 0.5, 3000)
    x = np.append(60 * se[0], rng.normal(0, se[1:]))
    prior = Mixture([Harmonic(toward=0), Exchangeable()])
    thinned = np.array(sc.shrink(x, se, prior=prior).posterior.interval())
    monkeypatch.setattr("shrinkcast.priors.gaussian.probes.FEWEST_FITTED", np.inf)
    whole = np.array(sc.shrink(x, se, prior=prior).posterior.interval())
    assert 0 < np.abs((thinned - whole) / se).max() < 0.002
