"""Minimax over a continuous parameter, by moving the atoms of a prior.

Each round solves the game on a finite set of points, finds the peaks of that rule's risk over the
whole range, and puts new points there. Weight that gathers around a peak is merged into one atom.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkcast.decision import games, supremum
from shrinkcast.decision.model import Model
from shrinkcast.decision.newton import SmoothGame
from shrinkcast.errors import AccuracyError, InputError
from shrinkcast.numerics.arrays import Floats

MOST_ROUNDS = 100
LIGHTEST_ATOM = 1e-7
# Shares of the tolerance: the gap on the points that we search, and the slack in the bound.
SEARCH_SHARE, BOUND_SHARE = 0.02, 0.25


class Candidate(NamedTuple):
    """A rule, and a prior with its Bayes risk."""

    rule: Floats
    atoms: Floats
    weights: Floats
    lower: float


Game = Callable[[Floats, Floats, float], tuple[Floats, Floats]]


class Search:
    """The search for one model's minimax rule, or for a given rule's worst case."""

    def __init__(self, model: Model, tolerance: float) -> None:
        self.model, self.tolerance = model, tolerance
        self._actions = np.zeros(0)  # those that a kinked loss has called for so far
        grid = supremum.information_grid(model.chances, model.box)
        self.points, self.scan = supremum.points_of(grid), supremum.scanning_grid(grid)
        joint = model.chances(self.points)
        self.first_rule = model.bayes(self.points, joint)
        risk = model.risk(self.points, self.first_rule)
        self.first_spread = float(np.ptp(risk))
        self.rounding = 1e-13 * float(np.abs(risk + model.baseline(self.points)).max())
        self.near_zero = 1e-3 * self.first_spread

    def allowed(self, value: float) -> float:
        """The widest gap that meets the tolerance. A value of zero cannot set the scale."""
        return max(self.tolerance * max(abs(value), self.near_zero), 100 * self.rounding)

    def worst_case(self, rule: Floats) -> supremum.Supremum:
        """The rule's largest risk over the whole range, and a bound on it."""
        found = supremum.supremum(
            partial(self.model.risk, rule=rule),
            self.scan,
            self.model.curvature_of(rule),
            lambda value: BOUND_SHARE * self.allowed(value),
        )
        return found._replace(bound=found.bound + self.rounding)

    def minimax(self) -> tuple[Candidate, float]:
        """A rule and prior whose bounds meet the tolerance, and the upper bound."""
        if self.model.actions is not None:
            return self._exchange(self._listed_game, smooth=False)
        if self._is_smooth():
            try:
                return self._exchange(self._smooth_game, smooth=True)
            except AccuracyError:
                pass  # a kink away from the minimum; the linear programme does not mind one
        return self._exchange(self._kinked_game, smooth=False)

    def _exchange(self, game: Game, smooth: bool) -> tuple[Candidate, float]:
        points, rule, gap = self.points, self.first_rule, self.first_spread / 10
        for _ in range(MOST_ROUNDS):
            rule, weights = game(points, rule, gap / 100)
            held = weights > 0
            lower = self.model.bayes_risk(points[held], weights[held])
            found = Candidate(rule, points[held], weights[held], lower)
            tops, heights = self._peaks(rule)
            last_gap, gap = gap, heights.max() - lower
            # Aim well inside the tolerance, for sharper atoms, but settle for less if that is slow.
            goal = SEARCH_SHARE * self.allowed(lower)
            near_enough = gap <= goal or last_gap / 2 < gap <= self.allowed(lower) / 2
            atoms, masses, spreads = _merge(found, tops, self.model.box)
            new = [tops[heights > lower], atoms, atoms - spreads / 6, atoms + spreads / 6]
            if near_enough:
                for candidate in self._tidied(found, atoms, masses, smooth):
                    worst = self.worst_case(candidate.rule)
                    if worst.bound - candidate.lower <= self.allowed(candidate.lower):
                        return candidate, worst.bound
                new.append(worst.point[None])  # a peak too narrow for the scan
            if smooth:
                # Newton's method costs the cube of the number of points, so forget the idle ones.
                points = points[self.model.risk(points, rule) >= lower - 10 * gap]
            points = np.clip(np.vstack([self.points, points, *new]), *self.model.box.T)
            points, gap = np.unique(points, axis=0), max(gap, 10 * goal)
        raise AccuracyError(
            f"the minimax risk is near {lower:.6g}, but its bounds stayed {gap:.2g} apart; "
            "raise `tolerance`"
        )

    def _peaks(self, rule: Floats) -> tuple[Floats, Floats]:
        # A least favourable prior rarely needs more atoms than the grid has points.
        return supremum.peaks(partial(self.model.risk, rule=rule), self.scan, len(self.points))

    def _tidied(
        self, found: Candidate, atoms: Floats, masses: Floats, smooth: bool
    ) -> Iterator[Candidate]:
        """Versions of the answer that may meet the tolerance, the plainest first."""
        lower = self.model.bayes_risk(atoms, masses)
        allowed = self.allowed(lower)
        if found.lower - lower <= allowed / 2:
            if smooth:
                rule, weights = self._smooth_game(atoms, found.rule, SEARCH_SHARE * allowed)
                yield Candidate(rule, atoms, weights, self.model.bayes_risk(atoms, weights))
            yield Candidate(found.rule, atoms, masses, lower)
        yield found

    def _listed_game(self, points: Floats, start: Floats, gap: float) -> tuple[Floats, Floats]:
        loss = self.model.loss_table(points) - self.model.baseline(points)[:, None]
        return games.solve_minimax(self.model.chances(points), loss)

    def _smooth_game(self, points: Floats, start: Floats, gap: float) -> tuple[Floats, Floats]:
        return SmoothGame(self.model, points).solve(start, max(gap, 10 * self.rounding))

    def _kinked_game(self, points: Floats, start: Floats, gap: float) -> tuple[Floats, Floats]:
        """Randomise over the actions met so far; by convexity, their mean does at least as well."""
        model, chances = self.model, self.model.chances(points)
        actions = np.unique(np.r_[self._actions, start, model.best_actions(points)])
        loss = model.losses(points, actions) - model.baseline(points)[:, None]
        rule, weights = games.solve_minimax(chances, loss)
        held = weights > 0
        bayes = model.bayes(points[held], weights[held, None] * chances[held])
        self._actions = np.r_[self._actions, actions[rule.any(axis=0)], bayes]
        return rule @ actions, weights

    def _is_smooth(self) -> bool:
        """Whether the loss has no corner at its minimum, judged by second differences."""
        assert self.model.action_range is not None
        low, high = self.model.action_range
        best = self.model.best_actions(self.points)[:, None]
        step = 1e-3 * np.minimum(best - low, high - best)
        inside = step[:, 0] > 1e-6 * (high - low)
        losses = self.model.losses(self.points, best + step * [-1, -0.5, 0, 0.5, 1])[inside]
        wide, narrow = losses @ [1, 0, -2, 0, 1], losses @ [0, 1, -2, 1, 0]
        return bool(narrow.sum() < 0.4 * wide.sum())  # 1/4 for a parabola, 1/2 for a corner


def _merge(found: Candidate, tops: Floats, box: Floats) -> tuple[Floats, Floats, Floats]:
    """Gather the prior by nearest peak: each group's centre, weight and standard deviation."""
    distances = np.linalg.norm((found.atoms[:, None] - tops) / np.ptp(box, axis=1), axis=2)
    shares = (distances.argmin(axis=1) == np.arange(len(tops))[:, None]) * found.weights
    heavy = shares.sum(axis=1) > LIGHTEST_ATOM
    tops, shares = tops[heavy], shares[heavy]
    masses = shares.sum(axis=1)
    shares /= masses[:, None]
    centres = shares @ found.atoms
    spreads = np.einsum("gs,gsi->gi", shares, (found.atoms - centres[:, None]) ** 2) ** 0.5
    # Stray weight would otherwise pull an atom just off the end of the range, where it belongs.
    at_end = ((tops == box[:, 0]) | (tops == box[:, 1])) & (
        np.abs(centres - tops) < 1e-6 * np.ptp(box, axis=1)
    )
    centres = np.clip(np.where(at_end, tops, centres), *box.T)
    order = np.lexsort(centres.T[::-1])
    return centres[order], masses[order] / masses.sum(), spreads[order]


def check_convex(model: Model, points: Floats) -> None:
    """Refuse a loss that bends the wrong way, for which the lower bound would be false."""
    assert model.action_range is not None
    low, high = model.action_range
    losses = model.losses(points, np.linspace(low, high, 259)[1:-1])
    if (np.diff(losses, 2) < -1e-10 * np.abs(losses).max(axis=1, keepdims=True)).any():
        raise InputError(
            "loss is not convex in the action, which `action_range` needs; "
            "list a grid of `actions` instead, and the rule will randomise among them"
        )
