"""Special functions for counts, against mpmath and SciPy."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from shrinkcast.distributions.counts.families import BINOMIAL, POISSON
from shrinkcast.distributions.counts.marginals import CountMixture, RateMixture
from shrinkcast.numerics import beta_binomial, gammas, log_odds


def shapes(count, seed=0, top=8):
    rng = np.random.default_rng(seed)
    return *np.exp(rng.uniform(-2, top, (2, count))), np.rint(np.exp(rng.uniform(0, top, count)))


@pytest.mark.parametrize(("precision", "error"), [(np.float32, 4e-6), (np.float64, 4e-12)])
def test_stirling_error(precision, error):
    y = np.geomspace(1, 1e4, 80).astype(precision)
    with mpmath.workdps(40):
        exact = [
            float(mpmath.loggamma(x) - (x - 0.5) * mpmath.log(x) + x) - np.log(2 * np.pi) / 2
            for x in map(mpmath.mpf, y.tolist())
        ]
    assert_allclose(gammas.stirling_error(y), exact, rtol=0, atol=error)


def exact_logpmf(family, a, b, k, n):
    def rising(x, steps):
        return mpmath.loggamma(x + steps) - mpmath.loggamma(x)

    shared = rising(a, k) - rising(1, k)
    if family is BINOMIAL:
        return shared + rising(b, n - k) - rising(a + b, n) + rising(n - k + 1, k)
    return shared + a * mpmath.log(b / (b + n)) + k * mpmath.log(n / (b + n))


@pytest.mark.parametrize("family", [BINOMIAL, POISSON])
def test_log_probabilities_and_scores_at_all_sizes(family):
    sizes = [1e-6, 0.7, 8.5, 250, 2e5, 1e15]
    counts = [(0, 1), (1, 1), (3, 40), (0, 1e9), (1, 1e9), (1e9, 4e9)]
    cases = [(a, b, k, n) for a in sizes for b in sizes for k, n in counts]

    def moved(wider, a, b, k, n):
        return exact_logpmf(family, a * mpmath.exp(-wider), b * mpmath.exp(-wider), k, n)

    with mpmath.workdps(60):
        step = mpmath.mpf(1e-15)
        low, exact, high = (
            np.array([moved(by, *map(mpmath.mpf, case)) for case in cases])
            for by in (-step, 0, step)
        )
        slope = ((high - low) / (2 * step)).astype(float)
    arrays = np.transpose(cases)
    assert_allclose(family.logpmf(*arrays), exact.astype(float), rtol=1e-9, atol=1e-10)
    assert_allclose(family.scores(*arrays)[1], slope, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("family", [BINOMIAL, POISSON])
def test_single_precision_keeps_its_digits(family):
    a, b, n = shapes(2000, top=11)
    arrays = np.float32([a, b, np.random.default_rng(1).binomial(n.astype(int), a / (a + b)), n])
    rough, exact = (family.log_kernel(*each) for each in (arrays, arrays.astype(float)))
    assert rough.dtype == np.float32
    assert_allclose(rough, exact, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("family", [BINOMIAL, POISSON])
@pytest.mark.parametrize("q", [1e-9, 1e-4, 0.025, 0.5, 0.975, 1 - 2e-4])
def test_quantiles_of_mixtures(family, q):
    """The last hundred units repeat earlier ones, or all but one of their components."""
    rng, units = np.random.default_rng(1), np.arange(500) % 400
    a, b = np.array(shapes(400, top=14)[:2])[:, None] * rng.uniform(0.1, 1, (3, 400))
    b = np.maximum(b * np.exp(rng.normal(0, 1, b.shape) / np.sqrt(1 + a)), 2)
    weight, a, b = (each[:, units] for each in (rng.dirichlet([1, 0.3, 0.1], 400).T, a, b))
    a[2, 450:] += 1
    mixture = RateMixture(family, weight, a, b)
    found = mixture.ppf(np.full(500, q))
    kept = (found > 1e-290) & (found < family.top * (1 - 1e-10))
    error = 4e-4 if min(q, 1 - q) < 0.01 else 1e-4
    assert_allclose(mixture.tail(found, q > 0.5)[kept], min(q, 1 - q), rtol=error)


@pytest.mark.parametrize("q", [1e-9, 0.005, 0.025, 0.5, 0.975])
def test_quantiles_invert_the_cdf(q):
    a, b, _ = shapes(500, top=14)
    link = log_odds.log_odds_quantile(a, b, q)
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


@pytest.mark.parametrize("family", [BINOMIAL, POISSON])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_the_rough_count_cdf_keeps_its_bounds(family, precision):
    a, b, n = shapes(3000, seed=3, top=9)
    law = stats.betabinom(n, a, b) if family is BINOMIAL else stats.nbinom(a, b / (b + n))
    k = np.floor(law.mean() + np.random.default_rng(0).normal(0, 2, a.size) * law.std())
    k = k.clip(0, family.most(n) - 1)
    with np.errstate(all="ignore"):
        z, error, *floors = family.rough_count_cdf(a.astype(precision), b.astype(precision), k, n)
    cdf, masses = family.count_tail(a, b, k, n, upper=False), law.pmf([k, k + 1])
    low, high = special.ndtr([z - error.astype(float), z + error.astype(float)])
    assert np.all((low - 1e-9 <= cdf) & (cdf <= high + 1e-9))
    assert np.mean(np.isfinite(error)) > 0.8
    assert np.all((0.999 * np.array(floors) <= masses + 1e-9)[:, error < 0.05 / law.std()])
    assert np.median(floors / masses) > 0.9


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
