"""Decision problems whose parameter ranges over an interval or a rectangle."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.decision import checks, supremum
from shrinkcast.decision.exchange import Search, check_convex
from shrinkcast.decision.model import Model
from shrinkcast.decision.solutions import ContinuousMinimax, DiscretePrior, WorstCase
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_OUTCOMES = 5_000
MOST_ACTIONS = 1_000
TOLERANCE = 1e-6
LEAST_TOLERANCE = 1e-10


class ContinuousProblem:
    """A decision problem for your own family, loss and range of one or two parameters.

    Args:
        likelihood: `likelihood(theta, x)`: the probability, or density, of the outcomes `x`. Both
            are arrays that broadcast. With two parameters, or pairs as outcomes, unpack them: `p, q
            = theta`.
        loss: `loss(theta, action)`, likewise. Listed `actions` are passed one at a time.
        parameter_range: `(low, high)`, or a list of two such ranges.
        outcomes: Every possible outcome, or quadrature nodes for a continuous one.
        widths: For a density, the quadrature weights: the spacing of the nodes, if it is even.
        actions: A list, with which a rule is a table of chances, outcomes × actions.
        action_range: `(low, high)`, in place of `actions`. The loss must then be convex in the
            action, and a rule is one number for each outcome.
        curvature: Optional: `curvature(rule)` returns a proved bound on −∂²R/∂θ² over the range,
            for each parameter. Upper bounds are then proved as well; otherwise they are numerical.

    >>> from scipy.stats import binom
    >>> rate = ContinuousProblem(
    ...     likelihood=lambda theta, x: binom.pmf(x, 4, theta),
    ...     loss=lambda theta, action: (theta - action) ** 2,
    ...     parameter_range=(0, 1),
    ...     outcomes=range(5),
    ...     action_range=(0, 1),
    ... )
    >>> rate.minimax().rule.round(3).tolist()
    [0.167, 0.333, 0.5, 0.667, 0.833]
    """

    def __init__(
        self,
        likelihood: Callable[[Any, Any], ArrayLike],
        loss: Callable[[Any, Any], ArrayLike],
        *,
        parameter_range: ArrayLike,
        outcomes: Any,
        widths: ArrayLike | None = None,
        actions: Any = None,
        action_range: ArrayLike | None = None,
        curvature: Callable[[Floats], ArrayLike] | None = None,
    ) -> None:
        if not (callable(likelihood) and callable(loss)):
            raise InputError("likelihood and loss must be functions; for tables, use Problem")
        if (actions is None) == (action_range is None):
            raise InputError("give either `actions`, a list, or `action_range`, as (low, high)")
        self.outcomes = checks.names(outcomes, "outcomes")
        checks.count(len(self.outcomes), "the number of outcomes", most=MOST_OUTCOMES)
        self.actions = None if actions is None else checks.names(actions, "actions")
        checks.count(len(self.actions or [0]), "the number of actions", most=MOST_ACTIONS)
        self.parameter_range = _ranges(parameter_range, "parameter_range", most=2)
        self._model = Model(
            likelihood,
            loss,
            self.parameter_range,
            _outcome_array(self.outcomes),
            None if widths is None else _widths(widths, len(self.outcomes)),
            self.actions,
            None if action_range is None else _ranges(action_range, "action_range", most=1)[0],
            curvature,
        )
        probes = supremum.points_of([np.linspace(a, b, 9) for a, b in self.parameter_range])
        self._model.chances(probes)
        if self.actions is None:
            check_convex(self._model, probes)

    def __repr__(self) -> str:
        box = " × ".join(f"[{low:.6g}, {high:.6g}]" for low, high in self.parameter_range)
        return f"<{type(self).__name__}: θ in {box}, {len(self.outcomes)} outcomes>"

    @property
    def uses_quadrature(self) -> bool:
        """Whether the outcomes are nodes that stand for a continuous observation."""
        return self._model.widths is not None

    def risk(self, rule: ArrayLike, theta: ArrayLike, *, regret: bool = False) -> Floats:
        """The rule's risk, or regret, at each value of θ (each pair, with two parameters)."""
        return self._model_for(regret).risk(self._as_points(theta, "theta"), self._as_rule(rule))

    def bayes(self, prior: tuple[ArrayLike, ArrayLike], outcomes: Any = None) -> Floats:
        """The Bayes rule for a prior `(atoms, weights)`.

        With `outcomes`, it is evaluated at those, which for a density need not be nodes. After an
        outcome that the prior rules out, every action is Bayes and the one given is arbitrary.
        """
        atoms, weights = self._as_prior(prior)
        if outcomes is None:
            return self._model.bayes(atoms, weights[:, None] * self._model.chances(atoms))
        seen, known = _outcome_array(checks.listed(outcomes, "outcomes")), self._model.outcomes
        if seen.shape[:-1] != known.shape[:-1] or (seen.dtype.kind == "U") != (
            known.dtype.kind == "U"
        ):
            raise InputError(f"each outcome must have the form of {self.outcomes[0]!r}")
        joint = weights[:, None] * self._model.density(atoms, seen)
        if not joint.any(axis=0).all():
            raise InputError(
                "an outcome has zero probability, to machine precision, under the prior"
            )
        return self._model.bayes(atoms, joint)

    def bayes_risk(self, prior: tuple[ArrayLike, ArrayLike], *, regret: bool = False) -> float:
        """The Bayes risk of a prior `(atoms, weights)`: a lower bound on the minimax risk."""
        return self._model_for(regret).bayes_risk(*self._as_prior(prior))

    def worst_case(
        self, rule: ArrayLike, *, regret: bool = False, tolerance: float = TOLERANCE
    ) -> WorstCase:
        """The rule's largest risk over the whole range: an upper bound on the minimax risk."""
        search = self._search(regret, tolerance)
        point, risk, upper = search.worst_case(self._as_rule(rule))
        theta = float(point[0]) if point.size == 1 else tuple(point.tolist())
        return WorstCase(theta, risk, upper, search.model.curvature is not None)

    def minimax(self, regret: bool = False, *, tolerance: float = TOLERANCE) -> ContinuousMinimax:
        """A minimax rule and a least favourable prior, with bounds a relative `tolerance` apart.

        `.lower` is `bayes_risk(.prior)` and `.upper` is `worst_case(.rule).upper`.
        """
        search = self._search(regret, tolerance)
        (rule, atoms, weights, lower), upper = search.minimax()
        prior = DiscretePrior(atoms[:, 0] if atoms.shape[1] == 1 else atoms, weights)
        certified = search.model.curvature is not None
        return ContinuousMinimax(self, rule, prior, lower, upper, bool(regret), certified)

    def plot_risk(
        self, rules: Mapping[str, ArrayLike], *, regret: bool = False, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot the risk of each named rule over the range of a single parameter."""
        from shrinkcast.report import decision_plots

        if len(self.parameter_range) != 1:
            raise InputError("a risk curve needs one parameter; evaluate `risk` on a grid instead")
        grid = supremum.information_grid(self._model.chances, self.parameter_range)
        (theta,) = supremum.scanning_grid(grid)
        risks = {
            name: self.risk(rule, theta, regret=regret) for name, rule in checks.named_rules(rules)
        }
        return decision_plots.risk_curves(theta.tolist(), risks, regret, ax)

    def _model_for(self, regret: bool) -> Model:
        # The user's curvature is that of the risk, and says nothing about the regret.
        return replace(self._model, regret=True, curvature=None) if regret else self._model

    def _search(self, regret: bool, tolerance: float) -> Search:
        if not LEAST_TOLERANCE <= checks.number(tolerance, "tolerance") < 1:
            raise InputError(f"tolerance must be between {LEAST_TOLERANCE} and 1; got {tolerance}")
        return Search(self._model_for(regret), tolerance)

    def _as_points(self, theta: ArrayLike, argument: str) -> Floats:
        points = checks.numbers(theta, argument)
        size = len(self.parameter_range)
        points = np.atleast_1d(points)[..., None] if size == 1 else np.atleast_2d(points)
        if points.ndim != 2 or points.shape[1] != size or not points.size:
            raise InputError(f"{argument} must be a list of {'numbers' if size == 1 else 'pairs'}")
        return points

    def _as_prior(self, prior: tuple[ArrayLike, ArrayLike]) -> tuple[Floats, Floats]:
        if not isinstance(prior, tuple | list) or len(prior) != 2:
            raise InputError("prior must be a pair, (atoms, weights)")
        atoms = self._as_points(prior[0], "the prior's atoms")
        low, high = self.parameter_range.T
        if not ((low <= atoms) & (atoms <= high)).all():
            raise InputError("the prior's atoms must lie within parameter_range")
        return atoms, checks.distribution(prior[1], "prior", len(atoms), "atom")

    def _as_rule(self, rule: ArrayLike) -> Floats:
        if self.actions is not None:
            return checks.rule_table(rule, len(self.outcomes), self.actions)
        actions = checks.vector(rule, "rule")
        checks.action_list(actions, len(self.outcomes))
        return actions


def _ranges(given: ArrayLike, argument: str, most: int) -> Floats:
    ends = np.atleast_2d(checks.numbers(given, argument))
    if ends.shape[1:] != (2,) or len(ends) > most:
        raise InputError(f"{argument} must be (low, high){', or two such' * (most > 1)}")
    if not (np.isfinite(ends).all() and (ends[:, 0] < ends[:, 1]).all()):
        raise InputError(f"{argument} must be finite, with low below high; got {ends.tolist()}")
    return ends


def _outcome_array(outcomes: checks.Names) -> np.ndarray:
    """The outcomes as the likelihood takes them: a vector, or one for each part of a tuple."""
    try:
        return np.array(outcomes).T
    except ValueError:
        raise InputError("outcomes must be single values, or tuples of one length") from None


def _widths(given: ArrayLike, outcomes: int) -> Floats:
    widths = checks.vector(given, "widths")
    if widths.size not in (1, outcomes) or (widths <= 0).any():
        raise InputError(f"widths must be one positive number, or {outcomes}: one for each outcome")
    return widths
