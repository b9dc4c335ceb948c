import numpy as np
import pytest
from scipy import optimize, special, stats

import shrinkcast as sc
from shrinkcast.distributions.counts.families import BINOMIAL, POISSON
from shrinkcast.fit.backtest.change import change_notes
from shrinkcast.fit.backtest.counts import _squared_changes
from shrinkcast.likelihoods.count_rows import Counts


def beta_binomial(point, z, size, count=0, seen=0):
    mean = special.expit(point[0] + point[1] * z)
    total = np.exp(point[2]) / (mean * (1 - mean))
    return stats.betabinom(size, total * mean + count, total * (1 - mean) + seen - count)


def gamma_poisson(point, z, size, count=0, seen=0):
    shape = np.exp(point[2])
    rate = shape / np.exp(point[0] + point[1] * z) + seen
    return stats.nbinom(shape + count, rate / (rate + size))


@pytest.mark.parametrize(
    ("backtest", "model"), [(sc.backtest_rates, beta_binomial), (sc.backtest_counts, gamma_poisson)]
)
def test_the_plug_in_is_maximum_likelihood_in_each_group(backtest, model):
    random = np.random.default_rng(0)
    z, group = random.normal(size=120), np.arange(120) % 2
    sizes = random.integers(20, 200, size=(2, 120))
    first, later = random.binomial(sizes, special.expit(random.normal(z / 2 - 2 + group, 0.5)))
    logs, errors = [], []
    for rows in (group == 0, group == 1):
        k, y, (n, m) = first[rows], later[rows], sizes[:, rows]
        deviance = lambda point, *data: -model(point, *data[1:]).logpmf(data[0]).sum()  # noqa: E731
        point = optimize.minimize(deviance, [-2, 0, 1], (k, z[rows], n)).x
        forecast = model(point, z[rows], m, k, n)
        logs, errors = [*logs, *forecast.logpmf(y)], [*errors, *(y - forecast.mean()) / m]
    scores = backtest(first, sizes[0], later, sizes[1], covariates=z, by=group).scores
    assert scores["log_score"].plug_in == pytest.approx(np.mean(logs), abs=1e-4)
    assert scores["squared_error"].plug_in == pytest.approx(np.mean(np.square(errors)), rel=1e-3)


@pytest.mark.parametrize("stabilize", [False, True])
def test_scores_follow_their_definitions(stabilize):
    first, trials = np.array([0, 3, 10, 40, 7, 2, 0, 5]), np.array([5, 10, 10, 100, 30, 9, 0, 20])
    later, trials_next = (
        np.array([2, 4, 6, 9, 1, np.nan, 1, 0]),
        np.array([9, 9, 9, 30, 20, 9, 9, 0]),
    )
    result = sc.backtest_rates(first, trials, later, trials_next, level=0.5, stabilize=stabilize)
    k, n, y, m = first[:5], trials[:5], later[:5], trials_next[:5]
    ours, naive = result.fit.predictive, stats.betabinom(m, k + 0.5, n - k + 0.5)
    blanked = np.append(y, [np.nan] * 3)

    def coverage(low, high):
        return np.mean((low[:5] <= y) & (y <= high[:5]))

    expected = {
        "log_score": (ours.logpmf(blanked)[:5].mean(), naive.logpmf(y).mean()),
        "joint_log_score": (ours.joint_logpdf(blanked) / 5, naive.logpmf(y).mean()),
        "squared_error": (np.mean(((y - ours.mean()[:5]) / m) ** 2), np.mean((y / m - k / n) ** 2)),
        "coverage": (coverage(*ours.interval(0.5)), coverage(*naive.interval(0.5))),
    }
    assert result.units == 5
    for name, values in expected.items():
        assert result.scores[name][:2] == pytest.approx(values)


def test_a_right_forecast_of_rare_counts_is_calibrated():
    random = np.random.default_rng(1)
    first, later = random.poisson(random.gamma(2, 0.2, size=5000), size=(2, 5000))
    result = sc.backtest_counts(first, 1, later)
    _, probability, below, inside = result.calibration.filter(method="shrinkcast")
    np.testing.assert_allclose([below, inside], [probability] * 2, atol=0.02)
    assert not result.notes


def test_all_zeros_give_finite_scores():
    result = sc.backtest_rates([0] * 9, 20, [0] * 8 + [1])
    assert np.isfinite(result.table().drop("score").to_numpy()).all()
    assert result.scores["log_score"].minus_plug_in > 0


def test_rates_that_drift_are_noted():
    random = np.random.default_rng(2)
    first, later = random.binomial(500, random.beta(20, 80, size=(2, 100)))
    assert sc.backtest_rates(first, 500, later).notes[0].startswith("Between the periods")


@pytest.mark.parametrize("family", [BINOMIAL, POISSON])
@pytest.mark.parametrize(("sizes", "rate"), [((1, 1), 0.5), ((3, 300), 0.01), ((200, 200), 0.3)])
def test_steady_rates_are_noted_on_under_one_table_in_a_hundred(family, sizes, rate):
    random, everyone = np.random.default_rng(3), np.ones(40, dtype=bool)

    size, size_next = np.full((40, 2), sizes, float).T

    def changed():
        count, later = (family.draw_count(np.full(40, rate), n, random) for n in (size, size_next))
        first = Counts(None, None, 0, count / size, None, family, count, size, size_next)
        return _squared_changes(first, later, everyone)

    changes = (changed() for _ in range(2000))
    assert np.mean([bool(change_notes(squares, "", "")) for squares in changes]) < 0.01


@pytest.mark.parametrize(
    ("later", "cause"),
    [([1, 2.5], "not a whole number in row 2"), ([11, 2], "more than trials_next .by default")],
)
def test_later_counts_are_checked(later, cause):
    with pytest.raises(sc.InputError, match=cause):
        sc.backtest_rates([1, 2], 10, later)
