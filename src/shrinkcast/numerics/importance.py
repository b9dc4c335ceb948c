"""Adaptive importance sampling of many smooth densities at once, the same way every time.

Give a log density and a few `Modes`, from `modes.find_modes` or from a good guess. Each round
draws fixed quasi-random points from a mixture of t distributions, weights them, and refits
the mixture (Cappé et al., 2008). The rounds are pooled in proportion to their effective sizes.
A problem is finished when it reaches its effective sample size, so its answer does not depend
on the other problems. One that never does is annealed instead.

The error of a posterior mean is about its posterior sd over √(effective size), or less, and
that of the log integral is about 1/√(effective size). `weights.subsample` shortens the result.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from shrinkcast.numerics.annealing import anneal
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.modes import Modes
from shrinkcast.numerics.proposals import Proposal
from shrinkcast.numerics.weights import effective_size, normalise

ROUNDS = (2, 5, 3, 4, 6, 9, 14, 20, 30, 40)
"""Points drawn in each round, in batches."""

LogDensity = Callable[[Ints, Floats], Floats]
"""(problems (m,), points (m, n, k)) → the unnormalised log density (m, k), never NaN.

A problem may be listed more than once.
"""


class Sample(NamedTuple):
    """Weighted points for some of the problems."""

    problems: Ints
    points: Floats
    """(problems, n, k)."""
    weight: Floats
    """(problems, k), summing to 1."""
    log_integral: Floats


def integrate(
    log_density: LogDensity, modes: Modes, effective: float | Floats, batch: int = 128
) -> Iterator[Sample]:
    """Sample every problem to its `effective` size. Those that finish together share a Sample.

    A `batch` of about a third of the effective size takes the fewest rounds. Modes in single
    precision give points in single precision, which is twice as fast. For the sake of the
    cache, pass a few dozen problems at a time.

    >>> normal = lambda problems, t: -((t - 3) ** 2).sum(axis=1) / 2
    >>> guess = Modes(np.full((1, 1, 2), 2.5), np.zeros((1, 1)), np.eye(2)[None, None])
    >>> (sample,) = integrate(normal, guess, 2000)
    >>> (sample.points[0] @ sample.weight[0]).round(2).tolist()
    [3.0, 3.0]
    >>> float(np.exp(sample.log_integral[0]) / np.pi).__round__(2)
    2.0
    """
    problems: Ints = np.arange(len(modes.point))
    wanted = np.broadcast_to(effective, problems.shape)
    proposal = _around(modes)
    points: Floats = np.empty((problems.size, modes.point.shape[2], 0), modes.point.dtype)
    weight: Floats = np.empty((problems.size, 0))
    size: Floats = np.empty((problems.size, 0))
    log_mean: Floats = np.empty((problems.size, 0))
    counts = batch * np.array(ROUNDS)
    for count in counts.tolist():
        new = proposal.draw(points.shape[2], count)
        responsibility, log_drawn = proposal.evaluate(new)
        new_weight, log_total = normalise(log_density(problems, new) - log_drawn)
        points, weight = np.dstack([points, new]), np.hstack([weight, new_weight])
        size = np.hstack([size, effective_size(new_weight)[:, None]])
        log_mean = np.hstack([log_mean, log_total[:, None] - np.log(count)])

        credit, log_integral = _pooled(size, log_mean)
        done = credit.sum(axis=1) >= wanted[problems]
        if done.any():
            pooled = (weight * credit.repeat(counts[: size.shape[1]], axis=1))[done]
            pooled /= pooled.sum(axis=1, keepdims=True)
            yield Sample(problems[done], points[done], pooled, log_integral[done])
        if done.all():
            return
        left = np.flatnonzero(~done)
        proposal = proposal.take(left).refitted(new[left], new_weight[left], responsibility[left])
        problems, points, weight = problems[left], points[left], weight[left]
        size, log_mean = size[left], log_mean[left]
    for place, problem in enumerate(problems[:, None]):
        count = max(int(wanted[problem[0]]), 2 * batch)
        yield _annealed(log_density, problem, proposal.take(np.array([place])), count)


def _around(modes: Modes) -> Proposal:
    """A component at each mode. Weighting a mode as a point makes twins share their mass."""
    # Factoring in reverse order gives the inverse's lower root without forming the inverse.
    root = np.linalg.inv(np.linalg.cholesky(modes.curvature[..., ::-1, ::-1])).mT[..., ::-1, ::-1]
    even = Proposal.of(np.ones(modes.height.shape), modes.point, root.astype(float))
    mass = np.sqrt(normalise(modes.height - even.evaluate(modes.point.mT)[1])[0]) + 1e-12
    return even._replace(share=mass / mass.sum(axis=1, keepdims=True))


def _pooled(size: Floats, log_mean: Floats) -> tuple[Floats, Floats]:
    """What each round is worth, and the log integral, from the rounds' own estimates of it.

    A round that found far less mass than the others looked in the wrong place.
    """
    log_integral = normalise(log_mean + np.log(size / size.sum(axis=1, keepdims=True)))[1]
    return size * np.minimum(2 * np.exp(log_mean - log_integral[:, None]), 1), log_integral


def _annealed(log_density: LogDensity, problem: Ints, start: Proposal, count: int) -> Sample:
    points, log_integral = anneal(lambda t: log_density(problem.repeat(len(t)), t), start, count)
    return Sample(problem, points, np.full(points[:, 0].shape, 1 / points.shape[2]), log_integral)
