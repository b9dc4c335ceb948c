"""A user's family and loss, evaluated on tables of parameter points.

`points` always has a row for each point and a column for each parameter.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkcast.decision import checks, tables
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Floats

# Missing probability lowers a risk in proportion, so this sits well below the gap that we promise.
MASS_TOLERANCE = 1e-9
CELLS_AT_ONCE = 200_000
GOLDEN = (5**0.5 - 1) / 2
GOLDEN_STEPS = 64  # shrinks the action range to 4e-14 of its width


@dataclass(frozen=True, eq=False)
class Model:
    """With `actions`, a rule is a table of chances; with `action_range`, a number an outcome."""

    likelihood: Callable[[Any, Any], Any]
    loss: Callable[[Any, Any], Any]
    box: Floats  # a row (low, high) for each parameter
    outcomes: Any  # as the likelihood takes them, with the last axis running over outcomes
    widths: Floats | None
    actions: checks.Names | None
    action_range: Floats | None
    curvature: Callable[[Floats], Any] | None
    regret: bool = False

    def density(self, points: Floats, outcomes: Any) -> Floats:
        """The likelihood at any outcomes: points × outcomes."""
        shape = (len(points), outcomes.shape[-1])
        values = checks.evaluate(self.likelihood, "likelihood", (_theta(points), outcomes), shape)
        if not (usable := (values >= 0) & (values < np.inf)).all():
            theta = _name(points[usable.all(axis=1).argmin()])
            raise InputError(f"likelihood is negative, infinite or NaN at θ = {theta}")
        return values

    def chances(self, points: Floats) -> Floats:
        """The probability of each outcome: points × outcomes."""
        values = self.density(points, self.outcomes)
        values = values if self.widths is None else values * self.widths
        totals = values.sum(axis=1)
        worst = np.abs(totals - 1).argmax()
        if abs(totals[worst] - 1) > MASS_TOLERANCE:
            raise InputError(
                f"likelihood must sum to 1 over the outcomes but sums to {totals[worst]:.12g} at "
                f"θ = {_name(points[worst])}; include more outcomes, or for a density give "
                "the quadrature `widths`"
            )
        return values

    def losses(self, points: Floats, actions: Any) -> Floats:
        """The loss of numeric actions, whose last axis makes the columns of the result."""
        shape = np.broadcast_shapes((len(points), 1), np.shape(actions))
        return self._checked_loss(points, actions, shape)

    def loss_table(self, points: Floats) -> Floats:
        """The loss of each listed action: points × actions."""
        assert self.actions is not None
        return np.hstack([self._checked_loss(points, a, (len(points), 1)) for a in self.actions])

    def baseline(self, points: Floats) -> Floats:
        """What is taken off the loss at each point: for regret, that of the best action."""
        if not self.regret:
            return np.zeros(len(points))
        if self.actions is not None:
            return self.loss_table(points).min(axis=1)
        return self.losses(points, self.best_actions(points)[:, None])[:, 0]

    def risk(self, points: Floats, rule: Floats) -> Floats:
        """The rule's risk, or regret, at each point."""
        pieces = 1 + len(points) * max(rule.shape) // CELLS_AT_ONCE
        parts = np.array_split(points, min(pieces, len(points)))
        return np.concatenate([self._expected_loss(p, rule) for p in parts]) - self.baseline(points)

    def bayes(self, points: Floats, joint: Floats) -> Floats:
        """The Bayes rule, given the chance of each point and outcome together."""
        if self.actions is not None:
            chosen = (joint.T @ self.loss_table(points)).argmin(axis=1)
            return tables.certain_rule(chosen, len(self.actions))
        return self._minimise(
            lambda actions: np.einsum("sx,sx->x", joint, self.losses(points, actions)),
            joint.shape[1],
        )

    def bayes_risk(self, points: Floats, weights: Floats) -> float:
        """The least average risk that any rule has under the prior."""
        rule = self.bayes(points, weights[:, None] * self.chances(points))
        return float(weights @ self.risk(points, rule))

    def curvature_of(self, rule: Floats) -> Floats | None:
        """The proved bound on −∂²R/∂θ² for each parameter, if there is one."""
        if self.curvature is None:
            return None
        with np.errstate(all="ignore"):  # a rule may have infinite risk
            bound = checks.numbers(self.curvature(rule), "curvature")
        if bound.shape not in ((), (len(self.box),)):
            raise InputError("curvature must return one number, or one for each parameter")
        return np.where(np.isnan(bound), np.inf, np.maximum(bound, 0)) * np.ones(len(self.box))

    def best_actions(self, points: Floats) -> Floats:
        """The numeric action that one would take at each point, if the point were known."""
        return self._minimise(lambda a: self.losses(points, a[:, None])[:, 0], len(points))

    def _expected_loss(self, points: Floats, rule: Floats) -> Floats:
        chances = self.chances(points)
        if self.actions is not None:
            return tables.risk_of(chances, self.loss_table(points), rule)
        # An outcome that cannot happen adds nothing, even if its loss is infinite.
        losses = checks.evaluate(self.loss, "loss", (_theta(points), rule), chances.shape)
        risk = np.einsum("sx,sx->s", chances, np.where(chances > 0, losses, 0))
        if np.isnan(risk).any():
            raise InputError(f"loss is NaN at θ = {_name(points[np.isnan(risk).argmax()])}")
        return risk

    def _checked_loss(self, points: Floats, actions: Any, shape: tuple[int, ...]) -> Floats:
        values = checks.evaluate(self.loss, "loss", (_theta(points), actions), shape)
        if not (finite := np.isfinite(values)).all():
            row, column = np.argwhere(~finite)[0]
            action = np.broadcast_to(actions, shape)[row, column]
            raise InputError(
                f"loss is infinite or NaN at θ = {_name(points[row])} and action {action}; "
                "narrow the ranges, or use scipy.special.xlogy for 0 log 0"
            )
        return values

    def _minimise(self, convex: Callable[[Floats], Floats], size: int) -> Floats:
        """Golden-section search on many functions at once; it needs no derivative, and no ends."""
        assert self.action_range is not None
        near, far = (np.full(size, end) for end in self.action_range)
        best = near + GOLDEN * (far - near)
        least = convex(best)
        # `best` is always at the golden section of the way from `near` to `far`.
        for _ in range(GOLDEN_STEPS):
            trial = near + GOLDEN * (best - near)
            value = convex(trial)
            better = value < least
            near, far = np.where(better, near, far), np.where(better, best, trial)
            best, least = np.where(better, trial, best), np.minimum(value, least)
        return best


def _theta(points: Floats) -> Floats:
    """The parameter as the user's functions take it: a column, or a pair of columns."""
    return points if points.shape[1] == 1 else points.T[:, :, None]


def _name(point: Floats) -> str:
    return ", ".join(f"{value:.6g}" for value in point)
