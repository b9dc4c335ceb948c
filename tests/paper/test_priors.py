"""Strawderman, Faith and a user's h: their guarantees, their checks and their refusals."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

import shrinkcast as sc
from shrinkcast.paper import check_superharmonic, check_theorem_3, marginal
from shrinkcast.priors import Faith, Harmonic, ScaleMixture, Strawderman

X = np.array([1.2, -0.3, 2.1, 0.4, -1.0])
UNEVEN = [1, 2, 1, 0.5, 1]


@pytest.mark.parametrize(
    ("prior", "se_next", "status"),
    [
        (Strawderman(0.5, toward=0), 3, "proved"),
        (Strawderman(0.49, toward=0), 1, "none"),
        (Strawderman(0.5), 1, "none"),
        (Strawderman(1), 1, "proved"),
        (Strawderman(1, v0=0.9), 1, "none"),
        (Strawderman(1), UNEVEN, "none"),
        (Strawderman(2, v0=0.1), UNEVEN, "proved"),
        (Strawderman(2.5), 1, "none"),
        (Faith(-1, 1), UNEVEN, "proved"),
        (Faith(-0.9, 1), 1, "none"),
        (Faith(-2.2, 1, toward=0), 1, "proved"),
        (Faith(-2.2, 1), 1, "none"),
        (ScaleMixture(lambda s: (1 + s) ** -1.5, toward=0), 1, "approximate"),
        (ScaleMixture(lambda s: (1 + s) ** -1.5, toward=0), UNEVEN, "none"),
        (ScaleMixture(lambda s: (1 + s) ** -1.6, toward=0), 1, "none"),
        (ScaleMixture(lambda s: (1 + s) ** -1.5, v0=0.5, toward=0), 1, "none"),
        (ScaleMixture(lambda s: 1), UNEVEN, "approximate"),
        (ScaleMixture(lambda s: math.exp(-s)), 1, "none"),
    ],
)
def test_the_guarantee(prior, se_next, status):
    guarantee = sc.shrink(X, 1, se_next=se_next, prior=prior).guarantee
    assert guarantee.status == status
    assert ("not a proof" in guarantee.reason) == (status == "approximate")


def test_the_smallest_group_decides_the_guarantee():
    prior = Strawderman(0.5, toward=0)
    assert sc.shrink(np.r_[X, X[:2]], 1, by=[0] * 5 + [1] * 2, prior=prior).guarantee.holds
    assert not sc.shrink(np.r_[X, X[:4]], 1, by=[0] * 5 + [1] * 4, prior=prior).guarantee.holds


@pytest.mark.parametrize(
    ("h", "named"),
    [(lambda s: 7.0, Harmonic()), (lambda s: math.pow(1 + s, -1.2), Strawderman(0.8, v0=3))],
)
def test_a_users_h_gives_the_named_priors(h, named):
    own, known = (sc.shrink(X, UNEVEN, prior=prior) for prior in (ScaleMixture(h, 3), named))
    assert own.posterior.ppf(0.9) == pytest.approx(known.posterior.ppf(0.9))


@pytest.mark.parametrize("a1", [-3.7, -2.499, -2, 1])
def test_faiths_marginal_is_the_mean_of_its_density(a1):
    def by_definition(z):
        noise = stats.ncx2(5, z @ z)
        return integrate.quad(lambda r2: noise.pdf(r2) * (r2 + 4) ** -(a1 + 2.5), 0, 200)[0]

    near, far = marginal(Faith(a1, 0.5, toward=0), [X, 2 * X]).value
    assert far / near == pytest.approx(by_definition(2 * X) / by_definition(X), rel=1e-6)


def test_a_faith_prior_that_repels_has_no_distributions():
    with pytest.raises(sc.InputError, match=r"needs a1 ≥ -2\.5"):
        sc.shrink(X, 1, prior=Faith(-3, 1, toward=0)).table()


def test_a_blank_row_has_only_the_moments_that_the_tail_allows():
    def blank_row(a):
        posterior = sc.shrink([*X, np.nan], 1, prior=Strawderman(a, toward=0)).posterior
        return np.isfinite([posterior.mean()[-1], posterior.std()[-1]]).tolist()

    assert [blank_row(a) for a in (2.4, 2.5, 3)] == [[True, True], [True, False], [False, False]]


@pytest.mark.parametrize("p", [3, 5, 12, 1000])
def test_the_checks_find_the_edges_that_the_theorems_give(p):
    edge = 3 - p / 2
    for a, holds in ((edge, True), (edge - 0.01, False)):
        assert check_superharmonic(Strawderman(a, toward=0), p).passed == holds
        assert not check_superharmonic(Strawderman(a, toward=0), p, root=False)
    for a1, holds in ((-1, True), (-0.99, False)):
        assert check_superharmonic(Faith(a1, 1, toward=0), p, root=False).passed == holds


def test_an_h_that_overflows_or_underflows_far_out():
    gamma = ScaleMixture(lambda s: s**12 * np.exp(-s)), ScaleMixture(stats.gamma(13).pdf)
    typed, library = (sc.shrink(X, 1, prior=prior).posterior.mean() for prior in gamma)
    assert typed == pytest.approx(library)
    assert [check_theorem_3(lambda s: (1 + s) ** -20, p).passed for p in (41, 42)] == [False, True]
    assert not check_theorem_3(lambda s: np.exp(-s / 1e6), 10_000)


def test_the_check_of_theorem_3_finds_the_best_split():
    def h(s):
        """−(s + 1) h′/h falls from 1 to 0, so it is all l₂, and costs 1 where l₁ would cost ½."""
        return np.exp(1 / (1 + s))

    assert [check_theorem_3(h, p).passed for p in (5, 6)] == [False, True]
    assert [check_theorem_3(lambda s: 1 / (1 + s), p).passed for p in (3, 4)] == [False, True]
    assert "not a proof" in repr(check_theorem_3(h, 6))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Strawderman("half"), "a must be a number"),
        (lambda: Strawderman(np.nan), "a must be a number"),
        (lambda: Strawderman(1, v0=0), "v0 must be"),
        (lambda: Faith(-1, -1), "a2 must be"),
        (lambda: ScaleMixture(3), "function of s"),
        (lambda: ScaleMixture(lambda s: 1 - s), "not negative"),
        (lambda: ScaleMixture(lambda s: math.exp(s)), "a number for every s"),
        (lambda: sc.shrink(X, 1, prior=ScaleMixture(lambda s: 1 / s)), "integrable near 0"),
        (lambda: ScaleMixture(lambda s: 0 * s), "positive somewhere"),
        (lambda: sc.shrink(X, 1, prior=Strawderman(4)), "infinite marginal"),
    ],
)
def test_bad_priors_are_refused(make, message):
    with pytest.raises(sc.InputError, match=message):
        make()


def test_a_rough_h_is_refused_rather_than_guessed():
    with pytest.raises(sc.AccuracyError, match="smooth"):
        sc.shrink(X, 1, prior=ScaleMixture(lambda s: s < 2))
