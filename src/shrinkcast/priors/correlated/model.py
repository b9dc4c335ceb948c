"""A prior fitted to estimates with correlated errors (George and Xu, 2008).

Everything carries over with matrices in place of variances: D = V (V + U)⁻¹ V, c = I − D/λmax(D).
In the right basis the units are independent again, and the usual machinery applies to them.
"""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkcast.distributions.base import Distribution
from shrinkcast.distributions.conditionals import DenseConditionals, DiagonalConditionals
from shrinkcast.distributions.correlated import Correlated, Truth
from shrinkcast.distributions.nodes import Nodes, Units
from shrinkcast.distributions.normal import NormalBased
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Bools, Floats, Ints, triangle
from shrinkcast.numerics.chunks import Chunks, InMemory
from shrinkcast.numerics.scales import log_moment
from shrinkcast.priors.base import NAIVE, Estimates, NormalModel, Prior
from shrinkcast.priors.correlated.covariances import Basis, Covariances, pool
from shrinkcast.priors.gaussian.likelihood import GaussianPrior, Likelihood
from shrinkcast.priors.hierarchy import NodeModel, NodePrior
from shrinkcast.priors.mixture.joined import FLAT_VARIANCE
from shrinkcast.priors.mixture.members import Members
from shrinkcast.priors.mixture.prior import priors_in
from shrinkcast.priors.scaling import Scaling
from shrinkcast.priors.spherical.base import SphericalPrior
from shrinkcast.priors.unknown_variance.model import PooledModel, finite_moments
from shrinkcast.priors.unknown_variance.scale import UnknownScale, over_scales

MOST_DENSE = 300
MOST_DENSE_INTEGRATED = 60


class CorrelatedModel(NormalModel):
    """`known` is the model as if the variances were known, and `answering` serves new rows."""

    plain_errors = False

    def __init__(
        self, prior: Prior, rows: Estimates, errors: Covariances, df: float | None = None
    ) -> None:
        self.spherical = _all_spherical(prior)
        self.estimate, self.errors, self.df = rows.estimate, errors, df
        self.scale = float(np.median(rows.se))
        known = _keeping_every_row(prior).learn(InMemory(rows))
        assert isinstance(known, NormalModel)
        self.known = known
        self.turned: _Turned | None = None
        if isinstance(known, NodeModel) and known.shrunk.all():
            self._fit(known, known.fitted_units(rows))
        fitted = None if self.turned is None else InMemory(self.turned.units)
        self.answering = self.known if df is None else PooledModel(self.known, df, fitted)
        self.name, self.notes, self.claim = known.name, known.notes, self.answering.claim

    def _fit(self, independent: NodeModel, units: Units) -> None:
        """Refit a model that took the errors as independent."""
        if not self.spherical and not self.errors.commute():
            _check_dense(units.x.size, self.df)
        ratios, gap = self.errors.ratios, self.errors.gap / self.scale**2
        if self.spherical:
            from scipy.linalg import eigh

            largest = eigh(gap, eigvals_only=True, subset_by_index=[len(gap) - 1] * 2)[0]
            self.basis = Basis.of_metric(gap * ratios[-1], 1 / (largest * ratios[-1]))
        else:
            self.basis, largest = Basis.of_eigenvectors(gap)
        self.units, self.independent = units, copy(independent)
        self.independent.scaling = independent.scaling.changed(
            largest_gap=np.array([largest]),
            ratio_range=ratios[[0, -1], None],
            typical_d=np.minimum([np.exp(-np.log(ratios).mean()) / largest], 1),
        )
        self.turned = self._turn(units.x, self.errors.now)
        self.known = known = self.turned.model
        known.claim = known.prior.claim(known.scaling, known.shrunk)
        if isinstance(known.scaling, Members):
            known.scaling.calibrate(InMemory(self.turned.units))
            self.independent.scaling.log_weights = known.scaling.log_weights  # type: ignore[attr-defined]
        known.integrate(InMemory(self.turned.units))

    def _turn(self, x: Floats, covariance: Floats) -> _Turned:
        basis, noise = self.basis.for_noise(covariance / self.scale**2)
        model = copy(self.independent)
        dense = noise if noise.ndim == 2 else None
        if dense is not None:
            _check_dense(len(dense), self.df)
            model.scaling = model.scaling.changed(recasts=(partial(_DenseLikelihood.of, dense),))
        units = replace(
            self.units,
            x=basis.backward @ x,
            noise=noise if dense is None else dense.diagonal().copy(),
            shape=np.array([basis.d, np.maximum(1 - basis.d, 0)]),
            design=self.units.design @ basis.backward.T,
        )
        return _Turned(model, basis, units, dense)

    def posterior(self, rows: Estimates, new: bool) -> NormalBased:
        # A prior with no posterior in these dimensions says so itself.
        refused = self.turned is None and self.known.claim != NAIVE
        if new or refused:
            return self.answering.posterior(rows, new)
        if self.turned is None:
            moments = 2 if self.df is None else min(int(np.ceil(self.df)) - 1, 2)
            return Correlated(self._raw(rows), self._log_density, finite_moments=moments)
        nodes, units, dense = self._fitted.nodes, self.turned.units, self.turned.dense
        given = (
            DiagonalConditionals(nodes, units)
            if dense is None
            else DenseConditionals(nodes, units, dense)
        )
        truth = Truth(given, self.turned.basis.forward, self.units.location, self.scale)
        moments = 2 if self.df is None else int(finite_moments(self._fitted, self.df)[0])
        return Correlated(truth, self._log_density, finite_moments=moments)

    @property
    def _fitted(self) -> NodeModel:
        model = self.answering.fitted if isinstance(self.answering, PooledModel) else self.known
        assert isinstance(model, NodeModel)
        return model

    def _raw(self, rows: Estimates) -> Truth:
        """N(x, V), or Student's t, as the posterior under a prior too wide to move anything."""
        ones, one = np.ones(rows.se.size), np.ones(1)
        shape, design = np.array([ones, 0 * ones]), np.empty((0, ones.size))
        units = Units(rows.groups, 0 * ones, ones, shape, design, rows.estimate, ones)
        spread = np.full((1, 2), FLAT_VARIANCE)
        nodes = Nodes(rows.groups.take(np.zeros(1, np.intp)), one, spread, design.T[:1], noise=one)
        nodes = nodes if self.df is None else over_scales(nodes, self.df)
        root = np.linalg.cholesky(self.errors.now) / self.scale
        return Truth(DiagonalConditionals(nodes, units), root, rows.estimate, self.scale)

    def predictive(self, rows: Estimates, posterior: Distribution) -> Distribution:
        if isinstance(posterior, Correlated):
            return posterior.measured_with(self.errors.following)
        return self.answering.predictive(rows, posterior)

    def _log_density(self, y: Floats, following: Floats) -> float:
        """Lemma 2 with matrices: p(y | x) = N(y; x, V + U) m(w; V_w)/m(x; V)."""
        from scipy.linalg import solve_triangular

        seen, now = ~np.isnan(y), self.errors.now
        if not seen.any():
            return 0.0
        change, count = (y - self.estimate)[seen], np.array([seen.sum()])
        root = np.linalg.cholesky((now + following)[np.ix_(seen, seen)])
        misfit = np.sum(solve_triangular(root, change, lower=True) ** 2, keepdims=True)
        total = -np.log(np.sqrt(2 * np.pi) * root.diagonal()).sum()
        if self.turned is None:
            kernel = -misfit / 2 if self.df is None else log_moment(self.df, self.df, count, misfit)
            return float(total + kernel[0])
        moved, covariance = pool(now, following, seen, change)
        pooled = self._turn(self.units.x + moved / self.scale, covariance)
        model, units = pooled.model, InMemory(pooled.units)
        if self.df is None:
            after = model.prior.integrate(units, model.scaling)[1] - misfit / 2
        else:
            after = UnknownScale.of(self.df, 1).log_evidence(model, units, count, misfit)
        return float(total + after[0] - self._fitted.log_marginal[0])

    def error_saved(self, rows: Estimates, posterior: Distribution) -> Floats:
        """Stein's estimate for the loss (δ − μ)′(V + U)⁻¹(δ − μ), using ∂δ/∂x = Cov(μ | x) V⁻¹."""
        assert isinstance(posterior, Correlated)
        truth, now = posterior.truth, self.errors.now
        metric = np.linalg.inv(now + self.errors.following)
        moved, raw = posterior.mean() - rows.estimate, np.vdot(metric, now)
        if self.known.claim == NAIVE:
            return np.array([0, raw])
        kept = np.vdot(metric, truth.covariance(np.arange(truth.given.weight.size))) * self.scale**2
        return np.array([2 * (raw - kept) - moved @ metric @ moved, raw])

    def typical_se(self, rows: Estimates) -> Floats:
        return self.known.typical_se(rows)

    def covers(self, rows: Estimates) -> Bools:
        return rows.measured

    @property
    def target_weights(self) -> Floats:
        return self.answering.target_weights


@dataclass(frozen=True)
class _Turned:
    """Estimates in a basis, and a model that is ready to integrate them."""

    model: NodeModel
    basis: Basis
    units: Units
    dense: Floats | None
    """The noise, if no basis makes both it and the prior diagonal."""


def _all_spherical(prior: Prior) -> bool:
    """Whether the prior needs only the metric D. One that cannot take `cov` at all is refused."""
    shrinking = [each for each in priors_in(prior) if isinstance(each, NodePrior)]
    for each in shrinking:
        if not isinstance(each, GaussianPrior):
            raise InputError(
                f"{type(each).__name__} needs independent errors; with cov, use Exchangeable() "
                "(the default) or one of the paper's priors"
            )
    return all(isinstance(each, SphericalPrior) for each in shrinking)


def _keeping_every_row(prior: Prior) -> Prior:
    """A noisy row tells of the others' errors, so none can be set aside."""
    twin = copy(prior)
    object.__setattr__(twin, "noise_limit", np.inf)
    return twin


def _check_dense(size: int, df: float | None) -> None:
    limit = MOST_DENSE if df is None else MOST_DENSE_INTEGRATED
    if size > limit:
        raise InputError(
            f"this prior takes at most {limit} units{' with pooled_df' * (df is not None)} when "
            f"the next measurements' covariance is not a multiple of cov, or some of them are "
            f"blank; got {size:,}. Use prior=Harmonic(), which has no such limit."
        )


@dataclass(frozen=True)
class _DenseLikelihood(Likelihood):
    """The exact sums for a full noise matrix. Its diagonal still guides the integration."""

    noise: Floats
    units: Units

    @classmethod
    def of(
        cls, noise: Floats, rough: Likelihood, _: NodePrior, table: Chunks[Units], __: Scaling
    ) -> Likelihood:
        units = table.reduce(lambda units: units)
        return cls(rough.groups, rough.variances, rough.terms, rough.dead, noise, units)

    def _weighted_sums(self, which: Ints, spread: Floats) -> tuple[Floats, Floats]:
        from scipy.linalg import cholesky, solve_triangular

        columns = np.vstack([self.units.design, self.units.x]).T
        first, second, _ = triangle(columns.shape[1])
        log_det, sums = np.empty(spread.shape[:2]), np.empty((*spread.shape[:2], first.size))
        for node, variance in enumerate(spread[0, :, 1:] @ self.units.shape):
            total = self.noise + np.diag(variance)
            root = cholesky(total.T, lower=True, overwrite_a=True, check_finite=False)
            white = solve_triangular(root, columns, lower=True, check_finite=False)
            log_det[0, node] = 2 * np.log(root.diagonal()).sum()
            sums[0, node] = (white.T @ white)[first, second]
        return log_det, sums
