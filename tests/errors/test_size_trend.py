"""The trend with log sample size."""

import numpy as np
import pytest

import shrinkcast as sc

NORMAL = sc.priors.Exchangeable()


def observed(truth, size, seed=0):
    unit = np.repeat(np.arange(truth.size), size)
    return np.random.default_rng(seed).normal(truth[unit], 3), unit


def error(truth, size, size_trend=True):
    fit = sc.shrink_means(*observed(truth, size), prior=NORMAL, size_trend=size_trend)
    return np.mean((fit.posterior.mean() - truth) ** 2), fit.notes


@pytest.fixture
def size():
    return np.exp(np.random.default_rng(1).uniform(1, 4.5, 400)).astype(int)


@pytest.fixture
def noise():
    return np.random.default_rng(2).normal(0, 0.3, 400)


def test_a_real_trend_is_used_and_noted(size, noise):
    truth = np.log2(size) / 2 + noise
    trended, notes = error(truth, size)
    assert trended < 0.4 * error(truth, size, size_trend=False)[0]
    assert float(
        notes[-1].split("rise with the sample size, by about ")[1].split()[0]
    ) == pytest.approx(0.5, abs=0.06)


def test_no_trend_costs_next_to_nothing(size, noise):
    trended, notes = error(noise, size)
    assert trended < 1.02 * error(noise, size, size_trend=False)[0]
    assert not any("sample size" in note for note in notes)


def test_an_outlier_does_not_set_the_slope(size, noise):
    truth = np.where(size == size.min(), 0, noise)
    truth[size.argmax()] = 1e4
    with_trend, without = (
        sc.shrink_means(*observed(truth, size), size_trend=trend).posterior.mean()
        for trend in (True, False)
    )
    assert np.abs(with_trend - without).max() < 0.1


def test_a_falling_trend_does_not_put_one_lucky_value_first():
    size = np.append(np.random.default_rng(3).integers(300, 600, 40), 1)
    truth = -np.log(size / 450) + np.random.default_rng(4).normal(0, 0.3, 41)
    truth[-1] = 2
    fit = sc.shrink_means(*observed(truth, size), size_trend=True)
    assert fit.posterior.mean().argmax() != 40
    assert fit.posterior.expected_rank().argmin() != 40


def test_the_distribution_moves_as_a_whole(size, noise):
    fit = sc.shrink_means(*observed(np.log(size) + noise, size), prior=NORMAL, size_trend=True)
    posterior, weights = fit.posterior, np.eye(400)[0] - np.eye(400)[1]
    draws = posterior.rvs(4000, 0)
    assert np.abs((draws.mean(axis=0) - posterior.mean()) / posterior.std()).max() < 0.08
    assert posterior.combine(weights).mean()[0] == pytest.approx(posterior.mean() @ weights)
    y = np.append(1.0, np.full(399, np.nan))
    assert fit.predictive.joint_logpdf(y) == pytest.approx(fit.predictive.logpdf(1)[0], abs=1e-3)
