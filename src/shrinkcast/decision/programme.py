"""The linear programme behind minimax rules and admissibility.

With d(x, a) the chance of action a after outcome x, the risk R(s) = Σ p(x|s) L(s, a) d(x, a) is
linear in d. Both questions are then cases of

    minimise  t  or  the mean of R,    subject to  R(s) − t ≤ ceiling(s)  for every state s,

whose dual variables are a prior. Few pairs (x, a) and few states matter at the optimum, so the
programme starts small. Each round adds the Bayes actions of the current prior and the states that
the current rule neglects, and HiGHS carries on from its last basis.
"""

from collections.abc import Iterator

import numpy as np

from shrinkcast.decision.tables import joint_loss, regret_of, risk_of, risk_scale
from shrinkcast.errors import AccuracyError, InputError
from shrinkcast.numerics.arrays import Floats, Ints

SOLVER_TOLERANCE = 1e-10  # relative to `risk_scale`
STATES_PER_ROUND = 512
PAIRS_PER_ROUND = 50

ADVICE = "if the losses span many orders of magnitude, cap the largest"

HIGHS_OPTIONS = {
    "output_flag": False,
    "presolve": "off",
    "small_matrix_value": 1e-12,
}
# Each attempt is a simplex method, a tolerance and a way to scale. New columns leave the basis
# feasible, which suits the primal method (4), and HiGHS's scaling is misled by the vanishing tails
# of a likelihood. The other attempts start afresh if that one stumbles; every answer is checked.
ATTEMPTS = (
    (4, SOLVER_TOLERANCE, 0),
    (1, SOLVER_TOLERANCE, 0),
    (4, 1e-9, 0),
    (1, 1e-9, 2),
    (1, 1e-8, 0),
)
# Past this many coefficients a pivot is dear, and thousands cost more than an interior point does.
DENSE_ENTRIES = 100_000
MOST_ENTRIES = 800_000  # for the interior-point method, which then takes several seconds a round
# Holding t exactly can leave a single feasible point, which rounding then loses. So t may rise, at
# a price that keeps the rise far below the tolerance.
PRICE_OF_HARM = 1e9


class RuleProgramme:
    """The programme above, holding only the states and pairs met so far.

    Row x makes the chances after outcome x sum to 1, and the states' rows follow. Column 0 is t,
    and the pairs' columns follow.
    """

    def __init__(self, likelihood: Floats, loss: Floats, ceiling: Floats, start: Floats) -> None:
        import highspy

        self.scale = risk_scale(likelihood, loss, start)
        self.likelihood, self.loss = likelihood, regret_of(loss) / self.scale
        headroom = (ceiling - loss.min(axis=1)) / self.scale
        # Shifting t by the least headroom keeps large offsets in the loss out of the solver.
        self.ceiling = headroom - headroom.min()
        self.rule = start
        self.mean_risk = np.zeros_like(start)  # each pair's cost, when the mean is minimised
        self.states = self.outcomes = self.actions = np.zeros(0, dtype=np.intp)

        self.highs = highspy.Highs()
        for option, value in HIGHS_OPTIONS.items():
            self.highs.setOptionValue(option, value)
        ones = np.ones(len(start))
        self.highs.addRows(ones.size, ones, ones, 0, [], [], [])
        self.highs.addCol(1, -np.inf, np.inf, 0, [], [])
        self._add_pairs(*np.nonzero(start))
        self._add_states(self._excess(), above=-np.inf)
        self._start_at(start.argmax(axis=1))

    def minimise_worst(self) -> Floats:
        """Minimise t, and return the least favourable prior."""
        weights = self._solve(base_weight=0)
        return weights / weights.sum()

    def minimise_mean(self) -> Floats:
        """Minimise the mean risk with t held, and return weights under which the rule is Bayes.

        Every weight is at least 1/states, so the rule is admissible.
        """
        share = 1 / len(self.loss)
        self.mean_risk = share * self.likelihood.T @ self.loss
        costs = np.r_[PRICE_OF_HARM, self.mean_risk[self.outcomes, self.actions]]
        self.highs.changeColsCost(costs.size, np.arange(costs.size), costs)
        worst = self._excess().max()
        self.highs.changeColBounds(0, worst, np.inf)
        return self._solve(base_weight=share)

    def _start_at(self, chosen: Ints) -> None:
        """Make the chosen actions the first basis, which saves a pivot for every outcome."""
        import highspy

        status, basis = highspy.HighsBasisStatus, highspy.HighsBasis()
        pairs = (chosen[self.outcomes] == self.actions).tolist()
        basis.col_status = [status.kZero, *(status.kBasic if p else status.kLower for p in pairs)]
        basis.row_status = [status.kLower] * chosen.size + [status.kBasic] * self.states.size
        basis.alien = False
        self.highs.setBasis(basis)

    def _excess(self) -> Floats:
        return risk_of(self.likelihood, self.loss, self.rule) - self.ceiling

    def _solve(self, base_weight: float) -> Floats:
        # Each round adds a pair or a state that was not there, so the loop ends.
        while True:
            worst, weights, prices = self._run()
            gains = prices[:, None] - self.mean_risk
            gains -= joint_loss(self.likelihood, self.loss, weights)
            gains[self.outcomes, self.actions] = 0
            # With few outcomes, one action for each would take a round for every action in use.
            each = min(1 + PAIRS_PER_ROUND // len(gains), gains.shape[1])
            best = np.argpartition(-gains, each - 1, axis=1)[:, :each]
            wanting, place = np.nonzero(np.take_along_axis(gains, best, 1) > SOLVER_TOLERANCE)
            self._add_pairs(wanting, best[wanting, place])
            added = self._add_states(self._excess(), above=worst + SOLVER_TOLERANCE)
            if not (added or wanting.size):
                return weights + base_weight

    def _run(self) -> tuple[float, Floats, Floats]:
        """Update the rule; return t, each state's weight and each outcome's price."""
        if not any(self._attempt(*settings) for settings in self._attempts()):
            raise AccuracyError(f"HiGHS could not solve the linear programme; {ADVICE}")
        solution = self.highs.getSolution()
        values, duals = np.array(solution.col_value), np.array(solution.row_dual)
        rule = np.zeros_like(self.rule)
        rule[self.outcomes, self.actions] = np.maximum(values[1:], 0)
        self.rule = rule / rule.sum(axis=1, keepdims=True)
        weights = np.zeros(len(self.loss))
        weights[self.states] = np.maximum(-duals[len(rule) :], 0)
        return values[0], weights, duals[: len(rule)]

    def _attempts(self) -> Iterator[tuple[str, int, int, float, int]]:
        """The solvers to try in turn, each with its most pivots and one of `ATTEMPTS`."""
        states, entries = self.states.size, self.highs.getNumNz()
        # Several times what a healthy solve takes, so that one that cycles moves on.
        patience = 1000 + 50 * states + 10 * len(self.rule)
        if entries > DENSE_ENTRIES:
            yield "simplex", 2 * states + len(self.rule) // 2, *ATTEMPTS[0]
            if entries > MOST_ENTRIES:
                raise InputError(
                    f"the problem is too large to solve: {states:,} states and "
                    f"{self.outcomes.size:,} pairs of outcome and action are in play at once; "
                    "use fewer states or outcomes"
                )
            yield "ipm", patience, *ATTEMPTS[0]
        for attempt in ATTEMPTS:
            yield "simplex", patience, *attempt

    def _attempt(self, solver: str, most: int, method: int, tolerance: float, scaling: int) -> bool:
        self.highs.setOptionValue("solver", solver)
        self.highs.setOptionValue("simplex_strategy", method)
        self.highs.setOptionValue("primal_feasibility_tolerance", tolerance)
        self.highs.setOptionValue("dual_feasibility_tolerance", tolerance)
        self.highs.setOptionValue("simplex_scale_strategy", scaling)
        self.highs.setOptionValue("simplex_iteration_limit", most)
        self.highs.run()
        solved = self.highs.getModelStatus().name == "kOptimal"
        if not solved:
            self.highs.clearSolver()
        return solved

    def _entries(self, states: Ints, outcomes: Ints, actions: Ints) -> Floats:
        return self.likelihood[np.ix_(states, outcomes)] * self.loss[np.ix_(states, actions)]

    def _add_pairs(self, outcomes: Ints, actions: Ints) -> None:
        size, height = outcomes.size, self.states.size + 1
        values = np.c_[np.ones(size), self._entries(self.states, outcomes, actions).T]
        rows = np.tile(len(self.rule) - 1 + np.arange(height), (size, 1))
        rows[:, 0] = outcomes
        bounds = np.zeros(size), np.full(size, np.inf)
        self.highs.addCols(size, self.mean_risk[outcomes, actions], *bounds, *_packed(values, rows))
        self.outcomes, self.actions = np.r_[self.outcomes, outcomes], np.r_[self.actions, actions]

    def _add_states(self, excess: Floats, above: float) -> bool:
        """Add the worst state and a spread of the others whose excess is above the level."""
        excess[self.states] = -np.inf
        neglected = np.flatnonzero(excess > above)
        if not neglected.size:
            return False
        # Neighbours on a grid say nearly the same thing, so a spread does more than the top few.
        spread = neglected[:: 1 + neglected.size // STATES_PER_ROUND]
        states = np.union1d(spread, [excess.argmax()])
        size, columns = states.size, np.arange(self.outcomes.size + 1)
        values = np.c_[-np.ones(size), self._entries(states, self.outcomes, self.actions)]
        bounds = np.full(size, -np.inf), self.ceiling[states]
        self.highs.addRows(size, *bounds, *_packed(values, columns))
        self.states = np.r_[self.states, states]
        return True


def _packed(values: Floats, places: Ints) -> tuple[int, Ints, Ints, Floats]:
    """Rows of coefficients with their places, in the compressed form that HiGHS takes."""
    starts = values.shape[1] * np.arange(len(values))
    return values.size, starts, np.broadcast_to(places, values.shape).ravel(), values.ravel()
