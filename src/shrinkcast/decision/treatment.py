"""Choosing between two Bernoulli arms after n trials of each, under minimax regret.

The full problem has two parameters and (n + 1)² outcomes. It reduces exactly to one parameter, the
effect δ = p_B − p_A with p_A + p_B = 1, and three outcomes: A ahead, a tie, or B ahead.

Lower bound. On that line the lead S = X_B − X_A is sufficient, with S + n ~ Binomial(2n, p_B).
Under a prior on ±δ with equal weights, the Bayes rule reads only the sign of S.

Upper bound. Take the rule that picks the leader and tosses a coin at a tie, and fix δ > 0. S is a
sum of n steps in {−1, 0, 1}; let t be the chance that a step is not 0, and S′ the sum of n − 1
steps. The chance of picking A has derivative n (P(S′ = 1) − P(S′ = −1))/4 ≥ 0 in t. And t is
largest when p_A + p_B = 1, so no pair of rates is worse than those on the line.

Effects beyond 4/√n are left out: by Hoeffding's inequality their regret is at most
δ exp(−n δ²/2) < 0.002/√n, and the minimax regret is above 0.12/√n.
"""

from bisect import bisect_left
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shrinkcast.decision import checks
from shrinkcast.decision.continuous import TOLERANCE, ContinuousProblem
from shrinkcast.decision.solutions import ContinuousMinimax, DiscretePrior
from shrinkcast.decision.summary import Summary
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Floats

MOST_TRIALS = 10_000_000_000
OUTCOMES = ("A ahead", "tie", "B ahead")
FOLLOW_THE_LEADER = ((1, 0), (0.5, 0.5), (0, 1))


class TreatmentMinimax(ContinuousMinimax):
    """The minimax regret rule for two arms, with bounds for all rules and all pairs of rates."""

    problem: "TreatmentChoice"

    @property
    def rates(self) -> Floats:
        """The least favourable prior's atoms as pairs of rates, a row (p_A, p_B) for each."""
        return (1 + np.outer(self.prior.atoms, [-1, 1])) / 2

    def action(self, outcome: Hashable) -> Any:
        """The chance of picking each arm, after `(successes of A, successes of B)` or a lead."""
        (seen,) = checks.listed([outcome], "outcome")
        if isinstance(seen, str):
            return super().action(seen)
        if not isinstance(seen, tuple) or len(seen) != 2:
            raise InputError(
                f"outcome must be a pair, (successes of A, successes of B), or one of {OUTCOMES}"
            )
        a, b = (checks.count(count, "a count of successes", 0, self.problem.n) for count in seen)
        return super().action(OUTCOMES[1 + np.sign(b - a)])

    def summary(self) -> Summary:
        """The sentences and tables that the solution is displayed with."""
        sentences, tables = super().summary()
        meaning = (
            "It holds for every pair of rates. The arm with more successes is ahead, and θ is "
            "B's rate minus A's, at the hardest rates, (1 ∓ θ)/2."
        )
        return Summary([*sentences, meaning], tables)


class TreatmentChoice(ContinuousProblem):
    """The reduced problem, which `treatment_choice` makes. Its loss is already the regret.

    `minimax` and `regret_at` speak for the full problem, and the other methods for the reduced one.
    """

    def __init__(self, n: int) -> None:
        self.n = checks.count(n, "n", most=MOST_TRIALS)
        self._reach = min(1, 4 / self.n**0.5)
        super().__init__(
            self._chances,
            lambda effect, arm: np.maximum(effect if arm == "A" else -effect, 0),
            parameter_range=(-self._reach, self._reach),
            outcomes=OUTCOMES,
            actions=("A", "B"),
            curvature=self._curvature,
        )

    def minimax(self, regret: bool = True, *, tolerance: float = TOLERANCE) -> TreatmentMinimax:
        """The minimax regret rule, with bounds that hold for all rules and all pairs of rates."""
        found = super().minimax(tolerance=tolerance)
        # The reduction needs exact symmetry. Averaging with the mirror image can only lower the
        # rule's largest regret, and the mirrored prior's Bayes risk is computed afresh.
        rule = (found.rule + found.rule[::-1, ::-1]) / 2
        effect = found.prior.weights @ np.abs(found.prior.atoms)
        prior = DiscretePrior(np.array([-effect, effect]), np.array([0.5, 0.5]))
        lower = self.bayes_risk(prior)
        return TreatmentMinimax(self, rule, prior, lower, found.upper, True, found.certified)

    def regret_at(self, rule: ArrayLike, rate_a: float, rate_b: float) -> float:
        """The rule's regret at any two rates, summed over the counts without the reduction.

        >>> keep_a_at_a_tie = ["A", "A", "B"]
        >>> round(treatment_choice(1).regret_at(keep_a_at_a_tie, 0.25, 0.5), 9)
        0.15625
        """
        from scipy.stats import binom

        a, b = checks.number(rate_a, "rate_a"), checks.number(rate_b, "rate_b")
        if not (0 <= a <= 1 and 0 <= b <= 1):
            raise InputError(f"rate_a and rate_b must lie between 0 and 1; got {a} and {b}")
        # By Bernstein's inequality, A's counts beyond this reach have a chance below 1e-20.
        n, reach = self.n, 10 * (self.n * a * (1 - a)) ** 0.5 + 40
        x = np.arange(max(0, int(n * a - reach)), min(n, int(n * a + reach)) + 1)
        leads = [binom.cdf(x - 1, n, b), binom.pmf(x, n, b), binom.sf(x, n, b)] @ binom.pmf(x, n, a)
        return float(leads @ self._as_rule(rule) @ [max(b - a, 0), max(a - b, 0)])

    def _chances(self, effect: Floats, outcome: np.ndarray) -> Floats:
        n = self.n
        a_ahead, b_ahead = (special.betainc(n + 1, n, (1 + d) / 2) for d in (-effect, effect))
        tie = np.maximum(1 - a_ahead - b_ahead, 0)
        return np.select([outcome == name for name in OUTCOMES], [a_ahead, tie, b_ahead])

    def _curvature(self, rule: Floats) -> float:
        # R = max(δ, 0) − δ P, where P is the chance of picking B. With I the Fisher information,
        # |P′| ≤ √I/2 and |P″| ≤ I. Bernstein's form of P shows that I = 4n² serves as well.
        n, reach = self.n, self._reach
        information = 2 * n / max(1 - reach**2, 1 / (2 * n))
        return information**0.5 + reach * information


def treatment_choice(n: int) -> TreatmentChoice:
    """Choose arm A or B after n trials of each. The regret is the success rate forgone.

    θ is the effect p_B − p_A, at the hardest rates for that effect, (1 ∓ θ)/2. The minimax rule
    is Stoye's: pick the arm with more successes, and toss a coin at a tie.

    >>> solution = treatment_choice(10_000).minimax()
    >>> solution.action("tie"), round(solution.upper, 6)
    ({'A': 0.5, 'B': 0.5}, 0.001202)
    >>> solution.action((412, 437))  # the successes of A and of B
    {'B': 1.0}
    """
    return TreatmentChoice(n)


def trials_for_regret(regret: float) -> int:
    """The fewest trials an arm for which the minimax regret is at most `regret`.

    >>> trials_for_regret(0.001)  # a tenth of a percentage point
    14446
    """

    def enough(n: int) -> bool:
        worst = TreatmentChoice(n).worst_case(FOLLOW_THE_LEADER, tolerance=1e-10)
        return worst.risk <= regret

    checks.positive(regret, "regret")
    # √n × regret falls from 0.125 to its normal limit, which so gives n to within one or two.
    normal_limit = max(0.16997120747990366 / 2**0.5 / regret, 1) ** 2 if regret > 1e-9 else np.inf
    if normal_limit > MOST_TRIALS / 2:
        raise InputError(
            f"a regret of {regret} needs billions of trials an arm; ask for 2e-6 or more"
        )
    margin = 2 + int(1e-8 * normal_limit)
    sizes = range(max(1, int(normal_limit) - margin), int(normal_limit) + margin + 1)
    return sizes[bisect_left(sizes, True, key=enough)]
