"""The spread of ranks and the expected loss, against true ranks, draws and plain sums."""

import choosing
import numpy as np
import pytest
from scipy import integrate, stats

import shrinkcast as sc

WIDE = sc.priors.Normal(0, 1e4)


def test_intervals_hold_the_true_ranks_within_groups():
    trial = choosing.estimates(np.random.default_rng(0), choosing.EFFECTS["normal"], 1500, 3)
    assert choosing.rank_coverage(trial, np.arange(4500) // 1500) == pytest.approx(0.9, abs=0.02)
    top = trial.fit.posterior.prob_top(20).reshape(3, -1)
    assert top.sum(axis=1) == pytest.approx(20, rel=0.02)


@pytest.mark.parametrize("spread", [1, 300])
def test_undrawn_ranks_agree_with_draws(spread):
    """The table is too long to draw, and its groups are too small for a normal approximation."""
    rng = np.random.default_rng(0)
    x, se = choosing.measured(rng, rng.normal(0, spread, 2010))
    posterior = sc.shrink(x, se, by=np.arange(2010) // 10, prior=WIDE).posterior
    draws = rng.normal(x[:50], se[:50], (20_000, 50)).reshape(-1, 5, 10)
    ranks = stats.rankdata(-draws, axis=2).reshape(-1, 50)
    assert posterior.prob_top(1)[:50] == pytest.approx((ranks == 1).mean(axis=0), abs=0.025)
    assert posterior.prob_bottom(3)[:50] == pytest.approx((ranks > 7).mean(axis=0), abs=0.025)
    ends = np.array(posterior.rank_interval(0.8))[:, :50]
    assert np.abs(ends - np.quantile(ranks, [0.1, 0.9], axis=0)).max() <= 1


def test_the_top_one_is_the_best():
    x, se = choosing.measured(np.random.default_rng(0), np.linspace(-4, 4, 2100))
    posterior = sc.shrink(x, se).posterior
    assert posterior.prob_top(1) == pytest.approx(posterior.prob_best(), abs=0.02)


def test_an_error_that_all_share_moves_no_rank():
    posterior = sc.shrink([0.0, 1.0], cov=np.eye(2) + 50).posterior
    assert posterior.prob_top(1)[1] == pytest.approx(stats.norm.cdf(2**-0.5), abs=0.01)


def test_tied_counts_share_their_ranks_and_many_are_refused():
    predictive = sc.shrink_rates([0, 0, 0, 0], 50, trials_next=1, stabilize=True).predictive
    assert predictive.prob_top(1) == pytest.approx(0.25, abs=0.015)
    many = sc.shrink_rates(np.arange(10_001) % 9, 50, stabilize=True)
    with pytest.raises(sc.InputError, match="at most 10,000 units"):
        many.predictive.rank_interval()


def test_a_unit_with_no_distribution_has_no_rank():
    posterior = sc.shrink([0.0, np.nan, 9.0], 1).posterior
    np.testing.assert_array_equal(posterior.prob_top(5), [1, np.nan, 1])
    np.testing.assert_array_equal(posterior.rank_interval(), [[2, np.nan, 1]] * 2)
    with pytest.raises(sc.InputError, match="whole number"):
        posterior.prob_top(0.1)


X, COUNTS = np.array([-1.0, 0.2, 0.9, 2.5, 4.0, 1.1]), [0, 3, 10, 4, 2, 7]


@pytest.mark.parametrize(
    ("make", "lowest", "threshold"),
    [
        (lambda: sc.shrink(X, 1), -np.inf, 1.5),
        (lambda: sc.shrink(X[:2], 1, pooled_df=4), -np.inf, 0.5),
        (lambda: sc.shrink(np.exp(X / 5), 0.2, log=True), 0, 1.2),
        (lambda: sc.shrink_rates(COUNTS, 20), 0, 0.2),
        (lambda: sc.shrink_counts(COUNTS, 2), 0, 2.5),
        (lambda: sc.shrink_rates(COUNTS, 20, stabilize=True), 0, 0.2),
    ],
)
def test_the_loss_is_the_area_under_the_cdf(make, lowest, threshold):
    posterior = make().posterior
    area = integrate.quad_vec(posterior.cdf, lowest, threshold, epsrel=1e-5)[0]
    assert posterior.expected_loss(threshold) == pytest.approx(area, rel=1e-3, abs=1e-6)
    assert posterior.cdf(posterior.median()) == pytest.approx(0.5, rel=1e-5)


@pytest.mark.parametrize("threshold", [-1, 0, 0.5, 4, 7.3, 30])
def test_the_loss_of_a_count_is_a_sum(threshold):
    predictive, counts = sc.shrink_rates(COUNTS, 20, stabilize=True).predictive, np.arange(21)
    total = np.maximum(threshold - counts, 0) @ predictive.pmf(counts[:, None])
    assert predictive.expected_loss(threshold) == pytest.approx(total, rel=2e-3, abs=5e-4)
