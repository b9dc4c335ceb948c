"""The general integrator, against densities whose integrals are known."""

import numpy as np
import pytest
from scipy.special import digamma, gammaln

from shrinkcast.numerics import importance
from shrinkcast.numerics.modes import Modes, find_modes
from shrinkcast.numerics.weights import resample


def log_gammas(shapes, n, effective=1000):
    """Each problem is the logs of n independent gamma variables of one shape."""
    shapes = np.array(shapes, dtype=float)

    def log_density(problems, t):
        return (shapes[problems, None, None] * t - np.exp(np.minimum(t, 50))).sum(axis=1)

    def slope(problems, t):
        height = log_density(problems, t[..., None])[:, 0]
        return height, shapes[problems, None] - np.exp(t), np.exp(t)[..., None] * np.eye(n)

    peaks = find_modes(slope, np.zeros((shapes.size, 1, n)))
    found = {}
    for sample in importance.integrate(log_density, peaks, effective):
        for problem, points, weight, log_integral in zip(*sample, strict=True):
            found[problem] = points @ weight, log_integral
    return [found[problem] for problem in range(shapes.size)]


@pytest.mark.parametrize("n", [2, 8, 25])
def test_skewed_densities(n):
    shapes = [2.0, 30.0, 1e6]
    for shape, (mean, log_integral) in zip(shapes, log_gammas(shapes, n), strict=True):
        assert np.abs(mean - digamma(shape)).max() < 0.12 / np.sqrt(shape)
        assert log_integral == pytest.approx(n * gammaln(shape), abs=0.1)


def test_a_problem_does_not_depend_on_its_company():
    alone, together = log_gammas([2.0], 5)[0], log_gammas([50.0, 2.0, 0.7], 5)[1]
    np.testing.assert_allclose(alone[0], together[0], atol=1e-10)


def test_annealing_takes_over_where_importance_sampling_fails(monkeypatch):
    monkeypatch.setattr(importance, "ROUNDS", (0.5,))
    ((mean, log_integral),) = log_gammas([1.0], 30, effective=500)
    assert np.sqrt(np.mean((mean - digamma(1.0)) ** 2)) < 0.15
    assert log_integral == pytest.approx(0, abs=0.5)


def test_separate_modes_get_their_own_mass():
    def log_density(problems, t):
        near, far = (-((t - centre) ** 2).sum(axis=1) / 2 for centre in (0, 40))
        return np.logaddexp(near + np.log(0.9), far + np.log(0.1))

    point = np.array([[[0.0, 0.0], [0.0, 0.0], [40.0, 40.0]]])
    peaks = Modes(point, log_density(None, point.mT), 0 * point, np.tile(np.eye(2), (1, 3, 1, 1)))
    (sample,) = importance.integrate(log_density, peaks, 1000)
    assert sample.weight[sample.points[:, 0] > 20].sum() == pytest.approx(0.1, abs=0.005)


def test_resampling_gives_each_point_its_share_of_copies():
    weight = np.random.default_rng(0).dirichlet(np.ones(50), size=3)
    for row, chosen in zip(weight, resample(weight, 200), strict=True):
        assert np.abs(np.bincount(chosen, minlength=50) - 200 * row).max() <= 1
