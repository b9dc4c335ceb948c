"""Closed forms against Bayes' theorem on a grid, and against direct sums."""

import numpy as np
import pytest
from scipy import stats

from shrinkcast import decision
from shrinkcast.decision import BetaPrior, DirichletPrior, NormalPrior
from shrinkcast.errors import InputError


def test_normal_update_and_predictive():
    theta, x = np.linspace(-20, 20, 4001), np.array([0.3, 2.5, 4.0])
    weights = stats.norm.pdf(theta, 1, 2) * stats.norm.pdf(x[:, None], theta, 3).prod(axis=0)
    weights /= weights.sum()
    posterior = NormalPrior(1, 2).update(x, noise_sd=3)
    assert posterior.mean == pytest.approx(weights @ theta)
    assert posterior.sd**2 == pytest.approx(weights @ (theta - posterior.mean) ** 2)
    assert posterior.predictive(3).pdf(5) == pytest.approx(weights @ stats.norm.pdf(5, theta, 3))
    assert NormalPrior(1, 2).update([]) == NormalPrior(1, 2)


def test_normal_bayes_risks_rise_to_the_risk_of_the_sample_mean():
    for k in (0.5, 10, 1e12):
        assert NormalPrior(0, k**0.5).bayes_risk(4, dimension=3) == pytest.approx(
            3 * k / (4 * k + 1)
        )
    assert NormalPrior(0, 1e9).bayes_risk(4, noise_sd=3) == pytest.approx(9 / 4)


def test_beta_update_and_predictive():
    theta = np.linspace(0, 1, 2001)
    weights = stats.beta.pdf(theta, 2, 3) * stats.binom.pmf(4, 9, theta)
    weights /= weights.sum()
    posterior = BetaPrior(2, 3).update(4, 9)
    assert posterior.mean == pytest.approx(weights @ theta)
    assert posterior.predictive(5).pmf(2) == pytest.approx(weights @ stats.binom.pmf(2, 5, theta))


def test_binomial_risks_against_direct_sums():
    theta, problem = np.linspace(0, 1, 7), decision.binomial_estimation(12)
    prior, constant = BetaPrior(1, 4), decision.constant_risk_rule(12)
    assert prior.risk(theta, 12) == pytest.approx(problem.risk(prior.bayes_rule(12), theta))
    assert problem.risk(constant.rule, theta) == pytest.approx(constant.risk)


def test_dirichlet_predictive_is_polyas_urn():
    posterior = DirichletPrior([1, 2, 3]).update([2, 0, 1])
    assert posterior.mean == pytest.approx([3 / 9, 2 / 9, 4 / 9])
    assert posterior.predictive(2).pmf([1, 0, 1]) == pytest.approx(2 * 3 / 9 * 4 / 10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NormalPrior(0, 0), "sd must be positive"),
        (lambda: NormalPrior(0, 1).update([1, np.nan]), "finite"),
        (lambda: BetaPrior(1, 1).update(3, 2), "cannot exceed"),
        (lambda: BetaPrior(1, 1).risk(2, 5), "between 0 and 1"),
        (lambda: DirichletPrior([1, 0]), "positive"),
        (lambda: DirichletPrior([1, 1]).update([1, 2, 3]), "2 whole numbers"),
        (lambda: decision.constant_risk_rule(0), "at least 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
