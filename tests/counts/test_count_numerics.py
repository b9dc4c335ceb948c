"""Special functions for counts, against mpmath and SciPy."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from shrinkcast.distributions.counts.families import BINOMIAL, POISSON
from shrinkcast.distributions.counts.marginals import CountMixture, RateMixture
from shrinkcast.numerics import beta_binomial, gammas


def shapes(count, seed=0, top=8):
    rng = np.random.default_rng(seed)
    return *np.exp(rng.uniform(-2, top, (2, count))), np.rint(np.exp(rng.uniform(0, top, count)))


@pytest.mark.parametrize("a", [1e-3, 0.7, 8.5, 250, 2e5, 1e15])
@pytest.mark.parametrize("others", [0.5, 1e9])
def test_gamma_differences(a, others):
    k, among = np.array([0, 1, 30, 1e9] + [1] * 9), np.array([a] * 4 + [others] * 9)
    with mpmath.workdps(50):
        a = mpmath.mpf(a)
        rise = [float(mpmath.loggamma(a + j) - mpmath.loggamma(a)) for j in k[:4]]
        slope = [float(mpmath.digamma(a + j) - mpmath.digamma(a)) for j in k[:4]]
    assert_allclose(gammas.log_rising(among, k)[:4], rise, rtol=1e-9)
    assert_allclose(gammas.digamma_rise(among, k)[:4], slope, rtol=1e-6)


@pytest.mark.parametrize("q", [1e-9, 0.005, 0.025, 0.5, 0.975])
def test_quantiles_invert_the_cdf(q):
    a, b, _ = shapes(500, top=14)
    link = gammas.log_odds_quantile(a, b, q)
    below = special.betainc(a, b, special.expit(link))
    assert_allclose(
        np.where(link < 0, below, special.betaincc(b, a, special.expit(-link))), q, 1e-5
    )
    assert_allclose(special.gammainc(a, b * POISSON.quantile(a, b, q)), q, rtol=1e-5)


def test_beta_binomial_tails():
    a, b, n = shapes(300)
    y = np.minimum(np.random.default_rng(1).binomial(n.astype(int), a / (a + b)), n - 1)
    exact = stats.betabinom(n, a, b)
    assert_allclose(beta_binomial.log_pmf(a, b, y, n), exact.logpmf(y), atol=1e-8)
    assert_allclose(beta_binomial.lower_tail(a, b, y, n), exact.cdf(y), atol=1e-6)


def test_far_upper_tail_keeps_its_digits():
    a, b, y, n = np.array([[50.0], [150.0], [90.0], [100.0]])
    exact = stats.betabinom.pmf(np.arange(91, 101), n, a, b).sum()
    assert exact < 1e-20
    assert_allclose(BINOMIAL.count_tail(a, b, y, n, upper=True), exact, rtol=1e-8)


@pytest.mark.parametrize("q", [1e-6, 0.025, 0.5, 0.975, 1 - 1e-6])
def test_count_quantiles(q):
    a, b, n = shapes(300, seed=2, top=7)

    def found(family):
        rates = RateMixture(family, np.ones((1, a.size)), a[None], b[None])
        return CountMixture(rates, n).ppf(np.full(a.size, q))

    cdf = stats.betabinom.pmf(np.arange(n.max() + 1)[:, None], n, a, b).cumsum(axis=0)
    exact = {BINOMIAL: (cdf < q).sum(axis=0), POISSON: stats.nbinom.ppf(q, a, b / (b + n))}
    for family, counts in exact.items():
        assert_array_equal(found(family)[counts < 500], counts[counts < 500])
        assert_allclose(found(family), counts, atol=1)


def test_densities_of_huge_shapes():
    a, b = np.array([[0.3, 40, 1e15], [2, 900, 3e15]])
    rate = a / (a + b) * (1 + 2e-8)
    with mpmath.workdps(50):
        exact = [
            float(
                (s - 1) * mpmath.log(x)
                + (t - 1) * mpmath.log(1 - x)
                - mpmath.log(mpmath.beta(s, t))
            )
            for s, t, x in mpmath.matrix(np.c_[a, b, rate].tolist()).tolist()
        ]
    assert_allclose(BINOMIAL.logpdf(a, b, rate), exact, atol=1e-6)


@pytest.mark.parametrize("family", [BINOMIAL, POISSON])
def test_scores_are_derivatives(family):
    centre, log_variance, k, n = np.array([[-1, 2, -6], [-2, 1, -8], [3, 7, 0], [20, 7, 500]])

    def log_pmf(right, up):
        return family.logpmf(*family.shapes(centre + right, np.exp(log_variance + up)), k, n)

    h = 1e-4
    differences = [log_pmf(h, 0) - log_pmf(-h, 0), log_pmf(0, h) - log_pmf(0, -h)]
    scores = family.scores(*family.shapes(centre, np.exp(log_variance)), k, n)
    assert_allclose(scores, np.array(differences) / (2 * h), atol=1e-5)
