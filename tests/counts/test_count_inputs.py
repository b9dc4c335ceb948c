"""Rates and counts as people have them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shrinkcast as sc

INTERVALS = ["shrunk", "shrunk_low", "shrunk_high", "next_low", "next_high"]


def batters(seed=0, p=40):
    rng = np.random.default_rng(seed)
    trials = rng.integers(200, 600, p)
    return rng.binomial(trials, rng.normal(0.26, 0.02, p)), trials


def means(*arguments, **keywords):
    return sc.shrink_rates(*arguments, **keywords).posterior.mean()


@pytest.mark.parametrize("stabilize", [False, True])
@pytest.mark.parametrize(
    ("successes", "trials"),
    [
        ([0, 3, 10, 40, 0], [5, 10, 10, 100, 0]),
        ([0] * 12, range(5, 65, 5)),
        ([7] * 5, 7),
        ([1], [2]),
        ([0, 1] * 10, 1),
        ([1, 10**12 - 1, 5, 3 * 10**11], 10**12),
    ],
)
def test_results_are_rates(successes, trials, stabilize):
    table = sc.shrink_rates(successes, trials, stabilize=stabilize).table()
    values = table.select(INTERVALS).to_numpy()
    assert np.all((values >= 0) & (values <= 1))
    assert (table["shrunk_low"] < table["shrunk_high"]).all()
    assert "prob_positive" not in table.columns


def test_all_zeros_leave_room_for_a_small_rate():
    for function in (sc.shrink_rates, sc.shrink_counts):
        fit = function([0] * 30, 100)
        # Pooled, Jeffreys' prior gives 0.5/3000, and alone it gives 0.5/100.
        assert 0.3 / 3000 < fit.posterior.mean()[0] < 1 / 3000
        assert "only zeros" in fit.notes[0]


def test_unseen_units_change_nothing():
    count, trials = batters()
    fit = sc.shrink_rates([*count, 0, None, 3], [*trials, 0, 50, None])
    assert_allclose(fit.posterior.mean()[:40], means(count, trials), rtol=1e-9)
    assert_allclose(fit.posterior.mean()[40:], fit.predict().posterior.mean()[0])
    assert_array_equal(fit.predictive.ppf(1)[40:42], [np.ceil(np.median(trials)), 50])
    assert fit.notes[0].startswith("3 rows (rows ")
    assert ") with no counts" in fit.notes[0]


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (sc.shrink_rates, ([1, 11], 10), "successes is more than trials in row 2"),
        (sc.shrink_rates, ([2.5, 1], 10), "successes is not a whole number in row 1"),
        (sc.shrink_rates, ([2, 1], 10, 2.5), "trials_next is not a whole number"),
        (sc.shrink_rates, ([2, -1], 10), "successes is negative in row 2"),
        (sc.shrink_rates, ([2, 1], [9, np.inf]), "trials is over the limit"),
        (sc.shrink_rates, ([0, 0], 0), "nothing to fit"),
        (sc.shrink_rates, ([1, 2], None), "trials is needed"),
        (sc.shrink_counts, ([1, 2], [1, 0]), "exposure is zero in row 2"),
        (sc.shrink_counts, ([1, 2], [1, -3]), "exposure is negative in row 2"),
        (sc.shrink_counts, ([1, 2], [1, np.inf]), "exposure is outside"),
    ],
)
def test_refusals(function, arguments, message):
    with pytest.raises(sc.InputError, match=message):
        function(*arguments)


def test_a_prior_needs_the_stabilised_route():
    with pytest.raises(sc.InputError, match="stabilize=True"):
        sc.shrink_rates(*batters(), prior=sc.priors.Exchangeable())


@pytest.mark.parametrize("seed", range(10))
def test_one_for_one_does_not_lead(seed):
    count, trials = batters(seed)
    table = sc.shrink_rates([*count, 1], [*trials, 1]).table()
    assert table["shrunk"].arg_max() != 40
    assert table["rank"].arg_min() != 40


def test_rare_events_keep_their_average():
    rng = np.random.default_rng(0)
    trials = rng.poisson(100, 20_000)
    count = rng.binomial(trials, rng.beta(10, 9990, trials.size))
    assert means(count, trials).mean() == pytest.approx(count.sum() / trials.sum(), rel=0.01)
    assert means(count, trials).mean() == pytest.approx(0.001, rel=0.05)
    assert "biased" in sc.shrink_rates(count[:200], trials[:200], stabilize=True).notes[-1]


def test_order_and_units_do_not_matter():
    count, trials = batters()
    assert_allclose(means(count[::-1], trials[::-1])[::-1], means(count, trials), rtol=1e-8)
    assert_allclose(1 - means(trials - count, trials), means(count, trials), atol=1e-3)
    twice = means(np.tile(count, 2), np.tile(trials, 2))
    assert_allclose(twice[:40], twice[40:], rtol=1e-14)
    per_unit, per_billion = (sc.shrink_counts(count, trials * unit) for unit in (1, 1e-9))
    assert_allclose(per_billion.posterior.mean(), per_unit.posterior.mean() * 1e9, rtol=1e-6)


def test_redundant_covariates_change_nothing():
    count, trials = batters()
    a = count / trials + np.random.default_rng(1).normal(0, 0.03, 40)
    expected = means(count, trials, covariates=a)
    assert np.abs(expected - means(count, trials)).max() > 0.005
    for covariates in (np.c_[a, 2 * a], a * 1e9, np.c_[a, np.ones(40)]):
        assert_allclose(means(count, trials, covariates=covariates), expected, rtol=1e-6)


@pytest.mark.parametrize("stabilize", [False, True])
def test_a_covariate_that_is_small_in_one_group_is_kept(stabilize):
    rng = np.random.default_rng(3)
    z = rng.normal(size=40)
    trials = np.ceil(np.exp(5 + z / 2 + rng.normal(0, 0.2, 40))).astype(int)
    count = rng.binomial(trials, 0.3 + 0.08 * z)
    alone = sc.shrink_rates(count, trials, covariates=z, stabilize=stabilize).posterior
    both = {"covariates": [*z, *(1e8 * z)], "by": np.repeat([0, 1], 40), "stabilize": stabilize}
    grouped = means(np.tile(count, 2), np.tile(trials, 2), **both).reshape(2, 40)
    assert_allclose((grouped - alone.mean()) / alone.std(), 0, atol=0.05)
    blank = means([*count, None], [*trials, None], covariates=[*z, 1e8], stabilize=stabilize)
    assert_allclose((blank[:40] - alone.mean()) / alone.std(), 0, atol=0.05)


def test_groups_are_separate_fits():
    count, trials = batters(p=60)
    by = np.array(["a", "b", "a"] * 19 + ["c", "c", "empty"])
    trials[-1] = count[-1] = 0
    fit = sc.shrink_rates(count, trials, by=by)
    for group in "abc":
        alone, rows = (
            sc.shrink_rates(count[by == group], trials[by == group]).posterior,
            by == group,
        )
        assert_allclose((fit.posterior.mean()[rows] - alone.mean()) / alone.std(), 0, atol=0.03)
    assert fit.table()["shrunk"].fill_nan(None).null_count() == 1
    assert any("1 group had no counts" in note for note in fit.notes)


def test_the_trend_follows_size_only_within_the_bulk():
    rng = np.random.default_rng(2)
    trials = np.ceil(rng.lognormal(5, 0.5, 300))
    count = rng.binomial(trials.astype(int), 0.05 * np.log(trials))
    fit = sc.shrink_rates(count, trials, size_trend=True)
    assert "rates rise" in fit.notes[0]
    tiny, middling = fit.predict([0, 37], [1, 150]).posterior.mean()
    assert 0.18 < tiny < 0.23 < middling
    (suggestion,) = sc.shrink_rates(count, trials).notes
    assert "set size_trend=True" in suggestion


def test_frames_and_new_rows():
    count, trials = batters()
    frame = pd.DataFrame(
        {"k": count, "n": trials, "next": [0] + [100] * 39}, index=range(40, 0, -1)
    )
    fit = sc.shrink_rates("k", "n", "next", data=frame)
    table = fit.table()
    assert table.index.equals(frame.index)
    assert table["next_sd"].isna().tolist() == [True] + [False] * 39
    # A new row adds to what is known of the prior, so it is as if it had been in the table.
    refit = sc.shrink_rates("k", "n", data=pd.concat([frame, frame[2:3]])).posterior
    new = fit.predict(data=frame[:3]).table()["shrunk"]
    assert new.index.equals(frame.index[:3])
    assert new.iloc[2] == pytest.approx(refit.mean()[-1], abs=0.02 * refit.std()[-1])
    assert_allclose((new - table["shrunk"][:3]) / table["shrunk_sd"][:3], 0, atol=0.05)
    assert_allclose(fit.predict(data=frame[2:3]).table()["shrunk"], new[2:])


def test_guarantees():
    exact, stabilised = (sc.shrink_rates(*batters(), stabilize=flag) for flag in (False, True))
    assert (exact.guarantee.status, stabilised.guarantee.status) == ("none", "approximate")
    assert "normal errors" in exact.guarantee.reason
    assert not exact.guarantee.covers.any()
    assert stabilised.guarantee.covers.all()
    assert_allclose(stabilised.posterior.mean(), exact.posterior.mean(), atol=0.01)


def test_rates_near_one_in_very_many_trials_mirror_those_near_zero():
    rng = np.random.default_rng(0)
    trials = np.round(rng.uniform(2e7, 2e8, 500))
    failures = rng.binomial(trials.astype(int), rng.gamma(5, 5e-9, 500))
    low, high = (
        sc.shrink_rates(count, trials).posterior for count in (failures, trials - failures)
    )
    assert np.abs((1 - high.mean() - low.mean()) / low.std()).max() < 0.1
