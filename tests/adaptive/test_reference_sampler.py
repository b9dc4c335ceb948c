"""The MCMC sampler that checks the default prior, itself checked by sampling from the prior."""

import numpy as np
import pytest
from mcmc_check import LOG_A, Table, sample, summarise
from numpy.testing import assert_allclose
from scipy.special import expit


def by_importance(x, se, count):
    """The posterior means and P(a > 0), weighting draws from the prior by their likelihood."""
    rng, shape = np.random.default_rng(0), (count, 1)
    # The intercept and s are flat, so they are drawn from wide densities that are divided out.
    intercept, s = rng.standard_cauchy(shape), 2 * rng.standard_cauchy(shape) ** 2
    weight = (1 + intercept**2) * np.sqrt(s) * (2 + s)
    # Half of the draws have a > 0, and their weights restore its true probability.
    eta, positive = 0.05 / se.max(), rng.random(shape) < 0.5
    weight *= np.where(positive, eta, 1 - eta)
    a, tau = positive * rng.standard_cauchy(shape) ** 2, rng.standard_cauchy(shape)
    w, slab = expit(rng.normal(-2.5, 2, shape)), (2 * rng.standard_t(4, shape)) ** 2
    r = np.sqrt(1 + (4 * rng.standard_t(4, shape)) ** 2)
    m, f = 1.5 * rng.standard_t(4, shape) * np.sqrt(1 + slab), 0.75 / r

    v = se**2
    bulk = np.where(v < 1, s * v + tau**2 * (1 - v), s + a * (v - 1))
    density = moment = 0
    for share, shift, extra in [(1 - w, 0, 0), (w * (1 - f), m, slab), (w * f, m * r, slab * r**2)]:
        total, residual = v + bulk + extra, x - intercept - shift
        part = share * np.exp(-(residual**2) / (2 * total)) / np.sqrt(total)
        density, moment = density + part, moment + part * (x - residual * v / total)
    weight = weight[:, 0] * density.prod(axis=1)
    weight /= weight.sum()
    return weight @ (moment / np.maximum(density, 1e-300)), weight @ positive[:, 0]


def test_the_chains_weigh_both_explanations_of_a_noisy_row():
    x, se = np.array([0.3, -0.9, 1.2, -0.4, 0.1, 2.0, 92]), np.array([0.4, 0.7, 1, 1, 1, 1.5, 20])
    table = Table(x, se, np.empty((7, 0)))
    draws = sample(table, steps=600, kept=20_000, chains=400)
    means, positive = by_importance(x, se, 400_000)
    assert 0.2 < positive < 0.8
    assert np.isfinite(draws[:, LOG_A]).mean() == pytest.approx(positive, abs=0.04)
    assert_allclose(summarise(table, draws, (), ())[0] / se, means / se, atol=0.02, rtol=0.06)
