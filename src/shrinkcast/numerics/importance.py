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
from shrinkcast.numerics.skews import Skew
from shrinkcast.numerics.weights import effective_size, normalise

ROUNDS = (3, 2.5, 3.5, 5, 7, 10, 14, 20, 30, 40)
"""Points drawn in each round, for each effective one that is wanted."""
FIRST_POINTS = 550
"""However many are wanted, the rounds start with this many and at most triple."""
FEWEST_ANNEALED = 256
MOST_POINTS = 12_000
"""No round begins after this many, unless it is among the first five."""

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


class _Round(NamedTuple):
    points: Floats
    weight: Floats
    size: Floats
    log_mean: Floats


def integrate(
    log_density: LogDensity, modes: Modes, effective: int, skews: Floats | None = None
) -> Iterator[Sample]:
    """Sample every problem to its `effective` size. Those that finish together share a Sample.

    `skews` are for coordinates whose left tails are the longer: see `Skew`. Modes in single
    precision give points in single precision, which is twice as fast.

    >>> normal = lambda problems, t: -((t - 3) ** 2).sum(axis=1) / 2
    >>> zeros = np.zeros((1, 1, 2))
    >>> guess = Modes(zeros + 2.5, zeros[..., 0], zeros, np.eye(2)[None, None])
    >>> (sample,) = integrate(normal, guess, 2000)
    >>> (sample.points[0] @ sample.weight[0]).round(2).tolist()
    [3.0, 3.0]
    >>> float(np.exp(sample.log_integral[0]) / np.pi).__round__(2)
    2.0
    """
    problems: Ints = np.arange(len(modes.point))
    amount = np.zeros(modes.point.shape[2]) if skews is None else skews
    skew = Skew(modes.highest()[..., None], amount[:, None])
    proposal, drawn = _around(skew.of_modes(modes)), 0
    rounds: list[_Round] = []
    for share in ROUNDS:
        count = min(int(share * effective), FIRST_POINTS * 3 ** len(rounds))
        new = proposal.draw(drawn, count)
        responsibility, log_drawn = proposal.evaluate(new)
        points, log_jacobian = skew.original(problems, new)
        weight, log_total = normalise(log_density(problems, points) + (log_jacobian - log_drawn))
        rounds.append(_Round(points, weight, effective_size(weight), log_total - np.log(count)))
        credit, log_integral = _pooled(rounds)
        done, drawn = credit.sum(axis=1) >= effective, drawn + count
        if done.any():
            credit = credit[done] / credit[done].sum(axis=1, keepdims=True)
            points = np.concatenate([each.points[done] for each in rounds], axis=2)
            parts = [each.weight[done] * credit[:, [at]] for at, each in enumerate(rounds)]
            yield Sample(problems[done], points, np.concatenate(parts, axis=1), log_integral[done])
        if done.all():
            return
        left = np.flatnonzero(~done)
        proposal = proposal.take(left).refitted(new[left], weight[left], responsibility[left])
        problems, rounds = problems[left], [_Round(*(a[left] for a in each)) for each in rounds]
        if drawn > MOST_POINTS and len(rounds) >= 5:
            break
    for place, problem in enumerate(problems[:, None]):
        yield _annealed(log_density, skew, problem, proposal.take(np.array([place])), effective)


def _around(modes: Modes) -> Proposal:
    """A component at each mode. Weighting a mode as a point makes twins share their mass."""
    # Factoring in reverse order gives the inverse's lower root without forming the inverse.
    inverse = np.linalg.cholesky(modes.curvature[..., ::-1, ::-1]).mT[..., ::-1, ::-1].astype(float)
    shares = np.full(modes.height.shape, 1 / modes.height.shape[1])
    even = Proposal(shares, modes.point, np.linalg.inv(inverse), inverse)
    return even.shared(normalise(modes.height - even.evaluate(modes.point.mT)[1])[0] ** 0.75)


def _pooled(rounds: list[_Round]) -> tuple[Floats, Floats]:
    """What each round is worth, and the log integral, from the rounds' own estimates of it.

    A round that found far less mass than the others looked in the wrong place.
    """
    size, log_mean = np.array([(each.size, each.log_mean) for each in rounds]).transpose(1, 2, 0)
    log_integral = normalise(log_mean + np.log(size / size.sum(axis=1, keepdims=True)))[1]
    return size * np.minimum(2 * np.exp(log_mean - log_integral[:, None]), 1), log_integral


def _annealed(
    log_density: LogDensity, skew: Skew, problem: Ints, start: Proposal, effective: int
) -> Sample:
    def evened(u: Floats) -> Floats:
        points, log_jacobian = skew.original(problem, u)
        return log_density(problem.repeat(len(u)), points) + log_jacobian

    u, log_integral = anneal(evened, start, max(effective, FEWEST_ANNEALED))
    weight = np.full(u[:, 0].shape, 1 / u.shape[2])
    return Sample(problem, skew.original(problem, u)[0], weight, log_integral)
