"""The guarded normal prior against brute-force integration."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, ndtr

import shrinkcast as sc

RECORDS = json.loads((Path(__file__).parents[1] / "reference/guarded_normal.json").read_text())
EXACT = sc.priors.Exchangeable()


@pytest.mark.parametrize("name", RECORDS)
def test_stored_records(name):
    record = RECORDS[name]
    fit = sc.shrink(
        record["x"],
        record["se"],
        se_next=record["se_next"],
        covariates=record.get("covariates"),
        prior=EXACT,
    )
    found = {
        "mean": fit.posterior.mean(),
        "sd": fit.posterior.std(),
        "next_quantile_975": fit.predictive.ppf(0.975)[:8],
        "next_logpdf": fit.predictive.logpdf(record["y"]),
        "next_joint_logpdf": fit.predictive.joint_logpdf(record["y"]),
    }
    for key, values in found.items():
        assert_allclose(values, record[key], rtol=0, atol=1e-6, err_msg=key)


def brute_force(x, se, se_next, basis, guard):
    """Node weights, means and variances from a dense grid over every row."""
    v, scale = se**2, np.median(se) ** 2
    d = v**2 / (v + se_next**2)
    if guard:
        log_s, log_t = (g.ravel() for g in np.mgrid[1.5:6:50j, -1.3:1.1:50j])
        spread = np.outer(np.exp(log_t) * scale, 1 - d / d.max())
        spread += np.outer(np.exp(log_s - 2.5) * scale, d / d.max())
    else:
        log_s, log_t = 0, np.linspace(-1.5, 1.5, 120)
        spread = np.outer(np.exp(log_t) * scale, np.ones(x.size))
    weight = 1 / (v + spread)
    gram = np.einsum("kp,pa,pb->kab", weight, basis, basis, optimize=True)
    inverse = np.linalg.inv(gram)
    residual = x - np.einsum("kab,kb->ka", inverse, (weight * x) @ basis) @ basis.T
    log_m = (np.log(weight) - weight * residual**2).sum(1) - np.linalg.slogdet(gram)[1]
    log_w = log_m / 2 + log_s + log_t / 2 - np.logaddexp(0, log_t)
    pull = v * weight
    lever = np.einsum("pa,kab,pb->kp", basis, inverse, basis, optimize=True)
    return np.exp(log_w - logsumexp(log_w)), x - pull * residual, pull * spread + pull**2 * lever


@pytest.mark.parametrize("guard", [True, False])
@pytest.mark.parametrize("general_next", [True, False])
def test_compressed_and_thinned_fit_matches_dense_sums(guard, general_next):
    rng = np.random.default_rng(3)
    p = 1500
    se = rng.uniform(0.4, 1.6, p)
    se_next = se * rng.uniform(0.7, 1.4, p) if general_next else 3 * se
    z = rng.normal(size=(p, 2))
    x = (
        5
        + z @ [1, -2]
        + np.hypot(np.sqrt(1 + 2 * guard * (se / 1.6) ** 2), se) * rng.normal(size=p)
    )
    weight, means, variances = brute_force(x, se, se_next, np.c_[np.ones(p), z], guard)
    mean = weight @ means

    prior = sc.priors.Exchangeable(guard=guard)
    posterior = sc.shrink(x, se, se_next=se_next, covariates=z, prior=prior).posterior
    assert_allclose(posterior.mean(), mean, atol=1e-6)
    assert_allclose(posterior.var(), weight @ (variances + (means - mean) ** 2), atol=1e-6)
    upper = posterior.ppf(0.975)
    assert_allclose(weight @ ndtr((upper - means) / np.sqrt(variances)), 0.975, atol=1e-6)


@pytest.mark.parametrize("p", [4, 9, 300])
def test_equal_errors_give_the_harmonic_prior(p):
    x = np.random.default_rng(p).normal(size=p) * 1.5
    guarded, harmonic = (sc.shrink(x, 1, prior=k) for k in (EXACT, sc.priors.Harmonic()))
    assert_allclose(guarded.posterior.mean(), harmonic.posterior.mean(), atol=1e-6)
    assert guarded.predictive.joint_logpdf(x[::-1]) == pytest.approx(
        harmonic.predictive.joint_logpdf(x[::-1]), abs=1e-5
    )


def test_fixed_normal_prior_is_conjugate():
    fit = sc.shrink([0.05, np.nan], 0.02, prior=sc.priors.Normal(0, 0.01))
    assert_allclose(fit.posterior.mean(), [0.01, 0], atol=1e-12)
    assert_allclose(fit.posterior.std(), [0.008944272, 0.01])
    assert fit.predictive.joint_logpdf([0, 0.03]) == pytest.approx(
        fit.predictive.logpdf([0, 0.03]).sum()
    )
    assert not fit.guarantee.holds
    assert not fit.guarantee.covers.any()
