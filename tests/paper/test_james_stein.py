"""Section 7: the estimator, its pseudo-marginal, and the forecast made from it."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import shrinkcast as sc
from shrinkcast.paper import JamesStein, marginal, pseudo_logpdf, pseudo_mass

X = np.array([1.0, -2.0, 3.0, 0.5, 4.0])


def test_the_formulas():
    assert sc.james_stein(X, 2) == pytest.approx((1 - 3 * 4 / (X @ X)) * X)
    assert sc.james_stein(X, 9) == pytest.approx(0 * X)
    assert sc.james_stein(X, 9, positive_part=False) == pytest.approx((1 - 3 * 81 / (X @ X)) * X)
    lindley = X.mean() + (1 - 2 / (5 * X.var())) * (X - X.mean())
    assert sc.james_stein(X, 1, toward=None) == pytest.approx(lindley)
    assert sc.james_stein(X, 1, toward=sc.Subspace(np.ones(5))) == pytest.approx(lindley)


def test_estimates_on_the_target_stay_there():
    se = [1, 2, 3, 0.7, 1]
    for toward in (0.3, None):
        assert sc.james_stein([0.3] * 5, se, False, toward) == pytest.approx([0.3] * 5)


def test_too_few_units_are_refused():
    with pytest.raises(sc.InputError, match="at least 4 units"):
        sc.james_stein([1, 2, 3], 1, toward=None)


@pytest.mark.parametrize("v", [0.5, 20])
def test_the_pseudo_marginal_is_the_papers(v):
    m = marginal(JamesStein(), X, v)
    outside = (np.e / 3) ** -1.5 * (X @ X) ** -1.5
    assert m.value == pytest.approx(outside if v < 1 else v**-1.5 * np.exp(-X @ X / (2 * v)))
    assert X + v * m.log_gradient == pytest.approx(sc.james_stein(X, v**0.5))
    around = marginal(JamesStein(), X + 1e-3 * np.vstack([np.eye(5), -np.eye(5)]), v).value
    assert m.laplacian == pytest.approx((around - m.value).sum() / 1e-6, abs=1e-8)


def test_the_normalised_forecast_is_a_density():
    """With x along the first axis, y enters through that coordinate and its distance from it."""
    x = np.array([0.8, 0, 0])
    along, across = np.linspace(-9, 10, 381), np.linspace(0, 10, 401)
    y = np.stack(np.broadcast_arrays(along[:, None], across, 0), axis=-1)
    rings = 2 * np.pi * across * np.exp(pseudo_logpdf(x, y))
    assert integrate.trapezoid(integrate.simpson(rings, x=across), along) == pytest.approx(1, 1e-4)


def test_many_masses_at_once_are_the_masses_one_by_one():
    x = np.outer(np.linspace(0, 3, 400), X)
    assert pseudo_mass(x)[::21] == pytest.approx([pseudo_mass(each) for each in x[::21]], 1e-10)


@pytest.mark.parametrize("p", [4, 300, 5000])
def test_the_mass_on_target_has_a_closed_form(p):
    v_w, n = 0.2, p / 2 - 1
    inside = v_w * stats.chi2.cdf((p - 2) / 0.8, p)
    log_outside = n * np.log(n / np.e / 0.8) - n * v_w / 0.8 - special.gammaln(n + 1)
    assert pseudo_mass(np.zeros(p), 1, 0.5) == pytest.approx(inside + np.exp(log_outside), 1e-8)
