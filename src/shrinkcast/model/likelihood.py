"""What a kind of data must define: how one row meets one conjugate prior, and what comes next."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.marginals import FiniteMixture, Pair
from shrinkcast.model.claims import Claim, Status
from shrinkcast.model.design import Design
from shrinkcast.model.nodes import Hyperparameters, Nodes
from shrinkcast.model.rows import Estimates
from shrinkcast.model.standardised import RowBlock, StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.scales import UnknownScale


class Scores(NamedTuple):
    """The derivatives of a row's log marginal, on the standardised scale."""

    by_centre: Floats
    by_variance: Floats
    information: Floats
    """About the centre. An approximation only slows the search for a mode."""


class Pooled(NamedTuple):
    """A table joined with its next measurements y, so that p(y | x) = constant · m(pooled)/m(x)."""

    likelihood: Likelihood
    rows: StandardisedRows
    log_constant: float


class PriorFacts(NamedTuple):
    """What is known of a prior, from which a likelihood decides what can be claimed."""

    claim: Claim
    """With known, independent normal errors."""
    superharmonic: Status
    matches_kato: bool
    """Whether integrating out an unknown scale gives the forecast of Kato (2009)."""


class Likelihood(ABC):
    """How the rows' measurements depend on their true values.

    A `Pair` is the two parameters of a conjugate distribution, such as a normal's mean and
    variance. Its arrays are (kinds, groups, nodes, rows), and a `RowBlock` broadcasts against it.
    `rows: Any` is the likelihood's own subclass of `Rows`.
    """

    signed = True
    """Whether a true value can be negative, so that P(value > 0) is worth reporting."""
    ratios = False
    """Whether the results are ratios, about 1. The rows then hold their logs."""
    single_precision = False
    """Whether `log_marginal` keeps enough digits in single precision, which is twice as fast."""
    stratum_width = 1.25
    """How far apart, in logs, the variances of components may be if they are to be merged."""
    level_width = np.inf
    """The same for their centres, on the scale of `as_estimates`."""
    unknown_scale: UnknownScale | None = None

    def rounding(self, rows: StandardisedRows) -> Floats:
        """The squared error of each row's `log_marginal` in single precision, in units of the last
        digit, besides what comes of an extreme x or noise. It is infinite if that is unsafe."""
        return np.full(rows.x.size, 1 if self.single_precision else np.inf)

    # From the table to standardised rows.

    @abstractmethod
    def as_estimates(self, rows: Any) -> Estimates:
        """The rows as estimates with standard errors, on the scale of the prior's centre.

        For an exact likelihood they may be rough: they then only set the units and the origin.
        """

    def standardise(self, design: Design, rows: Any, fitted: Bools) -> StandardisedRows:
        return design.standardise(self.as_estimates(rows), fitted)

    # One row under one conjugate prior.

    @abstractmethod
    def conjugate(self, rows: RowBlock, centre: Floats, variance: Floats) -> Pair:
        """The conjugate prior with this centre and variance on the standardised scale."""

    @abstractmethod
    def log_marginal(self, rows: RowBlock, prior: Pair) -> Floats:
        """The log probability of each row's data, up to terms that are free of the prior."""

    @abstractmethod
    def updated(self, rows: RowBlock, prior: Pair) -> Pair:
        """The posterior after each row's data."""

    @abstractmethod
    def working_estimate(self, rows: RowBlock, prior: Pair, variance: Floats) -> Pair:
        """A standardised x and its noise, such that a normal prior with the centre and `variance`
        of `conjugate` would learn from them what the `prior` learns from the row's data."""

    @abstractmethod
    def moments(self, pair: Pair) -> Pair:
        """The mean and variance of a conjugate distribution."""

    @abstractmethod
    def matching(self, mean: Floats, variance: Floats) -> Pair:
        """The conjugate distribution with these `moments`."""

    @abstractmethod
    def marginals(
        self, weight: Floats, pair: Pair, location: Floats, scale: Floats
    ) -> FiniteMixture:
        """A mixture of conjugate distributions, whose arrays are (components, units)."""

    def refined(self, weight: Floats, pair: Pair, counts: Floats) -> tuple[Floats, Pair]:
        """Merged components, split again where the rows' `counts` say more of their shape."""
        return weight, pair

    @property
    def reporting(self) -> Likelihood | None:
        """If the fitted rows were selected, the likelihood of a row's being reported at all.

        Only the fit of the hyperparameters divides by it.
        """
        return None

    # Rows under every component of some nodes. Most of a fit's time is spent here.

    @abstractmethod
    def terms(
        self, values: Hyperparameters, rows: RowBlock, scored: bool = False
    ) -> tuple[Floats, Scores | None]:
        """Each row's `log_marginal` and, if `scored`, its derivatives in the arguments of
        `conjugate`."""

    @abstractmethod
    def given(
        self, values: Hyperparameters, rows: RowBlock, weighed: bool
    ) -> tuple[Floats | None, Pair, Floats | None]:
        """Each row's `log_marginal`, if the components are to be `weighed`; its posterior; and for
        normal errors, the derivative of the posterior's mean in the prior's centre."""

    # A long table's cells.

    def evidence(self, rows: RowBlock) -> Floats:
        """What each row is worth to the hyperparameters, where an ordinary one is worth 1."""
        return np.ones_like(rows.x)

    @abstractmethod
    def cell_coordinates(self, rows: StandardisedRows, variance: Floats) -> Pair:
        """Two numbers which, with x, settle a row's marginal. Near values share a cell.

        The `variance` is roughly that of the true values.
        """

    def cell_class(self, rows: StandardisedRows) -> Floats | float:
        """A hash in [0, 1) of whatever else the rows of one cell must have exactly in common."""
        return 0.0

    def cell_rows(self, averaged: StandardisedRows) -> StandardisedRows:
        """Rows whose columns are each an average of real rows', made consistent again."""
        return averaged

    # The next measurements.

    @abstractmethod
    def next_size(self, design: Design, rows: Any) -> Floats:
        """What `FiniteMixture.forecast` takes, with a typical value for a row that gives none."""

    def next_unit(self, design: Design, rows: Any) -> Floats | float:
        """What to divide a next measurement by, to put it on the scale of the estimates."""
        return 1.0

    def greatest(self, size: Floats | None) -> Floats | float | None:
        """The upper bound of a rate, or of a count in `size`; None for values on the whole line."""
        return None

    @abstractmethod
    def pooled(self, rows: StandardisedRows, y: Floats, size: Floats) -> Pooled:
        """Join each row with its next measurement y, unless that is NaN."""

    @abstractmethod
    def nearly_exact(self, rows: StandardisedRows, value: Floats, precision: float) -> Pooled:
        """`pooled` with a measurement so much more precise that it stands for the true value."""

    # The table as a whole.

    @abstractmethod
    def unshrunk(self, rows: Any, earlier: Any, chosen: Bools) -> Joint:
        """The `chosen` rows, whose groups are too small to shrink, with their `earlier` data."""

    @abstractmethod
    def claim(self, prior: PriorFacts) -> Claim: ...

    def name(self, prior_name: str) -> str:
        return prior_name

    def notes(self, table: Chunks[Any], design: Design) -> list[str]:
        return []

    def error_saved(self, rows: Any, posterior: Joint) -> Floats:
        """An unbiased estimate of the error saved, and the raw error; zeros if there is none."""
        return np.zeros(2)

    # Only an unknown scale, correlated errors and data that are nearly normal need the rest.

    def with_known_scale(self) -> Likelihood:
        return self

    def informative(self, rows: Any) -> Bools:
        """The rows that have an estimate in `as_estimates`."""
        return rows.measured

    def factors(self) -> list[tuple[Any, Floats]]:
        """Other fitted priors whose effects add to this one's, with a multiplier for each group."""
        return []

    def restored(
        self, posterior: Joint, rows: Any, earlier: Any = None, new: bool = False
    ) -> Joint:
        """The true values on the user's scale, if `as_estimates` moved the model to another."""
        return posterior

    def adjusted(self, design: Design) -> Design:
        """The design, with what the standard errors alone could not tell it."""
        return design

    def decorrelated(self, rows: StandardisedRows) -> StandardisedRows:
        """The rows in the basis in which the prior is integrated."""
        return rows

    def correlated_posterior(
        self, rows: StandardisedRows, nodes: Nodes | None, evidence: Any, moments: int
    ) -> Joint | None:
        """The table's posterior, if its rows are not independent given a node."""
        return None

    def dependent_rows(self) -> Any:
        """That table's rows, since each one's posterior then needs them all."""
        return None

    def known_units(self, posterior: Joint, rows: Any, earlier: Any, chosen: Bools) -> Joint:
        """Some of its units, updated by their new `rows`."""
        raise NotImplementedError
