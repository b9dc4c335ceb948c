"""Ordinary tables on which a shrinkage method can go plainly wrong, under the default settings."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import rankdata

import shrinkcast as sc

EXAMPLES = Path(__file__).parents[2] / "examples"
COUNT_FITS = [sc.shrink_rates, sc.shrink_counts]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def plain(x, se):
    return sc.shrink(x, se).posterior.mean()


def rescaled(x, se):
    """In other units, mirrored, and far from zero."""
    return plain(-1e-6 * (x + 1000), 1e-6 * se) / -1e-6 - 1000


def in_a_group(x, se):
    """Beside a group whose standard errors are on another scale."""
    other = 500 * np.cos(np.arange(400))
    by = np.repeat(["ours", "other"], [x.size, other.size])
    fit = sc.shrink(np.append(x, other), np.append(se, np.full(other.size, 300)), by=by)
    return fit.posterior.mean()[: x.size]


def with_cov(x, se):
    return sc.shrink(x, cov=np.diag(se**2)).posterior.mean()


def predicted(x, se):
    return sc.shrink(x, se).predict(x, se).posterior.mean()


FORMS = [plain, rescaled, in_a_group, with_cov, predicted]


def with_a_noisy_row(estimate, se):
    """200 rows with se 1 and a true sd of 1, and one more."""
    x = np.random.default_rng(0).normal(0, 2**0.5, 200)
    return np.append(x, estimate), np.append(np.ones(200), se)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("estimate", "se"), [(10, 4.9), (10, 5.1), (2040, 1000)])
def test_a_lone_noisy_row_is_shrunk(form, estimate, se):
    assert abs(form(*with_a_noisy_row(estimate, se))[-1]) < 0.8


def test_a_lone_noisy_row_does_not_win():
    assert sc.shrink(*with_a_noisy_row(10, 4.9)).posterior.prob_best()[-1] < 0.1


def test_a_noisy_rows_estimate_is_smooth_in_its_se():
    means = [plain(*with_a_noisy_row(10, se))[-1] for se in (4.7, 4.9, 5.1, 5.3)]
    assert np.abs(np.diff(means)).max() < 0.1


@pytest.mark.parametrize("fitted_rows", [200, 201])
def test_predict_treats_a_noisy_row_as_the_fit_does(fitted_rows):
    x, se = with_a_noisy_row(10, 4.9)
    new = sc.shrink(x[:fitted_rows], se[:fitted_rows]).predict([10], [4.9])
    assert new.posterior.mean()[0] == pytest.approx(plain(x, se)[-1], abs=0.1)


@pytest.mark.parametrize("form", FORMS)
def test_a_noisy_row_that_is_clearly_different_is_kept(form):
    assert form(*with_a_noisy_row(8000, 1000))[-1] == pytest.approx(8000, rel=0.1)


@pytest.mark.parametrize("form", FORMS)
def test_a_large_unit_with_a_large_se_is_kept(form, rng):
    truth = 1000 * np.exp(2 * rng.normal(size=300))
    se = 0.1 * truth
    x = truth + se * rng.normal(size=300)
    shrunk = form(x, se)
    assert shrunk[x.argmax()] == pytest.approx(x.max(), rel=0.05)
    assert np.sum(((shrunk - truth) / se) ** 2) < 1.1 * np.sum(((x - truth) / se) ** 2)


@pytest.mark.parametrize("noise", [4, 10, 100])
def test_noisy_rows_may_be_more_spread_than_precise_ones(noise, rng):
    noisy = np.arange(1000) >= 700
    se = np.where(noisy, noise, 1.0)
    truth = 3 * se * rng.normal(size=se.size)
    x = truth + se * rng.normal(size=se.size)
    fit = sc.shrink(x, se)
    for posterior in (fit.posterior, fit.predict(x, se).posterior):
        low, high = posterior.interval(0.95)
        assert np.mean(((low < truth) & (truth < high))[noisy]) > 0.9
        assert np.sum((posterior.mean() - truth)[noisy] ** 2) < np.sum((x - truth)[noisy] ** 2)


@pytest.mark.parametrize("keyword", ["covariates", "by"])
@pytest.mark.parametrize("noise", [6, 60])
def test_a_noisy_category_keeps_its_own_mean(keyword, noise, rng):
    noisy = np.arange(200) >= 160
    se, centre = np.where(noisy, noise, 1.0), 2.5 * noise
    x = centre * noisy + se * rng.normal(size=200)
    fit = sc.shrink(x, se, **{keyword: np.where(noisy, "noisy", "precise")})
    unseen = fit.predict([np.nan], [noise], **{keyword: ["noisy"]})
    for found in (fit.posterior.mean()[noisy].mean(), unseen.posterior.ppf(0.5)[0]):
        assert found == pytest.approx(x[noisy].mean(), rel=0.05)
        assert found == pytest.approx(centre, rel=0.2)


@pytest.mark.parametrize("se_next", [10, 0.01, np.geomspace(0.1, 10, 500)], ids=np.size)
def test_se_next_changes_only_the_forecasts(se_next):
    tests = pl.read_csv(EXAMPLES / "ab_tests.csv")
    usual, other = (sc.shrink("lift", "se", se_next=u, data=tests) for u in (None, se_next))
    for column in ("shrunk", "shrunk_sd", "shrunk_low", "shrunk_high", "prob_positive", "rank"):
        assert_allclose(other.table()[column], usual.table()[column], atol=1e-9)
    assert other.error_saved == pytest.approx(usual.error_saved)
    assert_allclose(other.predictive.var(), usual.posterior.var() + se_next**2, rtol=1e-6)


def test_se_next_changes_only_the_forecasts_with_cov(rng):
    x, cov = 2 * rng.normal(size=10), np.diag(np.geomspace(0.2, 5, 10)) + 0.5
    usual, other = (sc.shrink(x, cov=cov, se_next=u) for u in (None, np.geomspace(5, 0.2, 10)))
    assert_allclose(other.posterior.mean(), usual.posterior.mean(), atol=1e-6)


@pytest.mark.parametrize(
    ("shrink", "rows", "rate", "size", "outlier"),
    [
        (sc.shrink_rates, 20_000, 0.02, 200, 40),
        (sc.shrink_rates, 500, 0.02, 1000, 60),
        (sc.shrink_counts, 2000, 2, 1, 30),
        (sc.shrink_counts, 500, 2e-5, 10**6, 60),
    ],
)
def test_a_real_outlier_among_counts_is_kept(shrink, rows, rate, size, outlier, rng):
    rest = (
        rng.binomial(size, rate, rows)
        if shrink is sc.shrink_rates
        else rng.poisson(size * rate, rows)
    )
    fit = shrink(np.append(rest, outlier), size)
    assert fit.posterior.mean()[-1] == pytest.approx(outlier / size, rel=0.2)
    assert fit.posterior.expected_rank().argmin() == rows
    for other in (fit, shrink(rest, size)):
        new = other.predict([outlier], [size])
        assert new.posterior.mean()[0] == pytest.approx(outlier / size, rel=0.2)


def test_an_outlier_among_failures_is_kept_within_its_group(rng):
    failures = np.r_[rng.binomial(1000, 0.02, 500), 60, rng.binomial(1000, 0.06, 100)]
    fit = sc.shrink_rates(1000 - failures, 1000, by=np.arange(601) > 500)
    assert 1 - fit.posterior.mean()[500] == pytest.approx(0.06, rel=0.2)


@pytest.mark.parametrize("shrink", COUNT_FITS)
@pytest.mark.parametrize("through_predict", [True, False])
def test_a_good_start_counts_in_a_new_batters_favour(shrink, through_predict):
    batters = pl.read_csv(EXAMPLES / "batting_2023.csv")
    hits, at_bats = (batters[name].to_numpy() for name in ("hits", "at_bats"))
    # These are a hot start, an unseen batter, a single hit and a regular.
    new_hits, new_at_bats = [20, np.nan, 1, 140], [40, 40, 1, 550]
    if through_predict:
        fit = shrink(hits, at_bats).predict(new_hits, new_at_bats)
    else:
        fit = shrink(np.append(hits, new_hits), np.append(at_bats, new_at_bats))
    hot, unseen, _, _ = fit.posterior.mean()[-4:]
    low, high = fit.posterior.interval(0.95)
    assert hot > unseen
    assert high[-2] - low[-2] >= high[-1] - low[-1]


def test_heavy_tailed_rates_show_no_trend_and_are_no_worse_than_raw(rng):
    error_ratios = []
    for _ in range(20):
        rate, exposure = rng.pareto(1.2, 500) + 1, np.exp(1 + rng.normal(size=500))
        events = rng.poisson(rate * exposure)
        fit = sc.shrink_counts(events, exposure)
        assert not any("trend" in note for note in fit.notes)
        ours, raw = (np.sum((k - rate) ** 2) for k in (fit.posterior.mean(), events / exposure))
        error_ratios.append(ours / raw)
    assert np.mean(error_ratios) <= 1


def equal_rates(seed):
    """20,000 units of very unequal sizes, all with the rate 0.05."""
    rng = np.random.default_rng(seed)
    trials = np.ceil(100 * np.exp(rng.normal(size=20_000))).astype(int)
    return rng.binomial(trials, 0.05), trials


@pytest.mark.parametrize("shrink", COUNT_FITS)
@pytest.mark.parametrize("seed", range(3))
def test_equal_rates_are_fitted_in_any_order(shrink, seed):
    successes, trials = equal_rates(seed)
    means = shrink(successes, trials).posterior.mean()
    assert np.sqrt(np.mean((means - 0.05) ** 2)) < 0.001
    order = np.argsort(trials)
    moved = shrink(successes[order], trials[order]).posterior.mean() - means[order]
    assert np.sqrt(np.mean(moved**2 * trials[order] / 0.05)) < 0.03


@pytest.mark.parametrize("shrink", COUNT_FITS)
def test_one_more_row_makes_no_jump_in_the_chance_of_being_best(shrink):
    successes, trials = equal_rates(0)
    chances = []
    for rows in (200, 201):
        posterior = shrink(successes[:rows], trials[:rows]).posterior
        ranks = rankdata(-posterior.rvs(5000, random_state=0), axis=1)
        assert_allclose(posterior.prob_best(), np.mean(ranks == 1, axis=0), atol=0.02)
        assert_allclose(posterior.expected_rank(), ranks.mean(axis=0), atol=0.025 * rows)
        chances.append(posterior.prob_best()[:200])
    assert_allclose(*chances, atol=0.02)


@pytest.mark.parametrize("shrink", COUNT_FITS)
def test_one_more_row_makes_no_jump_in_the_limits_of_rare_events(shrink):
    events, sizes = np.arange(20_001) < 2, equal_rates(0)[1][np.arange(20_001) % 20_000]
    one, other = (shrink(1 * events[:rows], sizes[:rows]).posterior for rows in (20_000, 20_001))
    limits = one.ppf(0.975)
    # The tail is so long that a small sampling error in its probability moves a limit visibly.
    assert_allclose(other.cdf(np.append(limits, 0))[:-1], 0.975, atol=0.01)
    assert_allclose(other.ppf(0.975)[:-1], limits, rtol=0.25)


LOG_ODDS_RATIOS, STUDY_SE = np.array([0.1, 0.2, 0.05, 0.15]), np.array([0.2, 0.25, 0.15, 0.3])


@pytest.mark.parametrize("scale", [1, 1e4])
@pytest.mark.parametrize("prior", [None, sc.priors.Adaptive("forecasts")], ids=repr)
def test_four_studies_that_agree_say_something_about_a_fifth(prior, scale):
    x, se = scale * LOG_ODDS_RATIOS, scale * STUDY_SE
    unseen = sc.shrink(x, se, prior=prior).predict()
    blank = sc.shrink(np.append(x, np.nan), np.append(se, np.nan), prior=prior)
    for fit in (unseen, blank):
        low, high = np.exp(np.array(fit.posterior.interval(0.95))[:, -1] / scale)
        assert 0.2 < low < 1 < high < 5


def test_three_studies_give_an_answer_or_a_note_about_a_fourth():
    unseen = sc.shrink(LOG_ODDS_RATIOS[:3], STUDY_SE[:3]).predict()
    assert np.isfinite(unseen.posterior.interval(0.95)).all() or unseen.notes


@pytest.mark.parametrize("shrink", COUNT_FITS)
def test_with_a_size_trend_a_blank_count_gets_the_prior_for_its_size(shrink):
    table = pl.read_csv(Path(__file__).with_name("blank_count_known_size.csv"))
    successes, trials = (table[name].to_numpy() for name in ("successes", "trials"))
    fit = shrink(successes, trials, size_trend=True)
    blank = np.isnan(successes)
    small, large = (fit.posterior.mean()[blank & (trials == n)][0] for n in (25, 1800))
    # The pooled rates of the measured units nearest in size are the independent check.
    for found, near in ((small, trials <= 50), (large, trials >= 900)):
        assert found == pytest.approx(
            successes[near & ~blank].sum() / trials[near & ~blank].sum(), abs=0.04
        )
    assert large > small + 0.05
    new = fit.predict([np.nan, np.nan], [25, 1800])
    assert_allclose(new.posterior.mean(), [small, large], atol=0.002)
