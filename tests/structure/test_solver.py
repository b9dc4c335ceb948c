"""The mixed model's eliminations, against dense linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from shrinkcast.model.structure.cubature import Cubature
from shrinkcast.model.structure.dependence import Dependence
from shrinkcast.model.structure.effects import Part
from shrinkcast.model.structure.labels import FIRST_LEVEL, PERIOD, UNIT, Terms
from shrinkcast.model.structure.layout import CoefficientPrior, Exceptions, Layout
from shrinkcast.model.structure.sites import Sites
from shrinkcast.model.structure.solver import Solver
from shrinkcast.model.structure.variances import Variances

CORRELATION = np.array([[1, 0.6, -0.2], [0.6, 1, 0.1], [-0.2, 0.1, 1]])


class Model:
    """Units in three nested levels and a crossed one, with uneven periods and missing rows."""

    def __init__(self, periods, metrics, correlated):
        rng, times = np.random.default_rng(0), np.array([0, 1, 2.5, 6])[:periods]
        units = 96 // (periods * metrics)
        kept = np.flatnonzero(rng.random(units * periods * metrics) < 0.8)
        unit, period, metric = np.unravel_index(rng.permutation(kept), (units, periods, metrics))
        levels = [unit // 4, rng.integers(0, 3, unit.size), unit // 2, unit * 2 // units]
        labels = np.array([0 * unit, unit, times[period], *levels], dtype=float)
        design = np.array([np.ones(unit.size), rng.normal(size=unit.size)])
        variances = Variances(Terms(metrics, (0, 1, 2, 3), periods > 1), np.ones(metrics, bool))
        self.prior = CoefficientPrior(rng.normal(size=(metrics, 2)), np.full((metrics, 2), 0.3))
        self.correlation = CORRELATION[:metrics, :metrics] if correlated else None
        rows = np.arange(unit.size)
        self.layout = Layout(rows, labels, metric, design, variances, self.prior, self.correlation)
        order = self.layout.rows
        self.labels, self.metric, self.design = labels[:, order], metric[order], design[:, order]
        series, keys = self.layout.series[3], [level.key[:1] for level in self.layout.levels]
        labels = tuple((place, key, np.array([2.0 + place])) for place, key in enumerate(keys))
        jumps = (np.array([[series], [self.labels[PERIOD, 3]], [5.0]]),) * (periods > 1)
        self.layout.allow(Exceptions(labels, jumps))
        self.theta = rng.normal(0, 0.7, variances.size)
        noise, own, excess = rng.lognormal(-1, 0.5, (3, unit.size))
        self.sites = Sites(rng.normal(0, 3, unit.size), noise, own, excess, np.ones(unit.size))
        self.solver = Solver(self.layout, self.theta, self.sites)

    def covariances(self, theta):
        """Those of η, of the own terms and of the errors, from the manual's formulas."""
        metric, time, terms = self.metric, self.labels[PERIOD], self.layout.variances.terms
        k, values = terms.metrics, iter(theta)

        def take(count):
            return np.array([next(values) for _ in range(count)])

        def same(label):
            return label[:, None] == label

        def matrix():
            sd, root = np.exp(take(k) / 2), np.eye(k)
            root[np.tril_indices(k, -1)] = take(k * (k - 1) // 2)
            root *= (sd / np.linalg.norm(root, axis=1))[:, None]
            return (root @ root.T)[np.ix_(metric, metric)] * same(self.labels[UNIT])

        own = np.diag(self.sites.own * np.exp(take(k))[metric] + self.sites.excess)
        shared = self.design.T @ self.design / 0.3
        for place, label in enumerate(self.labels[FIRST_LEVEL:]):
            first = label * k + metric == np.min(label * k + metric)
            shared = shared + same(label) * (np.exp(take(k))[metric] + (2 + place) * first)
        if terms.periods:
            shared = shared + (1 + np.minimum.outer(time, time)) * np.exp(take(k))[metric]
        shared = shared * same(metric) + (matrix() if terms.units else 0)
        if terms.periods:
            shared += matrix() * np.exp(-np.abs(time[:, None] - time) / np.exp(take(1)))
            after = same(self.labels[UNIT])[3] & same(metric)[3] & (time >= time[3])
            shared += 5 * np.outer(after, after)
        errors = np.diag(self.sites.noise)
        if self.correlation is not None:
            sd, together = np.sqrt(self.sites.noise), same(self.labels[UNIT]) & same(time)
            errors = self.correlation[np.ix_(metric, metric)] * np.outer(sd, sd) * together
        return shared, own, errors

    @property
    def centre(self):
        return (self.prior.mean[self.metric] * self.design.T).sum(axis=1)

    def log_likelihood(self, theta):
        return stats.multivariate_normal.logpdf(
            self.sites.value, self.centre, sum(self.covariances(theta))
        )

    def posterior_of_errors(self):
        errors, total = self.covariances(self.theta)[2], sum(self.covariances(self.theta))
        gain = np.linalg.solve(total, errors).T
        return gain @ (self.sites.value - self.centre), errors - gain @ errors


@pytest.fixture(scope="module", params=[(1, 1, False), (4, 1, False), (1, 3, True), (3, 2, True)])
def model(request):
    return Model(*request.param)


def test_nested_levels_are_found_and_crossed_ones_are_not():
    assert Model(4, 1, False).layout.nested == [2, 0, 3]


def test_log_likelihood_and_gradient(model):
    other = Solver(model.layout, 0 * model.theta, model.sites)
    expected = model.log_likelihood(model.theta) - model.log_likelihood(other.theta)
    assert model.solver.log_likelihood() - other.log_likelihood() == pytest.approx(expected)
    slopes = [
        (model.log_likelihood(model.theta + step) - model.log_likelihood(model.theta - step)) / 2e-5
        for step in 1e-5 * np.eye(model.theta.size)
    ]
    assert_allclose(model.solver.gradient(), slopes, atol=1e-6)


def test_average_information(model):
    inverse = np.linalg.inv(sum(model.covariances(model.theta)))
    alpha = inverse @ (model.sites.value - model.centre)
    changes = np.array(
        [
            (sum(model.covariances(model.theta + h)) - sum(model.covariances(model.theta - h)))
            @ alpha
            / 2e-5
            for h in 1e-5 * np.eye(model.theta.size)
        ]
    )
    assert_allclose(model.solver.information(), changes @ inverse @ changes.T / 2, atol=1e-6)


def test_cavities_leave_each_row_out(model):
    shared, own, errors = model.covariances(model.theta)
    total, cavities = shared + own + errors, model.solver.cavities()
    for row in range(0, len(total), 7):
        others = np.delete(np.arange(len(total)), row)
        cross = np.array([shared[row, others], errors[row, others]])
        gain = np.linalg.solve(total[np.ix_(others, others)], cross.T).T
        mean = [model.centre[row], 0] + gain @ (model.sites.value - model.centre)[others]
        covariance = np.diag([shared[row, row], errors[row, row]]) - gain @ cross.T
        size = len(cavities.mean)
        assert_allclose(cavities.mean[:, row], mean[:size], atol=1e-9)
        assert_allclose(cavities.covariance[..., row], covariance[:size, :size], atol=1e-9)


def test_effects_of_every_level(model):
    inverse = np.linalg.inv(sum(model.covariances(model.theta)))
    for place, level in enumerate(model.layout.levels):
        variance = np.exp(model.theta)[level.parameter] + (2 + place) * (level.key == level.key[0])
        cross = (level.code == np.arange(variance.size)[:, None]) * variance[:, None]
        mean = cross @ inverse @ (model.sites.value - model.centre)
        expected = mean, variance - np.diag(cross @ inverse @ cross.T)
        assert_allclose(model.solver.effects(place), expected, atol=1e-9)


def test_draws_and_sums_have_the_posterior_covariance(model):
    mean, covariance = model.posterior_of_errors()
    assert_allclose(model.solver.error_moments(), [mean, covariance.diagonal()], atol=1e-9)
    weights = np.random.default_rng(1).normal(size=(mean.size, 3))
    assert_allclose(model.solver.times_error_covariance(weights), covariance @ weights, atol=1e-9)
    draws = model.solver.draw_errors(40_000, np.random.default_rng(2))
    assert_allclose(draws.mean(axis=1), mean, atol=0.02)
    assert_allclose(np.cov(draws), covariance, atol=0.02)


def test_the_copula_is_that_of_a_multivariate_normal(model):
    rng, covariance = np.random.default_rng(3), model.posterior_of_errors()[1]
    sd, size = np.sqrt(covariance.diagonal()), len(covariance)
    z, noise = rng.normal(size=size), rng.lognormal(size=size)
    z[::5] = np.nan
    errors = model.covariances(model.theta)[2] / np.sqrt(np.outer(*[model.sites.noise] * 2))
    total = covariance / np.outer(sd, sd) + errors * np.sqrt(np.outer(noise, noise))
    seen = ~np.isnan(z)
    correlation = (total / np.sqrt(np.outer(1 + noise, 1 + noise)))[np.ix_(seen, seen)]
    expected = (
        stats.multivariate_normal.logpdf(z[seen], cov=correlation)
        - stats.norm.logpdf(z[seen]).sum()
    )
    part = Part(0, model.layout, Cubature(model.theta, np.zeros((model.theta.size,) * 2)))
    sites = model.sites.take(np.argsort(model.layout.rows))
    found = Dependence((part,), sites, model.layout.rows).log_copula(z, noise)
    assert found == pytest.approx(expected, abs=1e-3)


def test_the_prior_of_the_variances_has_its_gradient(model):
    prior = model.layout.variances.log_prior
    steps = 1e-6 * np.eye(model.theta.size)
    slopes = [(prior(model.theta + h)[0] - prior(model.theta - h)[0]) / 2e-6 for h in steps]
    assert_allclose(prior(model.theta)[1], slopes, atol=1e-6)
