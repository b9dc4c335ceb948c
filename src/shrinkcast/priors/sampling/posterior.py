"""The posterior density of the hyperparameters, for a batch of groups."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from shrinkcast.model.nodes import Hyperparameters
from shrinkcast.numerics.arrays import VALUES_A_CALL, Floats, Ints
from shrinkcast.numerics.memo import cached
from shrinkcast.numerics.threads import in_threads
from shrinkcast.priors.sampling.hyperprior import Hyperprior
from shrinkcast.priors.sampling.table import Expansion, Table, coefficients_among

LARGEST_LOG = {np.dtype(np.float32): 25, np.dtype(np.float64): 170}
"""Beyond this a logarithmic coordinate could overflow, and has no posterior mass to speak of."""
COMPLEX_STEP = 1e-30
KINDS = 3


class Remainder(NamedTuple):
    """What the cells miss of the log likelihood's dependence on β: a quadratic for each group."""

    centre: Floats
    gradient: Floats
    curvature: Floats

    def at(self, groups: Ints, beta: Floats) -> tuple[Floats, Floats]:
        """The value, (groups, k), and the gradient, for β of (groups, q, k)."""
        step, gradient = beta - self.centre[groups, :, None], self.gradient[groups, :, None]
        change = self.curvature[groups] @ step
        return (step * (gradient - change / 2)).sum(axis=1), gradient - change


@dataclass(frozen=True)
class HyperparameterPosterior:
    """Groups with equally many live columns, and short tables of like length."""

    groups: Ints
    table: Table
    hyperprior: Hyperprior
    precision: type
    """That of the rows' terms. Their sums are always in double precision."""
    remainder: Remainder | None = None

    @property
    def rank(self) -> int:
        return self.table.rows.design.shape[1]

    @cached
    def rounded(self) -> Table:
        return self.table._replace(
            rows=self.table.rows.map(lambda array: array.astype(self.precision))
        )

    def hyperparameters(self, problems: Ints, points: Floats) -> Hyperparameters:
        return self.hyperprior.hyperparameters(problems, self._bounded(points))[0]

    def _bounded(self, points: Floats) -> Floats:
        limit = np.full((points.shape[1], 1), np.inf, points.dtype)
        limit[self.hyperprior.logarithmic] = LARGEST_LOG[points.dtype]
        return np.minimum(np.maximum(points, -limit), limit)

    def log_density(self, problems: Ints, points: Floats) -> Floats:
        """(problems, k), at (problems, coordinates, k) points."""
        bounded = self._bounded(points)
        values, log_prior = self.hyperprior.hyperparameters(problems, bounded)
        total = self.rounded.take(problems).log_likelihood(values) + log_prior
        if self.remainder is not None:
            total += self.remainder.at(problems, values.coefficients)[0]
        return np.where((bounded == points).all(axis=1), total, -np.inf)

    def scores(self, problems: Ints, values: Hyperparameters) -> Floats:
        """Some derivatives of the log density, ending with those in β. Each has mean zero."""
        rounded = values.map(lambda a: a.astype(self.precision))
        total = self.rounded.take(problems).scores(rounded)
        total += self.hyperprior.scores(problems, values)
        if self.remainder is not None:
            total[:, -self.rank :] += self.remainder.at(problems, values.coefficients)[1]
        return total

    def derivatives(self, problems: Ints, point: Floats) -> tuple[Floats, Floats, Floats]:
        """The log density, its gradient and a curvature, by the chain rule."""
        step = ceil(VALUES_A_CALL / (KINDS * self.table.multiplicity.shape[1] + 1))
        if problems.size <= step:
            return self._derivatives(problems, point)
        runs = (slice(begin, begin + step) for begin in range(0, problems.size, step))
        parts = in_threads(lambda run: self._derivatives(problems[run], point[run]), runs)
        height, gradient, curvature = map(np.concatenate, zip(*parts, strict=True))
        return height, gradient, curvature

    def _derivatives(self, problems: Ints, point: Floats) -> tuple[Floats, Floats, Floats]:
        n = point.shape[1]
        nudged = point[:, :, None] + 1j * COMPLEX_STEP * np.eye(n)
        values, log_prior = self.hyperprior.hyperparameters(problems, nudged)
        joined = np.concatenate([array for array in values if array is not None], axis=1)
        jacobian = joined.imag / COMPLEX_STEP
        values = values.map(lambda array: array[..., :1].real.astype(self.precision))
        expansion = Expansion(self.rounded.take(problems), values)
        height, gradient, curvature = expansion.derivatives(jacobian)
        if self.remainder is not None:
            more, slopes = self.remainder.at(problems, values.coefficients)
            beta = jacobian[:, coefficients_among(values)]
            height += more[:, 0]
            gradient += (slopes.mT @ beta)[:, 0]
            curvature += beta.mT @ self.remainder.curvature[problems] @ beta
        curvature += self.hyperprior.curvature_at(problems, point)
        curvature.reshape(len(point), -1)[:, :: n + 1] *= 1 + 1e-12
        return height + log_prior[:, 0].real, gradient + log_prior.imag / COMPLEX_STEP, curvature
