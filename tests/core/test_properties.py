"""What must hold on any table."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import ndtr

import shrinkcast as sc
from shrinkcast.fit.result import fitted_table

PRIORS = [
    sc.priors.Exchangeable(),
    sc.priors.Exchangeable(guard=False),
    sc.priors.Harmonic(),
    sc.priors.Uniform(),
]
quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    p = draw(st.sampled_from([2, 4, 7, 25, 120]))
    se = rng.lognormal(0, draw(st.sampled_from([0, 0.01, 0.6, 2])), p)
    signal = draw(st.sampled_from([0, 1, 100]))
    x = signal * rng.standard_t(3, p) + se * rng.normal(size=p)
    return x, se, rng.lognormal(0, 1, p) if draw(st.booleans()) else se


def summaries(x, se, se_next, prior):
    fit = sc.shrink(x, se, se_next=se_next, prior=prior)
    return np.array([fit.posterior.mean(), fit.predictive.ppf(0.9)]), fit.posterior.std()


@quick
@given(tables(), st.sampled_from(PRIORS), st.floats(-9, 9), st.floats(-1e4, 1e4))
def test_scale_shift_and_row_order(table, prior, exponent, shift):
    x, se, se_next = table
    places, sd = summaries(*table, prior)
    scale, order = 10**exponent, np.random.default_rng(0).permutation(x.size)
    moved = scale * (x[order] + shift), scale * se[order], scale * se_next[order]
    moved_places, moved_sd = summaries(*moved, prior)
    # A quantile is rounded in proportion to its own distribution's sd, which may be far over se.
    units = np.array([se, np.hypot(se, se_next)])[:, order]
    assert_allclose((moved_places / scale - shift - places[:, order]) / units, 0, atol=1e-5)
    assert_allclose(moved_sd / scale, sd[order], rtol=1e-5)


@quick
@given(tables(), st.sampled_from(PRIORS), st.floats(1e-12, 1 - 1e-9))
def test_ppf_inverts_cdf(table, prior, q):
    fit = sc.shrink(table[0], table[1], se_next=table[2], prior=prior)
    for distribution in (fit.posterior, fit.predictive):
        at = distribution.ppf(q)
        assert_allclose(distribution.cdf(at), q, rtol=1e-5)
        assert_allclose(distribution.sf(at), 1 - q, rtol=1e-5)


@pytest.fixture(params=[None, *PRIORS[:3]], ids=repr)
def fit(request):
    """Two groups, a covariate, blank rows and a very noisy row."""
    rng = np.random.default_rng(5)
    se, z = rng.lognormal(0, 0.4, 32), rng.normal(size=32)
    se[3] = 20
    x = z + np.hypot(se, 0.8) * rng.normal(size=32)
    x[[5, 7]] = np.nan
    return sc.shrink(x, se, covariates=z, by=np.arange(32) % 2, prior=request.param)


@pytest.mark.parametrize("which", ["posterior", "predictive"])
def test_draws_agree_with_moments_and_combine(fit, which):
    distribution, count = getattr(fit, which), 40_000
    draws = distribution.rvs(count, random_state=1)
    assert draws.shape == (count, 32)
    assert np.all(np.abs(draws.mean(0) - distribution.mean()) < 4.5 * distribution.std() / 200)
    assert_allclose((draws < distribution.ppf(0.9)).mean(0), 0.9, atol=0.01)
    # Under the default prior a blank row has no fourth moment, so its sample variance is erratic.
    steady = ~np.isin(np.arange(32), [5, 7] if fitted_table(fit).model.name == "Adaptive" else [])
    assert_allclose(draws.var(0)[steady], distribution.var()[steady], rtol=0.08)
    for weights in (
        np.ones(32),
        1.0 * steady,
        np.eye(32)[0] - np.eye(32)[2],
        np.eye(32)[5] + np.eye(32)[7],
    ):
        total, sums = distribution.combine(weights), draws @ weights
        assert total.mean()[0] == pytest.approx(weights @ distribution.mean(), abs=1e-4)
        if not weights[~steady].any():
            assert total.var()[0] == pytest.approx(sums.var(), rel=0.06)
        assert np.mean(sums < total.ppf(0.1)[0]) == pytest.approx(0.1, abs=0.008)


def test_ranks_and_best_agree_with_draws(fit):
    draws = fit.posterior.rvs(40_000, random_state=2)
    for group in (slice(0, None, 2), slice(1, None, 2)):
        ranks = 1 + np.argsort(np.argsort(-draws[:, group]))
        assert_allclose(fit.posterior.expected_rank()[group], ranks.mean(0), atol=0.4)
        assert_allclose(fit.posterior.prob_best()[group], (ranks == 1).mean(0), atol=0.01)
    # Draws use every component. Merging them moves a small table's chances by up to 0.018.
    assert_allclose(fit.posterior.lfsr(), 0.5 - abs((draws > 0).mean(0) - 0.5), atol=0.02)


@pytest.mark.parametrize("spread", [0.3, 3, 300])
def test_ranks_of_a_large_table_match_every_pair(spread):
    rng = np.random.default_rng(1)
    x, se = spread * rng.standard_t(3, 1500), rng.lognormal(0, 0.7, 1500)
    exact = 0.5 + ndtr((x - x[:, None]) / np.hypot(se, se[:, None])).sum(axis=1)
    ranks = sc.shrink(x, se, prior=sc.priors.Uniform()).posterior.expected_rank()
    assert np.abs(ranks - exact).max() < 0.01 * x.size
    top = np.argsort(exact)[:10]
    assert_allclose(ranks[top], exact[top], rtol=0.15)


def test_arguments_broadcast_like_scipy(fit):
    grid = np.linspace(-6, 6, 241)
    density = fit.posterior.pdf(grid[:, None])
    assert density.shape == (241, 32)
    inside = fit.posterior.cdf(6) - fit.posterior.cdf(-6)
    assert_allclose(np.trapezoid(density, grid, axis=0), inside, atol=1e-3)
    assert fit.posterior.ppf([[0], [1]]).tolist() == [[-np.inf] * 32, [np.inf] * 32]
    with pytest.raises(sc.InputError, match="3 values for 32 units"):
        fit.posterior.cdf([1, 2, 3])
    with pytest.raises(sc.InputError, match="level"):
        fit.posterior.interval(95)


def test_joint_density_leaves_out_blanks():
    fit = sc.shrink([-1.0, 0.2, 0.9, 2.5, 4.0, 1.1], [1, 0.5, 1, 2, 1, 0.7], prior=PRIORS[0])
    y = [np.nan] * 4 + [2.0, np.nan]
    for distribution in (fit.posterior, fit.predictive):
        assert distribution.joint_logpdf(y) == pytest.approx(distribution.logpdf(2)[4], abs=1e-5)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_groups_are_separate_fits(prior):
    rng = np.random.default_rng(8)
    by = rng.permutation(np.repeat(np.arange(6), [2, 5, 7, 30, 31, 400]))
    se, z = rng.lognormal(0, 0.8, by.size), rng.normal(size=by.size)
    x = by + z + se * rng.normal(size=by.size)
    together = sc.shrink(x, se, covariates=z, by=by, prior=prior).table()
    for group in range(6):
        rows = by == group
        alone = sc.shrink(x[rows], se[rows], covariates=z[rows], prior=prior).table()
        assert_allclose(together.filter(rows)[:, -9:], alone[:, -9:], atol=2e-3, rtol=1e-5)


@pytest.mark.parametrize("p", [12, 400])
def test_prob_best_ignores_row_order_and_matches_draws(p):
    rng = np.random.default_rng(6)
    x, se = rng.normal(0, 1.6, p), rng.uniform(0.7, 1.4, p)
    x[1], se[1] = x[0], se[0] = x.max(), 1
    posterior = sc.shrink(x, se).posterior
    best, winners = posterior.prob_best(), posterior.rvs(20_000, 0).argmax(axis=1)
    assert best[0] == best[1]
    assert best.sum() == pytest.approx(1)
    assert_allclose(best, np.bincount(winners, minlength=p) / winners.size, atol=0.02)
    assert_allclose(sc.shrink(x[::-1], se[::-1]).posterior.prob_best()[::-1], best, atol=1e-4)


def test_groups_of_any_size_are_ranked_as_if_alone():
    rng = np.random.default_rng(2)
    by = rng.permutation(np.repeat(np.arange(6), [9, 260, 300, 340, 380, 1100]))
    # The fourth group's rows are all equal, and the errors of the last span many decades.
    se = rng.lognormal(0, np.array([1, 0, 0.5, 0, 1, 4])[by])
    x = np.where(by == 3, 0, 10.0**by * rng.standard_t(3, by.size))
    ranks = sc.shrink(x, se, by=by, prior=sc.priors.Uniform()).posterior.expected_rank()
    for own in by == np.arange(6)[:, None]:
        alone = sc.shrink(x[own], se[own], prior=sc.priors.Uniform()).posterior.expected_rank()
        assert_allclose(ranks[own], alone, rtol=1e-5)
        z = (x[own] - x[own, None]) / np.hypot(se[own], se[own, None])
        assert_allclose(alone, 0.5 + ndtr(z).sum(axis=1), atol=0.01 * own.sum())
        assert alone.mean() == pytest.approx((own.sum() + 1) / 2, rel=1e-4)


def test_repeated_counts_keep_their_own_next_sizes():
    rng = np.random.default_rng(3)
    trials = rng.integers(5, 9, 300)
    successes, following = rng.binomial(trials, rng.beta(2, 3, 300)), rng.choice([4, 50], 300)
    mixed = sc.shrink_rates(successes, trials, trials_next=following).predictive
    for size in (4, 50):
        same, own = (
            sc.shrink_rates(successes, trials, trials_next=size).predictive,
            following == size,
        )
        assert_allclose(mixed.std()[own], same.std()[own], rtol=1e-9)
        assert_allclose(mixed.cdf(successes)[own], same.cdf(successes)[own], rtol=1e-9)
