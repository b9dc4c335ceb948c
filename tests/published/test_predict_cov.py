"""`predict(cov=)`, against a grid and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import toeplitz

import shrinkcast as sc
from shrinkcast.fit.result import fitted_table

RNG = np.random.default_rng(0)
ARCHIVE = RNG.normal(0, 1.1, 300) + (RNG.random(300) < 0.15) * RNG.normal(0, 3, 300)
SHARED = 0.4 * np.eye(3) + 0.6


@pytest.fixture(scope="module")
def fit():
    return sc.shrink(ARCHIVE, 1)


@pytest.mark.parametrize(
    ("x", "cov"), [([5, 0.5, 1.5], SHARED), ([3, 3.5, 2.5], toeplitz([1, -0.6, 0.36]))]
)
def test_heavy_tails_against_a_grid(fit, x, cov):
    """The prior is summed over every node, with no merging. Each se is the median, 1."""
    axis = np.linspace(-4, 9, 66)
    model = fitted_table(fit).model
    nodes = model.nodes_for_new_units
    own, origin = nodes.values, model.design.centre.pilot[0, 0]
    normals = stats.norm(
        origin + own.coefficients + own.shift, (own.variances[0] + own.extra) ** 0.5
    )
    log_prior = np.log(np.sum(nodes.weight * own.share * normals.pdf(axis[:, None, None]), (1, 2)))
    cells = np.indices([axis.size] * 3).reshape(3, -1).T
    points = axis[cells]
    weight = np.exp(stats.multivariate_normal(x, cov).logpdf(points) + log_prior[cells].sum(1))
    weight /= weight.sum()
    found, covariance = fit.predict(x, cov=cov).posterior, np.cov(points.T, aweights=weight)
    assert_allclose(found.mean(), weight @ points, atol=0.05)
    assert_allclose(found.var(), covariance.diagonal(), rtol=0.06)
    assert_allclose(found.sf(1.1), weight @ (points > 1.1), atol=0.02)
    assert_allclose(np.cov(found.rvs(20_000, 1).T), covariance, atol=0.08)
    higher = weight @ (1 + np.sign(points[:, 0] - points[:, 1])) / 2
    assert_allclose(found.combine([1, -1, 0]).sf(0), higher, atol=0.02)
    highest = points == points.max(axis=1, keepdims=True)
    assert_allclose(found.prob_best(), weight / highest.sum(axis=1) @ highest, atol=0.02)
    ranks = 2 + np.sign(points[:, None] - points[:, :, None]).sum(axis=2) / 2
    assert_allclose(found.expected_rank(), weight @ ranks, atol=0.04)


def test_a_normal_prior_has_a_closed_form():
    x, cov = np.array([2.0, -1, 0.5, np.nan, 3]), np.eye(5)
    cov[:3, :3] = SHARED
    new = sc.shrink([0.0], 1, prior=sc.priors.Normal(0, 2)).predict(x, cov=cov)
    seen = ~np.isnan(x)
    precision = np.linalg.inv(cov) * seen
    covariance = np.linalg.inv(precision + np.eye(5) / 4)
    mean, y = covariance @ precision @ np.nan_to_num(x), np.arange(5.0)
    assert_allclose(new.posterior.mean(), mean, atol=1e-9)
    assert_allclose(new.predictive.var(), (covariance + cov).diagonal())
    exact = stats.multivariate_normal(mean, covariance + cov)
    assert_allclose(new.predictive.joint_logpdf(y), exact.logpdf(y))
    assert_allclose(new.posterior.combine(y).var(), y @ covariance @ y)


def test_independent_errors_give_what_se_gives_and_outliers_stay(fit):
    x, se = np.array([0.3, 3, -8, 500]), np.array([0.5, 1, 2, 1])
    found, expected = fit.predict(x, cov=np.diag(se**2)), fit.predict(x, se)
    assert_allclose(found.posterior.interval(), expected.posterior.interval(), atol=0.1)


def test_a_flat_prior_keeps_the_raw_ratios():
    fit = sc.shrink([1.2, 0.9], 0.3, log=True)
    new = fit.predict([2.0, 1, 0.5], cov=SHARED).posterior
    assert_allclose(new.mean(), [2, 1, 0.5])
    assert_allclose(np.cov(np.log(new.rvs(20_000, 0)).T), SHARED, atol=0.04)


def test_rows_of_a_new_level_share_its_effect():
    test = np.arange(60) // 3
    fit = sc.shrink(RNG.normal(0, 3, 20)[test] + RNG.normal(0, 1.2, 60), 1, levels=test)
    new = {"estimate": [4, 5, 1], "levels": [99, 99, 99]}
    found, expected = fit.predict(cov=np.eye(3), **new), fit.predict(se=1, **new)
    assert_allclose(found.posterior.mean(), expected.posterior.mean(), atol=0.25)


def test_bad_matrices_are_refused(fit):
    with pytest.raises(sc.InputError, match="is for 3 units, but there are 2"):
        fit.predict([1, 2], cov=SHARED)
    with pytest.raises(sc.InputError, match="not both"):
        fit.predict([1, 2, 3], 1, cov=SHARED)
    with pytest.raises(sc.InputError, match="at most 200"):
        fit.predict(np.zeros(201), cov=np.eye(201) + 1)


def test_a_fit_with_cov_keeps_clear_outliers_and_says_what_is_left_of_its_guarantee():
    x, cov = np.random.default_rng(1).normal(size=60), np.eye(60) + 0.5
    assert sc.shrink(x, cov=cov).guarantee.holds
    x[:2] = 500, 8
    fit = sc.shrink(x, cov=cov)
    assert_allclose(fit.posterior.mean()[:2], [500, 8], atol=0.5)
    assert fit.posterior.mean()[2:].std() < 0.4
    assert fit.guarantee.status == "approximate"
