"""What a prior must define, and what it may."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from shrinkcast.model.claims import Claim, Status
from shrinkcast.model.design import Design
from shrinkcast.model.guard import GuardKind
from shrinkcast.model.likelihood import Likelihood, PriorFacts
from shrinkcast.model.nodes import Nodes
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.model.targets import Target, Toward, as_target
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks


class Prior(ABC):
    """A prior for the true values. Given its hyperparameters, it is a short conjugate mixture."""

    toward: Toward = None

    guard_kind: GuardKind = "forecasts"
    least_residual_df: float = 3
    """The least p − q at which the prior shrinks. A smaller group keeps its raw numbers."""
    sampled = False
    """Whether its nodes are a sample, good to a few digits, and not a quadrature rule."""
    merges = False
    """Whether a row's components may be merged. That adds error, but less than sampling does."""

    def __post_init__(self) -> None:
        as_target(self.toward)

    @abstractmethod
    def integrate(
        self, likelihood: Likelihood, table: Chunks[StandardisedRows], design: Design
    ) -> tuple[Nodes, Floats]:
        """The posterior's nodes, and each group's log marginal, which is 0 if it has no rows."""

    @abstractmethod
    def claim(self, design: Design, shrunk: Bools) -> Claim:
        """The weakest guarantee among the `shrunk` groups, when the standard errors are known."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def targets(self) -> list[Target]:
        return [as_target(self.toward)]

    def shrinks(self, design: Design) -> Bools:
        """Which groups are large enough."""
        return (design.residual_df >= self.least_residual_df) & (design.count > 0)

    def refusal(self, design: Design) -> str | None:
        """Why there is no posterior, if there is none."""
        return None

    def superharmonic(self, design: Design, shrunk: Bools) -> Status:
        """Whether the marginal is superharmonic, which is more than being minimax."""
        return self.claim(design, shrunk).estimates

    def facts(self, design: Design, shrunk: Bools) -> PriorFacts:
        return PriorFacts(self.claim(design, shrunk), self.superharmonic(design, shrunk), False)

    def finite_moments(self, design: Design) -> Ints:
        """How many of a blank row's first two moments exist; −1 if it has no distribution."""
        return np.full(design.count.size, 2)

    def calibrated(
        self, likelihood: Likelihood, table: Chunks[StandardisedRows], design: Design
    ) -> Prior:
        """The prior with any constants that it takes from the standard errors filled in."""
        return self

    def target_weights(self, nodes: Nodes | None, shrunk: Bools) -> Floats:
        """The posterior weight of each of the prior's targets."""
        return np.ones(1)

    def for_fitted_rows(self, likelihood: Likelihood, nodes: Nodes, design: Design) -> Nodes:
        """Fewer nodes that give the fitted rows the same answers."""
        return nodes

    def unusual_rows(
        self, nodes: Nodes, fewer: Nodes, rows: StandardisedRows, design: Design
    ) -> Bools | None:
        """Any measured rows for which the `fewer` nodes will not do."""
        return None

    def for_unseen_rows(self, nodes: Nodes, design: Design) -> Floats | None:
        """A factor for each node's weight, if units outside the fit have another hyperprior."""
        return None

    def for_new_measurements(self, nodes: Nodes, fewer: Nodes, design: Design) -> Nodes:
        """The nodes that a new unit's measurement chooses among. `fewer` are the fitted rows'."""
        return fewer

    def quick_moments(self, nodes: Nodes, rows: StandardisedRows) -> Floats | None:
        """The rows' posterior means and sds, if there is a quicker way than through mixtures."""
        return None

    def coefficient_prior(self, design: Design) -> tuple[Floats, Floats]:
        """The means and precisions of β's normal prior, as (groups, q), if rows share effects."""
        return np.zeros_like(design.centre.pilot), np.zeros_like(design.centre.pilot)

    def with_intercept_prior(self, rows: StandardisedRows) -> StandardisedRows:
        """Rows that hold the intercept's prior as data, for the mixed model of shared effects."""
        return rows

    # The rest matters only to an unknown scale, to correlated errors and to `Mixture`.

    def scale_df(self, residual_df: Any) -> Any:
        """The degrees of freedom that the estimates add to what is known of an unknown scale.

        A flat prior on a variance is flat in any units, so it must not be rescaled with λ. That
        gives back two degrees of freedom, and makes `Harmonic` exactly the prior of Kato (2009).
        """
        return residual_df - 2.0

    def for_correlated_errors(self) -> Prior:
        """The prior that takes this one's place when the errors have a full covariance."""
        return self

    def is_spherical(self) -> bool:
        """Whether the prior covariance is a multiple of D, so any basis that whitens D will do."""
        return False

    @property
    def log_mass(self) -> float:
        """The log of the prior's total mass around its target; infinite if it is improper."""
        return np.inf
