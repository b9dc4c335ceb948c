"""Draws from the posterior of what a fit learned about the population, one group at a time.

The draws are stratified and seeded, so every call gives the same ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from shrinkcast.model.fitted import FittedPrior
from shrinkcast.model.guard import EXCESS
from shrinkcast.model.nodes import Nodes, square_roots
from shrinkcast.model.structure.effects import Effects, Part
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.weights import resample

DRAWS = 2000


class Shared(NamedTuple):
    """The variances of one metric's effects."""

    metric: int
    of_levels: dict[int, Floats]
    of_units: Floats
    """(0 to 2, metrics, draws): its covariances with each metric, lasting and then drifting."""
    of_steps: Floats | None
    """Of one step of the level that all the units share."""
    time_constant: Floats


class Population(NamedTuple):
    """One group's draws, on the standardised scale. Each array ends in an axis of draws."""

    coefficients: Floats
    share: Floats
    """(kinds, draws), as are the next two, for an average row."""
    shift: Floats
    variance: Floats
    distinct: float
    """How many different nodes were drawn. Draws from only a few need smoothing."""
    shared: Shared | None = None

    @property
    def mean_shift(self) -> Floats:
        return (self.share * self.shift).sum(axis=0)

    @property
    def own_variance(self) -> Floats:
        return (self.share * (self.variance + (self.shift - self.mean_shift) ** 2)).sum(axis=0)


def normal_scores(count: int, generator: np.random.Generator) -> Floats:
    """(count, draws): evenly spaced normal quantiles in random orders, each beside its negative."""
    half = ndtri(np.arange(0.5, DRAWS // 2) / DRAWS) * generator.choice(
        [-1, 1], (count, DRAWS // 2)
    )
    half = generator.permuted(half, axis=1)
    return np.stack([half, -half], axis=2).reshape(count, DRAWS)


def populations(model: FittedPrior, seed: int = 0) -> Iterator[Population | None]:
    """Each group's draws in turn, or None if it was not fitted.

    The nodes are weighted as for an unseen unit, since the guard's flat prior inflates the spread.
    """
    nodes, effects, generator = model.nodes, model.effects, np.random.default_rng(seed)
    if nodes is None:
        yield from [None] * model.shrunk.size
        return
    if (factor := model.prior.for_unseen_rows(nodes, model.design)) is not None:
        nodes = nodes.reweighted(factor)
    shape = model.design.guard.typical.copy()
    shape[EXCESS:] = model.design.guard.mean_excess
    scores = normal_scores(len(nodes.values.coefficients), generator)
    of_parts = (
        {part.number: _of_part(part, effects, generator) for part in effects.parts}
        if effects
        else {}
    )
    for group, shrunk in enumerate(model.shrunk):
        own = (
            _of_nodes(nodes.take(nodes.of_group(group)), shape[:, group], scores)
            if shrunk
            else None
        )
        if own and effects:
            drawn = of_parts[effects.structure.part[group]]
            own = _with_effects(own, effects, group, *drawn)
        yield own


def _of_nodes(nodes: Nodes, shape: Floats, scores: Floats) -> Population:
    order = np.argsort(shape @ nodes.values.variances)
    chosen = order[resample(nodes.weight[None, order] / nodes.weight.sum(), DRAWS)[0]]
    values = nodes.values.map(lambda array: array[:, chosen])
    coefficients, variance = values.coefficients, (shape @ values.variances)[None]
    if values.covariance is not None:
        roots = square_roots(nodes.values.covariance_matrices())[chosen]
        coefficients = coefficients + np.einsum("dab,bd->ad", roots, scores)
    distinct = np.unique(chosen).size
    if values.share is None or values.shift is None or values.extra is None:
        return Population(coefficients, 1 + 0 * variance, 0 * variance, variance, distinct)
    return Population(coefficients, values.share, values.shift, variance + values.extra, distinct)


def _of_part(
    part: Part, effects: Effects, generator: np.random.Generator
) -> tuple[Part, Floats, Floats]:
    """Draws of θ, and of β as (metrics, q, draws). With periods, β is that of the latest."""
    layout, (centre, root) = part.layout, part.cubature
    k, q = layout.coefficients.mean.shape
    chosen = np.eye(k * q, layout.width)
    if layout.variances.terms.periods:
        latest = np.searchsorted(layout.periods, 0, side="right") - 1
        chosen[np.arange(k) * q, layout.first_step + max(latest, 0) * k + np.arange(k)] = 1
    solvers = list(part.solvers(effects.sites))
    scores = np.split(normal_scores(k * q, generator), len(solvers), axis=1)
    coefficients = []
    for solver, own in zip(solvers, scores, strict=True):
        loadings = chosen @ solver.summed_root
        mean = layout.coefficients.mean.ravel() + chosen @ layout.summed_steps(solver.steps)
        coefficients.append(mean[:, None] + square_roots((loadings @ loadings.T)[None])[0] @ own)
    theta = centre + normal_scores(centre.size, generator).T @ root
    return part, theta, np.hstack(coefficients).reshape(k, q, DRAWS)


def _with_effects(
    own: Population, effects: Effects, group: int, part: Part, theta: Floats, beta: Floats
) -> Population:
    """The nodes were fitted with the effects held, so the mixed model supplies the uncertainty."""
    metric, variances = effects.structure.metric[group], part.layout.variances
    terms, factor = variances.terms, np.exp(theta.T)
    coefficients = beta[metric].copy()
    coefficients[0] += (own.coefficients[0] + own.mean_shift).mean()
    bulk = own.variance[0].mean() * factor[metric]
    shared = Shared(
        metric,
        {level: factor[variances.of_level(k) + metric] for k, level in enumerate(terms.levels)},
        np.array([matrix[:, metric].T for matrix in variances.covariances(theta)]),
        factor[variances.walk + metric] if terms.periods else None,
        factor[-1],
    )
    shift, variance = own.shift - own.mean_shift, own.variance - own.variance[0] + bulk
    return Population(coefficients, own.share, shift, variance, np.inf, shared)
