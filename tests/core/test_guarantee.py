"""Simulations of the guarantee. Each replication is one group of a single fit."""

import numpy as np
import pytest

import shrinkcast as sc

SE = np.exp(np.linspace(-1, 1, 40))
# The precise units agree, so the usual model concludes that the noisy ones do too.
NOISY_UNITS_DIFFER = np.where(np.arange(40) >= 36, 5 * SE * (-1) ** np.arange(40), 0)
ONE_NOISY_UNIT_DIFFERS = np.where(np.arange(40) == 39, 5 * SE, 0)


def gains(prior, mu, se, se_next, batches=6, tables=40):
    """For each batch: joint log score gained, weighted error saved, and the estimate of that."""
    rng = np.random.default_rng(11)
    mu, se, se_next = (np.tile(values, tables) for values in (mu, se, se_next))
    by = np.repeat(np.arange(tables), mu.size // tables)
    weight = 1 / (se**2 + se_next**2)
    found = []
    for _ in range(batches):
        x, y = mu + se * rng.normal(size=mu.size), mu + se_next * rng.normal(size=mu.size)
        fit, naive = (
            sc.shrink(x, se, se_next=se_next, by=by, prior=k) for k in (prior, sc.priors.Uniform())
        )
        saved = weight @ ((x - mu) ** 2 - (fit.posterior.mean() - mu) ** 2)
        log_score = fit.predictive.joint_logpdf(y) - naive.predictive.joint_logpdf(y)
        found.append([log_score, saved, fit.error_saved * (weight @ se**2)])
    return np.array(found).T / tables


def t_statistic(values):
    return values.mean() / values.std(ddof=1) * np.sqrt(values.size)


@pytest.mark.parametrize(
    ("mu", "se_next"), [(NOISY_UNITS_DIFFER, SE / 3), (2 * ONE_NOISY_UNIT_DIFFERS, SE / 2)]
)
def test_the_guard_gains_where_the_usual_model_loses(mu, se_next):
    log_score, saved, _ = gains(sc.priors.Exchangeable(guard=False), mu, SE, se_next)
    assert t_statistic(log_score) < -3
    assert t_statistic(saved) < -3
    log_score, saved, _ = gains(sc.priors.Exchangeable(), mu, SE, se_next)
    assert t_statistic(log_score) > 3
    assert t_statistic(saved) > 3


@pytest.mark.parametrize("prior", [sc.priors.Exchangeable(), sc.priors.Harmonic()], ids=repr)
def test_error_saved_is_unbiased(prior):
    se, se_next = SE[::4], SE[::-4]
    _, saved, estimated = gains(prior, np.linspace(-1, 1, 10), se, se_next, batches=12, tables=100)
    assert t_statistic(saved) > 15
    assert abs(t_statistic(estimated - saved)) < 3


def test_statuses():
    x = [-1.0, 0.2, 0.9, 2.5, 4.0, 1.1]
    for prior in (None, sc.priors.Exchangeable(), sc.priors.Harmonic(), sc.priors.Uniform()):
        assert sc.shrink(x, 1, prior=prior).guarantee.holds
    assert sc.shrink(x, 1, prior=sc.priors.Exchangeable(guard=False)).guarantee.status == "none"
    assert sc.shrink(x[:3], 1, prior=sc.priors.Exchangeable(guard=False)).guarantee.holds
    assert not sc.shrink(x, 1).predict([1], [1]).guarantee.covers.any()
