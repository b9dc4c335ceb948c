"""The last resort for a density that no mixture of t distributions fits well.

Sequential Monte Carlo (Del Moral, Doucet and Jasra, 2006) carries points from a proposal q
to the target π through q¹⁻ᵗ πᵗ. Its random numbers have a fixed seed. Its cost grows as a
power of the dimension, where that of importance sampling grows exponentially.
"""

from collections.abc import Callable

import numpy as np

from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.proposals import Proposal, degrees_of_freedom
from shrinkcast.numerics.weights import effective_size, normalise, resample

SURVIVING = 0.6
ACCEPTED = 0.35
TRAVEL, LAST_TRAVEL = 1.5, 6.0
"""Mean squared distances to move in a stage, in units of the points' own variance."""
MOVES_A_UNIT = 60
"""A limit on the moves for each unit of that distance, which narrow modes would never cover."""
LARGEST_DISAGREEMENT = 10.0
"""Nats between the two halves' log integrals. They are usually within one."""


def anneal(
    log_density: Callable[[Floats], Floats], start: Proposal, count: int
) -> tuple[Floats, Floats]:
    """About `count` equally weighted points and the log integral, for a single problem.

    The points form two halves, along the first axis. Each half's moves are guided by a fit
    to the other, since points that guide themselves stay too close together.
    """
    generator, half = np.random.default_rng(0), count // 2
    points = start.draw(0, 2 * half)
    points = np.vstack([points[..., 0::2], points[..., 1::2]])
    start = fitted = start.take(np.array([0, 0]))

    def logs_at(points: Floats) -> Floats:
        base = start.evaluate(points)[1]
        return np.stack([base, log_density(points) - base], axis=1)

    logs = logs_at(points)
    left, stride, log_integral = 1.0, 0.5, np.zeros(2)
    while left > 0:
        rise = _next_rise(logs[:, 1], left)
        weight, log_total = normalise(rise * logs[:, 1])
        left, log_integral = left - rise, log_integral + log_total - np.log(half)
        fitted = fitted.refitted(points, weight, fitted.evaluate(points)[0])
        guide, kept = fitted.take(np.array([1, 0])), resample(weight, half)[:, None]
        points, logs = np.take_along_axis(points, kept, 2), np.take_along_axis(logs, kept, 2)
        travelled, goal = 0.0, TRAVEL if left > 0 else LAST_TRAVEL
        for _ in range(int(MOVES_A_UNIT * goal)):
            trial, correction = _nudged(guide, points, stride, generator)
            trial_logs = logs_at(trial)
            odds = np.array([1, 1 - left]) @ (trial_logs - logs) + correction
            accept = (odds > -generator.exponential(size=odds.shape))[:, None]
            points, logs = np.where(accept, trial, points), np.where(accept, trial_logs, logs)
            travelled += accept.mean() * stride**2
            stride = min(stride * float(np.exp(accept.mean() - ACCEPTED)), 1.0)
            if travelled > goal:
                break
    if not abs(log_integral[0] - log_integral[1]) < LARGEST_DISAGREEMENT:
        raise AccuracyError("the integral over the prior's parameters did not converge")
    return np.hstack(list(points))[None], normalise(log_integral[None])[1] - np.log(2)


def _next_rise(log_ratio: Floats, left: float) -> float:
    """The step in t that leaves most of the points alive."""
    for rise in left * 0.8 ** np.arange(200):
        if effective_size(normalise(rise * log_ratio)[0]).mean() > SURVIVING * log_ratio.shape[1]:
            return float(rise)
    raise AccuracyError("most starting points of an integral have no density")


def _nudged(
    guide: Proposal, points: Floats, stride: float, generator: np.random.Generator
) -> tuple[Floats, Floats]:
    """A Crank–Nicolson move that is reversible under `guide`, and its Hastings correction."""
    halves, n, count = points.shape
    df, shape = degrees_of_freedom(n), (halves, 1, count)
    responsibility, log_guide = guide.evaluate(points)
    component = (generator.random(shape) > responsibility.cumsum(axis=1)[:, :-1]).sum(axis=1)
    z = np.take_along_axis(guide.standardise(points), component[:, None, None], axis=1)[:, 0]
    scale = np.sqrt((df + (z * z).sum(axis=1, keepdims=True)) / generator.chisquare(df + n, shape))
    z = (1 - stride**2) ** 0.5 * z + stride * scale * generator.standard_normal(z.shape)
    trial = guide.place(z.astype(points.dtype), component)
    return trial, log_guide - guide.evaluate(trial)[1]
