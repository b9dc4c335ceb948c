"""The posterior density of the prior's parameters, for a batch of groups."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.priors.adaptive.family import (
    COEFFICIENTS,
    LOGARITHMIC,
    PRIOR_CURVATURE,
    Chart,
    prior_scores,
)
from shrinkcast.priors.adaptive.frame import Frame
from shrinkcast.priors.adaptive.likelihood import (
    COUNT,
    DESIGN,
    NOISE,
    SHAPE,
    Expansion,
    X,
    log_likelihood,
    scores,
)
from shrinkcast.priors.adaptive.starts import guess

LARGEST_LOG = {np.dtype(np.float32): 25, np.dtype(np.float64): 170}
"""Beyond this a logarithmic coordinate could overflow, and has no posterior mass to speak of."""
COMPLEX_STEP = 1e-30


class Remainder(NamedTuple):
    """What the cells miss of the log likelihood's dependence on β: a quadratic a group."""

    centre: Floats
    gradient: Floats
    curvature: Floats

    def at(self, problems: Ints, beta: Floats) -> tuple[Floats, Floats]:
        """The value, (problems, k), and the gradient, for β of (problems, q, k)."""
        step, gradient = beta - self.centre[problems, :, None], self.gradient[problems, :, None]
        bend = self.curvature[problems] @ step
        return (step * (gradient - bend / 2)).sum(axis=1), gradient - bend


@dataclass(frozen=True)
class Target:
    """Groups with equally many live columns, and tables of like length."""

    groups: Ints
    table: Floats
    chart: Chart
    symmetric: Bools
    """Whether negating x leaves a group's table as it was."""
    precision: type
    """Of the sampled points. The climb is always in double precision."""
    starts: Floats
    remainder: Remainder | None = None

    @classmethod
    def of(cls, groups: Ints, table: Floats, frame: Frame, single: bool) -> Target:
        weight = table[:, COUNT] / (1 + table[:, NOISE])
        weight /= weight.sum(axis=1, keepdims=True)
        d, c = np.vecdot(table[:, SHAPE], weight[:, None]).T
        # Odd in x and irregular in all else, this vanishes only for a symmetric table.
        others = table[:, SHAPE.start] + table[:, DESIGN].sum(axis=1)
        odd = np.vecdot(weight, np.sin(np.arcsinh(table[:, X]) * (3 + np.sin(others))))
        sign = np.where(odd < 0, -1.0, 1.0)
        guesses, apart = guess(table, sign, frame.spread[groups], frame.intercept)
        chart = Chart(d, np.maximum(c, 1e-3), 1 + apart / 2, sign)
        starts = chart.point(guesses, table[:, DESIGN].shape[1])
        precision = np.float32 if single else np.float64
        return cls(groups, table, chart, np.abs(odd) < 1e-12, precision, starts)

    @property
    def rank(self) -> int:
        return self.table.shape[1] - DESIGN.start

    def parameters(self, problems: Ints, points: Floats) -> Floats:
        """(problems, parameters, k), from (problems, coordinates, k)."""
        return self.chart.take(problems).parameters(self._bounded(points))[0]

    def _bounded(self, points: Floats) -> Floats:
        limit = np.full((points.shape[1], 1), np.inf, points.dtype)
        limit[self.rank + LOGARITHMIC] = LARGEST_LOG[points.dtype]
        return np.minimum(np.maximum(points, -limit), limit)

    def log_density(self, problems: Ints, points: Floats) -> Floats:
        """(problems, k), but for the factors of √(2π) in the likelihood."""
        bounded = self._bounded(points)
        values, log_prior = self.chart.take(problems).parameters(bounded)
        total = log_likelihood(self.table[problems], values) + log_prior
        if self.remainder is not None:
            total += self.remainder.at(problems, values[:, COEFFICIENTS])[0]
        return np.where((bounded == points).all(axis=1), total, -np.inf)

    def scores(self, problems: Ints, values: Floats) -> Floats:
        """Derivatives of the log density at these parameters. Each has posterior mean zero."""
        total = scores(self.table[problems], values.astype(self.precision))
        total[:, :3] += prior_scores(values)
        if self.remainder is not None:
            total[:, 3:] += self.remainder.at(problems, values[:, COEFFICIENTS])[1]
        return total

    def slope(self, problems: Ints, point: Floats) -> tuple[Floats, Floats, Floats]:
        """The log density, its gradient and a curvature, by the chain rule."""
        nudged = point[:, :, None] + 1j * COMPLEX_STEP * np.eye(point.shape[1])
        values, log_prior = self.chart.take(problems).parameters(nudged)
        jacobian, values = values.imag / COMPLEX_STEP, values[:, :, 0].real
        height, gradient, curvature = Expansion(self.table[problems], values).slope()
        if self.remainder is not None:
            more, tilt = self.remainder.at(problems, values[:, COEFFICIENTS, None])
            height += more[:, 0]
            gradient[:, COEFFICIENTS] += tilt[:, :, 0]
            curvature[:, COEFFICIENTS, COEFFICIENTS] += self.remainder.curvature[problems]
        prior_curvature = np.diag((0.1,) * self.rank + PRIOR_CURVATURE)
        curvature = jacobian.mT @ curvature @ jacobian + prior_curvature
        return (
            height + log_prior[:, 0].real,
            (gradient[:, None] @ jacobian)[:, 0] + log_prior.imag / COMPLEX_STEP,
            curvature * (1 + 1e-12 * np.eye(point.shape[1])),
        )
