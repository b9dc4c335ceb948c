"""The least favourable weights on given points, for a loss that is smooth and convex in the action.

The Bayes risk r(π) is concave in the weights. Its gradient is the risk R of the Bayes rule a, and
its Hessian is −G H⁻¹ Gᵀ, with G(s, x) = p(x|s) L′(s, a_x) and H(x) = Σ π(s) p(x|s) L″(s, a_x).
A primal-dual interior-point method maximises it. Unlike an active-set method, this is untroubled
when many priors are least favourable, as they are for the binomial.
"""

from typing import NamedTuple

import numpy as np

from shrinkcast.decision.model import Model
from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Floats

MOST_STEPS = 150
MOST_BACKTRACKS = 12
MOST_ACTION_STEPS = 60
TO_BOUNDARY = 0.9  # how far a step may go toward a zero weight


class Reply(NamedTuple):
    """The Bayes rule for some weights, its risk, and F such that the Hessian of r is −F Fᵀ."""

    rule: Floats
    risk: Floats
    factor: Floats


class SmoothGame:
    """Nature's choice of weights on fixed points, against the Bayes rule."""

    def __init__(self, model: Model, points: Floats) -> None:
        assert model.action_range is not None
        self.model, self.points = model, points
        self.low, self.high = model.action_range
        self.chances, self.baseline = model.chances(points), model.baseline(points)

    def solve(self, start: Floats, gap: float) -> tuple[Floats, Floats]:
        """A rule and weights, such that its largest risk is within `gap` of their Bayes risk."""
        size = len(self.points)
        weights = np.full(size, 1 / size)
        reply = self._reply(weights, start)
        headroom = reply.risk.max() - reply.risk + np.ptp(reply.risk)
        shrinkage, closest = 0.2, (np.inf, reply.rule, weights)
        for _ in range(MOST_STEPS):
            if (reached := reply.risk.max() - weights @ reply.risk) < closest[0]:
                closest = reached, reply.rule, weights
            if reached <= gap:
                break
            barrier = max(shrinkage * weights @ headroom, gap / 10) / size
            move = _newton_direction(reply, weights, headroom, barrier)
            headroom_move = barrier / weights - headroom * (1 + move / weights)
            if (step := self._line_search(reply, weights, move, barrier)) is None:
                break
            length, reply = step
            weights = weights + length * move
            headroom = headroom + _longest_step(headroom, headroom_move) * headroom_move
            shrinkage = max(0.1, (1 - length) ** 2)
        # Rounding can stall the last digit, which the caller can spare; a kink stalls far sooner.
        if closest[0] <= 10 * gap:
            return closest[1:]
        raise AccuracyError("Newton's method did not settle on a least favourable prior")

    def _line_search(
        self, reply: Reply, weights: Floats, move: Floats, barrier: float
    ) -> tuple[float, Reply] | None:
        """Halve the step until it does not lower r(π) + barrier · Σ log π."""
        length = _longest_step(weights, move)
        rounding = 1e-13 * weights @ np.abs(reply.risk + self.baseline)
        for _ in range(MOST_BACKTRACKS):
            moved = weights + length * move
            trial = self._reply(moved, reply.rule)
            rise = moved @ trial.risk - weights @ reply.risk
            if rise + barrier * np.log(moved / weights).sum() >= -rounding:
                return length, trial
            length /= 2
        return None

    def _reply(self, weights: Floats, start: Floats) -> Reply:
        """Minimise each outcome's posterior loss by Newton's method, kept inside a bracket."""
        joint = weights[:, None] * self.chances
        span = self.high - self.low
        rule, factor = start.copy(), np.zeros_like(joint)
        left, right = np.full_like(rule, self.low), np.full_like(rule, self.high)
        todo = np.flatnonzero(joint.any(axis=0))
        for _ in range(MOST_ACTION_STEPS):
            actions = rule[todo]
            slopes, bends = self._derivatives(actions)
            slope = np.einsum("sx,sx->x", joint[:, todo], slopes)
            bend = np.einsum("sx,sx->x", joint[:, todo], bends)
            bend = np.where(bend > 0, bend, np.nan)
            left[todo] = np.where(slope < 0, actions, left[todo])
            right[todo] = np.where(slope > 0, actions, right[todo])
            target = actions - slope / bend
            inside = (left[todo] <= target) & (target <= right[todo])
            inside &= (self.low < target) & (target < self.high)
            rule[todo] = np.where(inside, target, (left[todo] + right[todo]) / 2)
            # An action held at an end of its range does not respond to the weights.
            factor[:, todo] = self.chances[:, todo] * slopes * np.where(inside, bend**-0.5, 0)
            # A Newton step squares the error, whereas bisection only halves it.
            todo = todo[np.abs(rule[todo] - actions) > span * np.where(inside, 1e-8, 1e-13)]
            if not todo.size:
                break
        risk = np.einsum("sx,sx->s", self.chances, self.model.losses(self.points, rule))
        return Reply(rule, risk - self.baseline, factor)

    def _derivatives(self, actions: Floats) -> tuple[Floats, Floats]:
        """L′ and L″ by differences, in short steps near an end, where the loss may be infinite."""
        span = self.high - self.low
        room = np.minimum(actions - self.low, self.high - actions)
        step = np.clip(1e-3 * room, 1e-7 * span, 1e-4 * span)
        centre = np.clip(actions, self.low + 2 * step, self.high - 2 * step)
        below, at, above = (self.model.losses(self.points, centre + k * step) for k in (-1, 0, 1))
        bends = (above + below - 2 * at) / step**2
        return (above - below) / (2 * step) + bends * (actions - centre), bends


def _newton_direction(reply: Reply, weights: Floats, headroom: Floats, barrier: float) -> Floats:
    """The step toward R + headroom = constant and weight × headroom = barrier, keeping Σ π = 1."""
    from scipy.linalg import cho_factor, cho_solve

    system = reply.factor @ reply.factor.T
    diagonal = np.diag_indices_from(system)
    system[diagonal] += headroom / weights + 1e-13 * system[diagonal]
    pull = reply.risk - reply.risk.max() + barrier / weights
    free, level = cho_solve(cho_factor(system), np.c_[pull, np.ones_like(pull)]).T
    return free - level * free.sum() / level.sum()


def _longest_step(values: Floats, move: Floats) -> float:
    return TO_BOUNDARY / max(TO_BOUNDARY, (-move / values).max())
