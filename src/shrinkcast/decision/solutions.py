"""The answers to decision problems, each carrying the means to check it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import ArrayLike

from shrinkcast.decision import checks
from shrinkcast.decision.summary import (
    Summary,
    Table,
    chosen_actions,
    measure,
    prior_table,
    rule_table,
    tidy,
)
from shrinkcast.numerics.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class DiscretePrior(NamedTuple):
    """A prior on finitely many values of θ."""

    atoms: Floats
    weights: Floats


class WorstCase(NamedTuple):
    """A rule's risk is `risk` at `theta`, and at most `upper` over the whole range.

    That bound is proved if `certified`, and otherwise rests on an estimate of the risk's curvature.
    """

    theta: float | tuple[float, ...]
    risk: float
    upper: float
    certified: bool


@dataclass(frozen=True, eq=False)
class Admissibility:
    """Either a `prior`, all positive, under which the rule is Bayes, or a `better_rule`.

    The better rule dominates the given one and is itself admissible.
    """

    admissible: bool
    prior: Floats | None
    better_rule: Floats | None

    def __bool__(self) -> bool:
        return self.admissible


@dataclass(frozen=True, eq=False, repr=False)
class _Solution:
    problem: Any
    """The problem that was solved. Its module imports this one, so its type is not named here."""
    rule: Floats
    prior: Any
    lower: float
    upper: float
    regret: bool

    @property
    def gap(self) -> float:
        """How far the rule's largest risk can be from the least possible."""
        return self.upper - self.lower

    def action(self, outcome: Hashable) -> Any:
        """What to do after an outcome: a number, or the chance of each listed action."""
        position = checks.position(outcome, self.problem.outcomes, "outcome")
        return self._advice(self.rule[position])

    def summary(self) -> Summary:
        """The sentences and tables that the solution is displayed with."""
        raise NotImplementedError

    def plot_risk(
        self, rules: Mapping[str, ArrayLike] | None = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot the minimax rule's risk, beside that of any other named rules."""
        return self.problem.plot_risk(self._beside(rules), regret=self.regret, ax=ax)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def _beside(self, rules: Mapping[str, ArrayLike] | None) -> dict[str, ArrayLike]:
        return {"minimax": self.rule, **dict(checks.named_rules({} if rules is None else rules))}

    def _advice(self, row: Floats) -> Any:
        actions = self.problem.actions
        return float(row) if actions is None else chosen_actions(row, actions)

    def _summary(self, caveats: list[str], prior: Table) -> Summary:
        word = measure(self.regret)
        sentences = [
            f"Minimax {word}: {self.upper:.6g}.",
            f"This rule's {word} is at most {self.upper:.9g}; "
            f"no rule can guarantee less than {self.lower:.9g}.",
        ]
        rule = rule_table("Minimax rule", self.problem.outcomes, self.problem.actions, self.rule)
        return Summary(sentences + caveats, [rule, prior])


@dataclass(frozen=True, eq=False, repr=False)
class Minimax(_Solution):
    """A minimax `rule` (outcomes × actions) and a least favourable `prior` (a weight a state).

    The minimax risk, or regret, lies between `lower`, the prior's Bayes risk, and `upper`, the
    rule's largest risk.
    """

    prior: Floats

    def summary(self) -> Summary:
        """The sentences and tables that the solution is displayed with."""
        return self._summary([], prior_table("state", self.problem.states, self.prior))

    def plot_prior(self, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the least favourable prior."""
        from shrinkcast.report import decision_plots

        return decision_plots.prior_weights(self.problem.states, self.prior, ax)

    def plot_risk_set(
        self, rules: Mapping[str, ArrayLike] | None = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """With two states, plot every rule's risks, this rule, and the prior's supporting line."""
        from shrinkcast.report import decision_plots

        problem, regret = self.problem, self.regret
        corners = problem.risk_set(regret=regret)
        risks = {
            name: problem.risk(rule, regret=regret) for name, rule in self._beside(rules).items()
        }
        return decision_plots.risk_set(problem.states, corners, self.prior, risks, regret, ax)


@dataclass(frozen=True, eq=False, repr=False)
class ContinuousMinimax(_Solution):
    """A minimax `rule` and a least favourable `prior`, with `.atoms` and `.weights`.

    The minimax risk, or regret, lies between `lower`, the prior's Bayes risk, and `upper`, a bound
    on the rule's risk over the whole range. That bound is proved if `certified`, and otherwise
    rests on an estimate of the risk's curvature.
    """

    prior: DiscretePrior
    certified: bool

    def action(self, outcome: Hashable) -> Any:
        """What to do after an outcome. Between quadrature nodes, it is the prior's Bayes action."""
        (seen,) = checks.listed([outcome], "outcome")
        if self.problem.uses_quadrature and seen not in self.problem.outcomes:
            return self._advice(self.problem.bayes(self.prior, [seen])[0])
        return super().action(seen)

    def summary(self) -> Summary:
        """The sentences and tables that the solution is displayed with."""
        how = "proved" if self.certified else "checked numerically"
        given = ", given the quadrature over outcomes" * self.problem.uses_quadrature
        prior = prior_table("θ", tidy(self.prior.atoms), self.prior.weights)
        return self._summary([f"The upper bound is {how} over the whole range{given}."], prior)

    def plot_prior(self, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the least favourable prior."""
        from shrinkcast.report import decision_plots

        return decision_plots.prior_atoms(*self.prior, self.problem.parameter_range, ax)
