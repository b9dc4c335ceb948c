"""Estimates with correlated errors (George and Xu, 2008).

Everything carries over with matrices in place of variances: D = V (V + U)⁻¹ V, c = I − D/λmax(D).
The prior is integrated in a basis that makes its own variances diagonal, and the noise too where
one basis can do both.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from shrinkcast.distributions.independent import Independent
from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.ratios import logs_of
from shrinkcast.errors import InputError
from shrinkcast.likelihoods.correlated.conditionals import DenseConditionals, DiagonalConditionals
from shrinkcast.likelihoods.correlated.covariances import Basis, Covariances, pooled_errors
from shrinkcast.likelihoods.correlated.outliers import outlier_loadings
from shrinkcast.likelihoods.correlated.posterior import Correlated, TrueValues
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.claims import Claim, approximate
from shrinkcast.model.design import Design
from shrinkcast.model.guard import EXCESS, capped_shape
from shrinkcast.model.likelihood import Pooled, PriorFacts
from shrinkcast.model.nodes import FLAT_VARIANCE, Hyperparameters, Nodes, over_scales
from shrinkcast.model.prior import Prior
from shrinkcast.model.rows import Estimates, Rows
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.memo import cached

MOST_DENSE = 300
MOST_DENSE_INTEGRATED = 60
WITH_OUTLIERS = (
    "Some estimates are clear outliers, and were given a wider prior. That approximates the "
    "posterior of a guarded prior with heavy tails, which is no worse than the raw numbers."
)

PriorCovariance = Literal["spherical", "exchangeable", "diagonal"]
"""A multiple of D; a combination of D and the identity; or the capped guard's diagonal."""


@dataclass(frozen=True, kw_only=True)
class NumberedEstimates(Estimates):
    """Rows that know their place in the covariance, so that `predict` can find a known unit's."""

    place: Ints

    @classmethod
    def of(cls, rows: Estimates) -> NumberedEstimates:
        columns = {field.name: getattr(rows, field.name) for field in fields(rows)}
        return cls(**columns, place=np.arange(rows.se.size))


@dataclass(frozen=True, eq=False, kw_only=True)
class CorrelatedLikelihood(NormalLikelihood):
    """x ~ N(μ, λ V). New rows given to `predict` have errors that are independent of these."""

    covariances: Covariances
    prior_covariance: PriorCovariance
    table: Estimates
    outlying: Floats
    """What each row adds to its h under the default prior, which is 0 unless it is an outlier."""

    @classmethod
    def of(cls, rows: Estimates, covariances: Covariances, prior: Prior) -> CorrelatedLikelihood:
        kind: PriorCovariance = "spherical" if prior.is_spherical() else "exchangeable"
        kind = "diagonal" if prior.guard_kind == "estimates" else kind
        outlying = np.zeros(rows.se.size)
        if kind == "diagonal":
            outlying = outlier_loadings(rows.estimate, covariances.now, rows.covariates)
        return cls(covariances=covariances, prior_covariance=kind, table=rows, outlying=outlying)

    def claim(self, prior: PriorFacts) -> Claim:
        if self.outlying.any():
            prior = prior._replace(claim=approximate(WITH_OUTLIERS, prior.claim))
        return super().claim(prior)

    @cached
    def _scale(self) -> float:
        return float(np.median(np.sqrt(self.covariances.now.diagonal())))

    @cached
    def _prior_basis(self) -> tuple[Basis, float]:
        """A basis that makes the prior diagonal, and the largest eigenvalue of D."""
        from scipy.linalg import eigh

        errors = self.covariances
        if self.prior_covariance == "diagonal":
            identity, noise = np.eye(len(errors.now)), errors.now.diagonal() / self._scale**2
            shape = capped_shape(noise)
            shape[EXCESS] += self.outlying / self._scale**2
            return Basis(identity, identity, shape), 1.0
        if self.prior_covariance == "exchangeable" and not errors.commute():
            self._check_dense(len(errors.now))
        gap = errors.gap / self._scale**2
        if self.prior_covariance == "exchangeable":
            return Basis.of_eigenvectors(gap)
        largest = eigh(gap, eigvals_only=True, subset_by_index=[len(gap) - 1] * 2)[0]
        return Basis.of_metric(gap * errors.ratios[-1], 1 / (largest * errors.ratios[-1])), largest

    @cached
    def _basis_and_noise(self) -> tuple[Basis, Floats]:
        return self._prior_basis[0].for_noise(self.covariances.now / self._scale**2)

    def adjusted(self, design: Design) -> Design:
        (basis, largest), errors = self._prior_basis, self.covariances
        if self.prior_covariance == "diagonal":
            along_reduction = Covariances(np.diag(basis.shape[0]), errors.gap).multiple is not None
            return replace(design, guard=replace(design.guard, along_reduction=along_reduction))
        d = min(np.exp(-np.log(errors.ratios).mean()) / largest, 1)
        guard = replace(
            design.guard,
            largest_reduction=np.array([largest]),
            ratio_range=errors.ratios[[0, -1], None],
            typical=np.array([[d], [1 - d]]),
        )
        return replace(design, guard=guard)

    def decorrelated(self, rows: StandardisedRows) -> StandardisedRows:
        return rows.once(self.covariances, lambda: self._in_basis(rows, *self._basis_and_noise))

    def _in_basis(self, rows: StandardisedRows, basis: Basis, noise: Floats) -> StandardisedRows:
        """`noise` is the errors' covariance in that basis, or a vector if that is diagonal."""
        x, design = basis.backward @ rows.x, rows.design @ basis.backward.T
        rows = replace(rows, x=x, design=design, shape=basis.shape)
        if noise.ndim == 1:
            return replace(rows, noise=noise)
        self._check_dense(len(noise))
        # What is left of each error given the others is the best guide to the integration.
        own = 1 / np.linalg.inv(noise + 1e-12 * np.eye(len(noise)) * (1 + noise.max())).diagonal()
        return replace(rows, noise=own, covariance=noise)

    def _check_dense(self, size: int) -> None:
        """Quadrature needs thousands of nodes, each with a solve. The default prior needs few."""
        limit = MOST_DENSE if self.unknown_scale is None else MOST_DENSE_INTEGRATED
        if size > limit and self.prior_covariance != "diagonal":
            raise InputError(
                f"this prior takes at most {limit} units{' with pooled_df' * (limit < MOST_DENSE)} "
                "when the next measurements' covariance is not a multiple of cov, or some of them "
                f"are blank; got {size:,}. Use the default prior or Harmonic(), which have no such "
                "limit."
            )

    def correlated_posterior(
        self,
        rows: StandardisedRows,
        nodes: Nodes | None,
        evidence: Callable[[Pooled], float],
        moments: int,
    ) -> Correlated:
        if nodes is None:
            truth = self._raw(rows)
        else:
            rotated = self.decorrelated(rows)
            kind = DiagonalConditionals if rotated.covariance is None else DenseConditionals
            forward = self._basis_and_noise[0].forward
            truth = TrueValues(kind(nodes, rotated), forward, rows.location, self._scale)
        log_density = partial(self._log_density, rows, nodes is not None, evidence)
        return Correlated(truth, log_density, self.covariances.following, moments)

    def _raw(self, rows: StandardisedRows) -> TrueValues:
        """N(x, V), or Student's t, as the posterior under a prior too wide to move anything."""
        ones, one = np.ones(rows.x.size), np.ones((1, 1))
        white = replace(rows, x=0 * ones, noise=ones, shape=ones[None], design=rows.design[:0])
        values = Hyperparameters(FLAT_VARIANCE * one, one[:0], noise_factor=one)
        nodes = Nodes.of(rows.groups.take(np.zeros(1, np.intp)), one[0], values, intercept=False)
        if self.unknown_scale is not None:
            nodes = over_scales(nodes, self.unknown_scale.df[0])
        root = np.linalg.cholesky(self.covariances.now) / self._scale
        estimate = rows.location + rows.scale * rows.x
        return TrueValues(DiagonalConditionals(nodes, white), root, estimate, self._scale)

    def _log_density(
        self,
        rows: StandardisedRows,
        shrunk: bool,
        evidence: Callable[[Pooled], float],
        y: Floats,
        following: Floats,
    ) -> float:
        """Lemma 2 with matrices: p(y | x) = N(y; x, V + U) m(w; V_w)/m(x; V)."""
        from scipy.linalg import solve_triangular

        seen, now = ~np.isnan(y), self.covariances.now
        if not seen.any():
            return 0.0
        change = (y - rows.location - rows.scale * rows.x)[seen]
        root = np.linalg.cholesky((now + following)[np.ix_(seen, seen)])
        rss = np.sum(solve_triangular(root, change, lower=True) ** 2, keepdims=True)
        log_height = -np.log(np.sqrt(2 * np.pi) * root.diagonal()).sum()
        if shrunk:
            moved, covariance = pooled_errors(now, following, seen, change)
            basis, noise = self._prior_basis[0].for_noise(covariance / self._scale**2)
            rows = self._in_basis(replace(rows, x=rows.x + moved / self._scale), basis, noise)
        return evidence(self.after(rows, log_height, np.array([seen.sum()]), rss))

    def dependent_rows(self) -> Estimates:
        return self.table

    def known_units(self, posterior: Joint, rows: Rows, earlier: Any, chosen: Bools) -> Joint:
        posterior = logs_of(posterior)
        assert isinstance(posterior, Correlated)
        marginals = posterior.marginals(earlier.place[chosen])
        updated = marginals.updated(rows.estimate[chosen], rows.se[chosen])
        return Independent(rows.groups.take(chosen), updated)

    def error_saved(self, rows: Estimates, posterior: Joint) -> Floats:
        """Stein's estimate for the loss (δ − μ)′V⁻¹(δ − μ), using ∂δ/∂x = Cov(μ | x) V⁻¹."""
        posterior = logs_of(posterior)
        assert isinstance(posterior, Correlated)
        truth, precision = posterior.truth, np.linalg.inv(self.covariances.now)
        moved = posterior.moments[0] - rows.estimate
        covariance = truth.covariance(np.arange(truth.given.weight.size)) * self._scale**2
        saved = 2 * (moved.size - np.vdot(precision, covariance)) - moved @ precision @ moved
        return np.array([saved, moved.size])
