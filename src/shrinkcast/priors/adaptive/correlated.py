"""The default prior when the errors are correlated: the capped guard around a normal bulk."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from shrinkcast.model.claims import Claim
from shrinkcast.model.design import Design
from shrinkcast.model.nodes import Nodes
from shrinkcast.model.targets import Toward
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.importance import integrate
from shrinkcast.numerics.modes import find_modes
from shrinkcast.numerics.quadrature import Rule
from shrinkcast.numerics.scales import log_half_cauchy
from shrinkcast.numerics.weights import subsample_sides
from shrinkcast.priors.adaptive.guarded import (
    SPIKE,
    SPIKE_EDGE,
    excess_variance,
    guarded_claim,
    weak_prior_on_guard,
)
from shrinkcast.priors.gaussian.marginal import GaussianMarginal
from shrinkcast.priors.gaussian.prior import GaussianPrior

WORK, FEWEST_NODES, MOST_NODES = 20_000, 10, 600
"""Rows × nodes. A node's cost grows as the cube of the rows, and its effect on a row falls."""
LARGEST_LOG = 150
STEP = 1e-4


@dataclass(frozen=True)
class AdaptiveNormal(GaussianPrior):
    """μᵢ ~ N(zᵢ′β, s dᵢ + τ² cᵢ + a hᵢ), with d, c and h from the diagonal of the covariance.

    The three variances are sampled in their logs, from two modes: a = 0, and a > 0.
    """

    toward: Toward = None

    guard_kind = "estimates"
    name = "Adaptive"

    def claim(self, design: Design, shrunk: Bools) -> Claim:
        claim = guarded_claim(design)
        return claim._replace(reason=f"{claim.reason} The errors are first decorrelated.")

    def finite_moments(self, design: Design) -> Ints:
        return np.full(design.count.size, 2)

    def for_unseen_rows(self, nodes: Nodes, design: Design) -> Floats:
        return weak_prior_on_guard(nodes, design)

    def for_new_measurements(self, nodes: Nodes, fewer: Nodes, design: Design) -> Nodes:
        return nodes.reweighted(weak_prior_on_guard(nodes, design))

    def for_fitted_rows(self, likelihood: object, nodes: Nodes, design: Design) -> Nodes:
        return nodes

    def rule(self, marginal: GaussianMarginal, design: Design) -> Rule:
        at = partial(_evaluate, marginal, design.guard.noise_range[1])
        start = np.log(marginal.rough_variance()[0][0])
        starts = np.array([[[start, min(start, 0), excess] for excess in (SPIKE, -1)]])
        modes = find_modes(partial(_derivatives, marginal, at), starts, 0.2)
        count = int(np.clip(WORK / design.count[0], FEWEST_NODES, MOST_NODES))
        ((problem, points, weight, log_integral),) = integrate(
            lambda problems, points: at(problems, points)[0], modes, count
        )
        present = points[:, 2] > SPIKE_EDGE
        (chosen,), (kept,) = subsample_sides(weight, present, np.array([count]), 1 + count // 16)
        chosen, kept = chosen[kept > 0], kept[kept > 0]
        nodes = at(problem, points[..., chosen])[1][0]
        return Rule(np.zeros(kept.size, np.intp), kept, nodes, log_integral)


def _evaluate(
    marginal: GaussianMarginal, largest_noise: Floats, problems: Ints, points: Floats
) -> tuple[Floats, Floats]:
    """The log posterior density at (problems, 3, k) points, and the nodes there."""
    bounded = points.clip(-LARGEST_LOG, LARGEST_LOG)
    guard, bulk = np.exp(bounded[:, 0]), np.exp(bounded[:, 1])
    excess, log_excess = excess_variance(bounded[:, 2], largest_noise)
    log_marginal, nodes = marginal(problems, guard, bulk, excess)
    density = log_marginal + bounded[:, 0] + log_half_cauchy(bulk) + log_excess
    return np.where((bounded == points).all(axis=1), density, -np.inf), nodes


def _derivatives(
    marginal: GaussianMarginal, at: partial, problems: Ints, point: Floats
) -> tuple[Floats, Floats, Floats]:
    """The gradient is by differences, and the curvature is that of independent errors."""
    density, _ = at(problems, point[:, :, None] + STEP * np.eye(3, 4, 1))
    present = point[:, 2:] > SPIKE_EDGE
    variances = np.exp(point) * (np.arange(3) < 2 + present)
    parts = variances[:, :, None] * marginal.variances[0, 1:]
    parts /= marginal.variances[0, 0] + parts.sum(axis=1, keepdims=True)
    prior = np.where(present, [0.5, 0.15, 0.15], [0.5, 0.15, 1])
    curvature = parts @ parts.mT / 2 + prior[:, :, None] * np.eye(3)
    return density[:, 0], (density[:, 1:] - density[:, :1]) / STEP, curvature
