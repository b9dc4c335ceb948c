"""One suite that every prior passes."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

import shrinkcast as sc
from shrinkcast.paper import marginal, shrinkage_factor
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

X = np.array([-1.3, 0.4, 2.9, 0.8, -0.2, 4.1, 1.5])
SE = np.array([0.6, 1.0, 1.4, 0.8, 2.0, 1.1, 0.9])
SE_NEXT = np.array([0.9, 0.7, 1.4, 1.5, 1.1, 0.8, 2.0])
LINE = sc.Subspace(np.c_[np.ones(7), np.arange(7)], offset=np.arange(7) % 2)

PRIORS = {
    "uniform": Uniform(),
    "normal": Normal(0.5, 1.2),
    "harmonic": Harmonic(),
    "harmonic toward a point": Harmonic(toward=np.arange(7) / 3),
    "harmonic toward a subspace": Harmonic(toward=LINE),
    "strawderman": Strawderman(0.5, v0=2, toward=0),
    "faith": Faith(-1.5, 1),
    "nearly flat faith": Faith(-3.45, 1, toward=1),
    "proper faith": Faith(2, 0.5, toward=1),
    "scale mixture": ScaleMixture(lambda s: np.exp(-s / 3) * np.sqrt(s), toward=0),
    "exchangeable": Exchangeable(),
    "unguarded": Exchangeable(guard=False),
    "two points": Mixture([Harmonic(toward=-1), Harmonic(toward=2)]),
    "of every kind": Mixture(
        [Exchangeable(), Strawderman(1, toward=LINE), Normal(1, 2), Uniform(), Faith(-1, 2, 0)]
    ),
    "adaptive": Adaptive(),
    "adaptive or harmonic": Mixture([Adaptive(), Harmonic(toward=0)]),
}


class Case(NamedTuple):
    prior: sc.priors.Prior
    fit: sc.Fit
    step: float
    """For finite differences. A sampled marginal is noisy, so its steps are long."""
    tolerance: float


@cache
def case_of(name):
    fit = sc.shrink(X, SE, se_next=SE_NEXT, prior=PRIORS[name])
    return Case(PRIORS[name], fit, *((0.5, 0.06) if "adaptive" in name else (0.02, 2e-4)))


@pytest.fixture(params=PRIORS)
def case(request):
    return case_of(request.param)


def log_m(case, z, v=None):
    return marginal(case.prior, z, v, SE, SE_NEXT).log_value


def test_each_density_integrates_to_one_and_to_its_moments(case):
    grid = np.linspace(-25, 25, 251)[:, None]
    mass = 0.2 * case.fit.predictive.pdf(grid)
    assert mass.sum(axis=0) == pytest.approx(1, abs=1e-9)
    assert (mass * grid).sum(axis=0) == pytest.approx(case.fit.posterior.mean(), abs=1e-6)
    spread = (mass * (grid - case.fit.posterior.mean()) ** 2).sum(axis=0)
    assert spread == pytest.approx(case.fit.posterior.var() + SE_NEXT**2, rel=1e-5)


def test_the_joint_density_integrates_to_one(case):
    """Along one coordinate it must give the joint density of the others."""
    y = X + np.cos(np.arange(7))
    grid, weight = np.polynomial.hermite_e.hermegauss(12)
    sd = np.hypot(SE, SE_NEXT)[0]
    ys = np.tile(y, (12, 1))
    ys[:, 0] = X[0] + sd * grid
    factor = shrinkage_factor(case.prior, X, ys, SE, SE_NEXT) @ weight / weight.sum()
    naive = stats.norm.logpdf(y, X, np.hypot(SE, SE_NEXT))[1:].sum()
    others = case.fit.predictive.joint_logpdf([np.nan, *y[1:]])
    assert naive + np.log(factor) == pytest.approx(others, abs=case.tolerance)


def test_the_joint_density_of_one_unit_is_its_own_density(case):
    alone = case.fit.predictive.joint_logpdf([np.nan] * 6 + [0.3])
    assert alone == pytest.approx(case.fit.predictive.logpdf(0.3)[-1], abs=case.tolerance)


def test_the_mean_is_browns_formula(case):
    steps = np.diag(case.step * SE)
    ahead, behind = log_m(case, np.array([X + steps, X - steps]))
    slope = (ahead - behind) / (2 * case.step)
    assert (case.fit.posterior.mean() - X) / SE == pytest.approx(slope, abs=case.tolerance)


def test_the_marginal_satisfies_the_heat_equation(case):
    """∂ log m/∂v = Δm/2m, integrated as 1 is added to every variance."""
    z, v = X / 3, SE**2 / 2
    nodes, weights = np.polynomial.legendre.leggauss(8)
    along = [marginal(case.prior, z, v + (1 + node) / 2, SE, SE_NEXT) for node in nodes]
    integral = weights @ [m.laplacian / m.value / 2 for m in along] / 2
    assert log_m(case, z, v + 1) - log_m(case, z, v) == pytest.approx(integral, abs=case.tolerance)


@pytest.mark.parametrize("which", ["posterior", "predictive"])
def test_draws_match_the_density(case, which):
    distribution = getattr(case.fit, which)
    draws = distribution.rvs(4000, random_state=1)
    levels = np.array([0.02, 0.25, 0.5, 0.75, 0.98])[:, None]
    below = (draws[:, None] <= distribution.ppf(levels)).mean(axis=0)
    assert np.abs((below - levels) / np.sqrt(levels * (1 - levels) / 4000)).max() < 4

    total = distribution.combine(np.ones(7))
    assert stats.kstest(total.cdf(draws[:1000].sum(axis=1)), "uniform").pvalue > 1e-3
