"""Draws from the posterior of what a fit learned about the population, one group at a time.

The draws are stratified and seeded, so every call gives the same ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import ndtri

from shrinkcast.model.design import Design
from shrinkcast.model.fitted import FittedPrior
from shrinkcast.model.guard import EXCESS
from shrinkcast.model.nodes import Nodes, square_roots
from shrinkcast.model.rows import Rows
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.weights import resample

if TYPE_CHECKING:
    from shrinkcast.model.structure.effects import Effects, Part

DRAWS = 2000
NEAR = 1e-4
"""θ is drawn so near to its mode that everything is linear in it, and the results are widened."""


class Shared(NamedTuple):
    """The variances of one metric's effects. The last three are None without periods."""

    of_levels: dict[int, Floats]
    correlations: dict[int, Floats]
    """Between a unit's true values in this metric and in each other one."""
    of_units: Floats | None = None
    """Of the lasting effects, and of the drift."""
    of_steps: Floats | None = None
    """Of one step of the level that all the units share."""
    time_constant: Floats | None = None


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


def populations(
    model: FittedPrior, table: Chunks[Rows] | None, seed: int = 0
) -> Iterator[Population | None]:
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
    assert model.design.guard.averages is not None
    shape[EXCESS:] = model.design.guard.averages[0]
    scores = normal_scores(len(nodes.values.coefficients), generator)
    of_parts = (
        {part.number: _of_part(part, effects, generator) for part in effects.parts}
        if effects
        else {}
    )
    reach = np.full(model.shrunk.size, np.inf)
    if table is not None and nodes.values.kinds > 1:
        reach = table.reduce(partial(_largest_squares, model), np.maximum)
    for group, shrunk in enumerate(model.shrunk):
        if not shrunk:
            yield None
            continue
        own = _of_nodes(nodes.take(nodes.of_group(group)), shape[:, group], scores, reach[group])
        if effects:
            drawn = of_parts[effects.structure.part[group]]
            own = _with_effects(own, effects, group, *drawn)
        elif model.design.guard.present:
            own = _without_floor(own, model.design, group)
        yield own


def _largest_squares(model: FittedPrior, rows: Rows) -> Floats:
    """Of each group's distances from its least-squares centre."""
    return rows.groups.max(model.likelihood.standardise(model.design, rows, rows.measured).x ** 2)


def _of_nodes(nodes: Nodes, shape: Floats, scores: Floats, reach: float) -> Population:
    """No kind adds a greater mean square than `reach`, which is that of the furthest row, or
    than a typical row's noise if that is more.

    A table cannot rule out a rare, very wide tail that none of its rows is in, and such tails
    would otherwise set the upper limit of the spread. The mean stays where it is.
    """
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
    apart = values.shift - (values.share * values.shift).sum(axis=0)
    factor = 1 / np.maximum((apart**2 + values.extra) / max(reach, 1), 1)
    drawn_in = (1 - np.sqrt(factor)) * apart
    shift = values.shift - drawn_in + (values.share * drawn_in).sum(axis=0)
    return Population(coefficients, values.share, shift, variance + factor * values.extra, distinct)


def _without_floor(own: Population, design: Design, group: int) -> Population:
    """The same, but with the lower tail of the spread as low as normal errors allow.

    The spread is a sum of several variances, so its prior has little mass near 0, and would rule
    out a small spread that the rows do not. So the 5% point and those below it are no higher than
    the confidence limits from the weighted residual sum of squares (Jackson, 2013), which is
    taken to be a χ² with Satterthwaite's degrees of freedom. The median stays where it is.
    """
    variance, centre, df = own.own_variance, own.mean_shift, design.residual_df[group]
    assert design.guard.averages is not None and design.centre.residual_square is not None
    if df < 1 or np.ptp(variance) <= 1e-12 * variance[0]:
        return own
    _, share, square = design.guard.averages[:, group]
    total = design.centre.residual_square[group] * design.count[group] / df
    df, probability = df * share**2 / square, (np.argsort(np.argsort(variance)) + 0.5) / DRAWS
    # Wilson and Hilferty's cube gives the quantiles of χ²/df.
    cube = (1 - 2 / (9 * df) - ndtri(probability.clip(max=0.5)) * np.sqrt(2 / (9 * df))) ** 3
    lowest = ((total / cube - share / (1 - share)) / variance).clip(0, 1)
    factor = np.interp(probability, [0.05, 0.5], [0, 1]) * (1 - lowest) + lowest
    shift = centre + np.sqrt(factor) * (own.shift - centre)
    return own._replace(shift=shift, variance=factor * own.variance)


def _of_part(
    part: Part, effects: Effects, generator: np.random.Generator
) -> tuple[Part, Floats, Floats]:
    """Draws of θ, `NEAR` its mode, and of β as (metrics, q, draws) in the latest period."""
    from shrinkcast.model.structure.cubature import at_mode

    layout = part.layout
    centre, root = at_mode(layout, effects.sites.take(layout.rows), part.cubature.centre)[0]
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
    theta = centre + NEAR * normal_scores(centre.size, generator).T @ root
    return part, theta, np.hstack(coefficients).reshape(k, q, DRAWS)


def _with_effects(
    own: Population, effects: Effects, group: int, part: Part, theta: Floats, beta: Floats
) -> Population:
    """The nodes were fitted with the effects held, so the mixed model supplies the uncertainty."""
    layout, metric = part.layout, int(effects.structure.metric[group])
    variances, terms, factor = layout.variances, layout.variances.terms, np.exp(theta.T)
    coefficients = beta[metric].copy()
    coefficients[0] += (own.coefficients[0] + own.mean_shift).mean()
    metrics, k = Groups(layout.metric, terms.metrics), terms.metrics
    bulk = metrics.sum(effects.sites.own[layout.rows]) / metrics.sizes.clip(1)
    of_rows, matrices = (bulk[:, None] * factor[:k]).T, variances.covariances(theta)
    total = sum(matrices, of_rows[:, None] * np.eye(k))
    sd = np.sqrt(total.diagonal(0, 1, 2)) + 1e-300
    correlation = (total[:, metric] / sd / sd[:, metric, None]).T
    shared = Shared(
        {
            name: _wider(factor[variances.of_level(at) + metric])
            for at, name in enumerate(terms.levels)
        },
        {j: np.tanh(_widened(np.arctanh(correlation[j]))) for j in range(k) if j != metric},
    )
    if terms.periods:
        shared = shared._replace(
            of_units=np.array([_wider(matrix[:, metric, metric]) for matrix in matrices]),
            of_steps=_wider(factor[variances.walk + metric]),
            time_constant=np.exp(_widened(theta[:, -1])),
        )
    # Without periods, a unit's effect on a metric and the row's own term are one thing.
    own_bulk = _wider(of_rows[:, metric] if terms.periods else total[:, metric, metric])
    # The tails fade with the bulk, so that they set no floor under the spread.
    fade = np.minimum(own_bulk / np.median(own_bulk), 1)
    shift = np.sqrt(fade) * (own.shift - own.mean_shift)
    variance = fade * (own.variance - own.variance[0]) + own_bulk
    return Population(coefficients, own.share, shift, variance, np.inf, shared)


def _widened(near: Floats) -> Floats:
    return near.mean() + (near - near.mean()) / NEAR


def _wider(variance: Floats) -> Floats:
    """`_widened` in logs above the mode, and in sds below it, so that 0 is within reach."""
    logs = np.log(variance)
    change = _widened(logs) - logs.mean()
    return np.exp(logs.mean()) * np.where(change > 0, np.exp(change), (1 + change / 2).clip(0) ** 2)
