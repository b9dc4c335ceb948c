"""Decision problems with finitely many states, outcomes and actions."""

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.decision import checks, games, sufficiency, tables
from shrinkcast.decision.risk_set import risk_polygon
from shrinkcast.decision.solutions import Admissibility, Minimax
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CELLS = 10_000_000  # in the likelihood, the loss or a rule
# The linear programme has a row for each outcome, and dense ones for the states that matter.
MOST_OUTCOMES_TO_SOLVE = 20_000
MOST_CELLS_TO_SOLVE = 1_000_000
MOST_OF_BOTH_TO_SOLVE = 500  # states or outcomes, whichever are fewer


class Problem:
    """Nature picks a state, an outcome is seen, and an action incurs a loss.

    `likelihood` is states × outcomes, with rows that sum to 1. `loss` is states × actions, or a
    function `loss(state, action)` of arrays, if `states` and `actions` are numbers.
    `states`, `outcomes` and `actions` are optional names, by default 0, 1, 2, ...

    Wherever a rule is asked for, give a table of chances (outcomes × actions, with rows that sum
    to 1) or a list with one action for each outcome. When the loss is a function, that list may
    hold any numbers.

    >>> screening = Problem(
    ...     likelihood=[[0.9, 0.1], [0.2, 0.8]],
    ...     loss=[[0, 1], [4, 0]],
    ...     states=["well", "ill"],
    ...     outcomes=["negative", "positive"],
    ...     actions=["wait", "treat"],
    ... )
    >>> screening.risk(["wait", "treat"]).tolist()
    [0.1, 0.8]
    >>> round(screening.minimax().upper, 4)
    0.4706
    """

    def __init__(
        self,
        likelihood: ArrayLike,
        loss: ArrayLike | Callable[[Floats, Floats], ArrayLike],
        *,
        states: Any = None,
        outcomes: Any = None,
        actions: Any = None,
    ) -> None:
        chances = checks.table(likelihood, "likelihood", "states × outcomes")
        self.likelihood = checks.probabilities(chances, "likelihood")
        self.states = checks.names(states, "states", len(chances))
        self.outcomes = checks.names(outcomes, "outcomes", chances.shape[1])
        self._loss_function = loss if callable(loss) else None
        if callable(loss):
            if states is None or actions is None:
                raise InputError("loss is a function, so give the numeric `states` and `actions`")
            self.actions = checks.names(actions, "actions")
            self._check_size(MOST_CELLS)
            self.loss = self._loss_at(checks.vector(self.actions, "actions"))
        else:
            self.loss = checks.table(loss, "loss", "states × actions")
            if len(self.loss) != len(chances):
                raise InputError(
                    f"likelihood has {len(chances)} rows but loss has {len(self.loss)}; "
                    "each needs one row for each state"
                )
            self.actions = checks.names(actions, "actions", self.loss.shape[1])
            self._check_size(MOST_CELLS)

    def __repr__(self) -> str:
        sizes = len(self.states), len(self.outcomes), len(self.actions)
        return "<Problem: {} states, {} outcomes, {} actions>".format(*sizes)

    def risk(self, rule: ArrayLike, *, regret: bool = False) -> Floats:
        """The expected loss in each state, R(s) = Σ p(x|s) d(x, a) L(s, a).

        With `regret`, the loss of the best action for the state is taken off.
        """
        if self._loss_function and (estimates := self._as_estimates(rule)) is not None:
            risk = np.einsum("sx,sx->s", self.likelihood, self._loss_at(estimates))
            return risk - regret * self.loss.min(axis=1)
        return tables.risk_of(self.likelihood, self._loss(regret), self._as_table(rule))

    def dominates(self, rule: ArrayLike, other: ArrayLike) -> bool:
        """Whether `rule` has no higher risk than `other` in any state, and lower in some."""
        first, second = self.risk(rule), self.risk(other)
        margin = games.negligible_risk(self.loss, self.risk(other, regret=True))
        return bool((first <= second + margin).all() and (first < second - margin).any())

    def posterior(self, prior: ArrayLike, outcome: Hashable | None = None) -> Floats:
        """π(s|x) ∝ π(s) p(x|s) after one outcome, or as a table of outcomes × states.

        In the table, an outcome that the prior rules out has a row of NaN.
        """
        joint = self.likelihood.T * self._as_prior(prior)
        if outcome is not None:
            joint = joint[checks.position(outcome, self.outcomes, "outcome")]
            if not joint.any():
                raise InputError(f"outcome {outcome!r} cannot happen under this prior")
        with np.errstate(invalid="ignore"):
            return joint / joint.sum(axis=-1, keepdims=True)

    def bayes(self, prior: ArrayLike) -> Floats:
        """The rule that takes, after each outcome, the action of least posterior loss.

        Ties go to the action that is best over all states equally, which makes the rule
        admissible even when the prior has zero weights.
        """
        regret = self._loss(regret=True)
        expected = tables.joint_loss(self.likelihood, regret, self._as_prior(prior))
        tied = expected <= expected.min(axis=1, keepdims=True) * (1 + 1e-12)
        chosen = np.where(tied, self.likelihood.T @ regret, np.inf).argmin(axis=1)
        return tables.certain_rule(chosen, len(self.actions))

    def bayes_risk(
        self, prior: ArrayLike, rule: ArrayLike | None = None, *, regret: bool = False
    ) -> float:
        """The risk averaged over the prior: of `rule`, or else of the Bayes rule."""
        weights = self._as_prior(prior)
        if rule is None:
            return tables.bayes_risk_of(self.likelihood, self._loss(regret), weights)
        return float(weights @ self.risk(rule, regret=regret))

    def minimax(self, regret: bool = False) -> Minimax:
        """An admissible rule whose largest risk, or regret, is least, and the proof that it is.

        By weak duality the minimax value lies between `.lower`, which is `bayes_risk(.prior)`,
        and `.upper`, which is `risk(.rule).max()`. By von Neumann's theorem the two meet.
        """
        self._check_solvable()
        rule, prior = games.solve_minimax(self.likelihood, self._loss(regret))
        upper = float(self.risk(rule, regret=regret).max())
        lower = min(self.bayes_risk(prior, regret=regret), upper)  # rounding can cross them
        return Minimax(self, rule, prior, lower, upper, bool(regret))

    def admissibility(self, rule: ArrayLike) -> Admissibility:
        """Find a positive prior under which the rule is Bayes, or a rule that dominates it.

        In a finite problem exactly one of the two exists. A change in risk below about 1e-7 of
        the rule's regret counts as none.

        >>> guess = Problem([[0.7, 0.3], [0.3, 0.7]], [[0, 1], [1, 0]])
        >>> guess.admissibility([0, 1]).admissible, guess.admissibility([1, 0]).admissible
        (True, False)
        """
        self._check_solvable()
        prior, better = games.solve_admissibility(self.likelihood, self.loss, self._as_table(rule))
        return Admissibility(prior is not None, prior, better)

    def sufficient_statistic(self) -> Ints:
        """The minimal sufficient statistic, as a group number for each outcome.

        Two outcomes share a group when their likelihoods are proportional.

        >>> two_tosses = [[(1 - p) ** 2, p * (1 - p), p * (1 - p), p**2] for p in (0.2, 0.6)]
        >>> Problem(two_tosses, [[0, 1], [1, 0]]).sufficient_statistic().tolist()
        [0, 1, 1, 2]
        """
        return sufficiency.minimal_statistic(self.likelihood)

    def is_sufficient(self, statistic: Any) -> bool:
        """Whether the outcome, given the statistic, has the same distribution in every state.

        A statistic is a list with a value for each outcome, or a function of the outcome's name.
        """
        return sufficiency.first_confusion(self.likelihood, self._as_statistic(statistic)) is None

    def equivalent_rule(self, rule: ArrayLike, statistic: Any = None) -> Floats:
        """A randomised rule that sees only a sufficient statistic, yet has the rule's risk.

        It draws an outcome given the statistic (by default the minimal one) and applies the rule.
        """
        groups = self._as_sufficient(statistic)
        return sufficiency.conditional_mean(self.likelihood, groups, self._as_table(rule))

    def rao_blackwell(self, rule: ArrayLike, statistic: Any = None) -> Floats:
        """E[δ(X) | T], the rule averaged given a sufficient statistic (by default the minimal one).

        A list of numeric actions gives a list of mean actions, whose risk is no higher if the loss
        is convex in the action (Jensen's inequality). Any other rule gives `equivalent_rule`.
        """
        estimates = self._as_estimates(rule)
        if estimates is None:
            return self.equivalent_rule(rule, statistic)
        groups = self._as_sufficient(statistic)
        return sufficiency.conditional_mean(self.likelihood, groups, estimates[:, None])[:, 0]

    def mean_action(self, rule: ArrayLike) -> Floats:
        """The mean action after each outcome, for a randomised rule over numeric actions."""
        return self._as_table(rule) @ checks.vector(self.actions, "actions")

    def risk_set(self, *, regret: bool = False) -> Floats:
        """With two states, the corners of the polygon of all rules' risks, anticlockwise."""
        if len(self.states) != 2:
            raise InputError(
                f"a risk set needs two states, and this problem has {len(self.states)}; "
                "plot_risk shows any number"
            )
        return risk_polygon(self.likelihood, self._loss(regret))

    def plot_risk(
        self, rules: Mapping[str, ArrayLike], *, regret: bool = False, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot the risk of each named rule against the state."""
        from shrinkcast.report import decision_plots

        risks = {name: self.risk(rule, regret=regret) for name, rule in checks.named_rules(rules)}
        return decision_plots.risk_curves(self.states, risks, regret, ax)

    def _loss(self, regret: bool) -> Floats:
        return tables.regret_of(self.loss) if regret else self.loss

    def _loss_at(self, actions: Floats) -> Floats:
        assert self._loss_function is not None
        states = checks.vector(self.states, "states")[:, None]
        shape = (len(states), actions.size)
        losses = checks.evaluate(self._loss_function, "loss", (states, actions), shape)
        return checks.table(losses, "loss", "states × actions")

    def _as_prior(self, prior: ArrayLike) -> Floats:
        return checks.distribution(prior, "prior", len(self.states), "state")

    def _as_table(self, rule: ArrayLike) -> Floats:
        return checks.rule_table(rule, len(self.outcomes), self.actions)

    def _as_estimates(self, rule: ArrayLike) -> Floats | None:
        """The rule as a number for each outcome, if that is what it is."""
        chosen = checks.action_list(rule, len(self.outcomes))
        numeric = chosen is not None and checks.all_numeric(chosen)
        return checks.vector(chosen, "rule") if numeric else None

    def _as_statistic(self, statistic: Any) -> Ints:
        given = map(statistic, self.outcomes) if callable(statistic) else statistic
        values = checks.listed(given, "statistic")
        if len(values) != len(self.outcomes):
            raise InputError(
                f"statistic needs {len(self.outcomes)} values, one for each outcome; "
                f"got {len(values)}"
            )
        return sufficiency.numbered(values)

    def _as_sufficient(self, statistic: Any) -> Ints:
        if statistic is None:
            return self.sufficient_statistic()
        groups = self._as_statistic(statistic)
        if confused := sufficiency.first_confusion(self.likelihood, groups):
            first, second = (self.outcomes[position] for position in confused)
            raise InputError(
                f"statistic is not sufficient: it merges outcomes {first!r} and {second!r}, whose "
                "likelihoods are not proportional; leave it out to use the minimal one"
            )
        return groups

    def _check_size(self, most: int) -> None:
        states, outcomes, actions = len(self.states), len(self.outcomes), len(self.actions)
        if max(states * outcomes, states * actions, outcomes * actions) > most:
            raise InputError(
                f"{states:,} states, {outcomes:,} outcomes and {actions:,} actions are too many: "
                f"the product of any two may be at most {most:,}; use a coarser grid"
            )

    def _check_solvable(self) -> None:
        self._check_size(MOST_CELLS_TO_SOLVE)
        if len(self.outcomes) > MOST_OUTCOMES_TO_SOLVE:
            raise InputError(
                f"{len(self.outcomes):,} outcomes are past the limit of "
                f"{MOST_OUTCOMES_TO_SOLVE:,}; merge them by a sufficient statistic"
            )
        if min(self.likelihood.shape) > MOST_OF_BOTH_TO_SOLVE:
            raise InputError(
                f"{len(self.states):,} states and {len(self.outcomes):,} outcomes are too many to "
                f"solve: one of the two must be at most {MOST_OF_BOTH_TO_SOLVE}; use a coarser grid"
            )
