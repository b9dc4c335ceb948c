"""What a prior is given, and what it gives back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np

from shrinkcast.distributions.base import Distribution
from shrinkcast.distributions.normal import Forecast, NormalBased
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.memo import Memo

Status = Literal["proved", "approximate", "none"]


class Claim(NamedTuple):
    """How far a theorem vouches for a fit, and why, in a sentence."""

    status: Status
    reason: str


NEVER_WORSE = (
    "for the table as a whole and on average over the noise, these estimates and forecasts "
    "are no worse than the raw numbers, whatever the true values"
)
NAIVE = Claim("proved", "These are the raw numbers with the naive forecast, which is minimax.")


@dataclass(frozen=True)
class Rows(Memo):
    """One chunk of a table."""

    groups: Groups
    covariates: Floats
    """(k, rows), with categories as indicators and without an intercept."""
    first_row: int
    """How many rows of the table come before these."""
    estimate: Floats
    """The raw estimate, NaN for a blank row."""
    se: Floats
    """Its standard error, NaN for a blank row."""

    @property
    def measured(self) -> Bools:
        return ~np.isnan(self.estimate)


@dataclass(frozen=True)
class Estimates(Rows):
    """Rows with normal errors."""

    se_next: Floats
    """NaN only on a blank row, which then takes its group's median standard error."""
    precision_trend: bool = False


R = TypeVar("R", bound=Rows)


class Model(ABC, Generic[R]):
    """What was learned from a table. It answers for any chunk of that table, or for `new` rows."""

    name: str
    claim: Claim
    notes: Sequence[str] = ()
    signed: bool = True
    """Whether a true value can be negative, so that the chance that it is positive is news."""
    plain_errors: bool = True
    """Whether the errors are independent and share no estimated scale, as the notes assume."""

    @abstractmethod
    def posterior(self, rows: R, new: bool) -> Distribution:
        """The distribution of the true values."""

    @abstractmethod
    def predictive(self, rows: R, posterior: Distribution) -> Distribution:
        """The distribution of the next measurements."""

    @abstractmethod
    def covers(self, rows: R) -> Bools:
        """Which of the table's rows the claim is about."""

    @property
    def target_weights(self) -> Floats:
        """The posterior weight of each of the prior's targets."""
        return np.ones(1)

    def next_unit(self, rows: R) -> Floats | float:
        """What to divide a next measurement by, to put it on the scale of the estimates."""
        return 1.0

    def error_saved(self, rows: R, posterior: Distribution) -> Floats:
        """An unbiased estimate of the error saved, and the raw error; zeros if there is none."""
        return np.zeros(2)


class NormalModel(Model[Estimates]):
    """A model of estimates with independent normal errors."""

    @abstractmethod
    def posterior(self, rows: Estimates, new: bool) -> NormalBased: ...

    @abstractmethod
    def typical_se(self, rows: Estimates) -> Floats:
        """The next standard error of rows that give none."""

    def next_se(self, rows: Estimates) -> Floats:
        return np.where(np.isnan(rows.se_next), self.typical_se(rows), rows.se_next)

    def predictive(self, rows: Estimates, posterior: Distribution) -> Distribution:
        assert isinstance(posterior, NormalBased)
        return Forecast(posterior, self.next_se(rows))

    def error_saved(self, rows: Estimates, posterior: Distribution) -> Floats:
        """Stein's estimate for the loss Σ (δ − μ)²/(v + u), using ∂δᵢ/∂xᵢ = Var(μᵢ | x)/vᵢ."""
        fitted = self.covers(rows)
        se = rows.se[fitted]
        weight = 1 / (1 + (rows.se_next[fitted] / se) ** 2)
        moved = (posterior.mean() - rows.estimate)[fitted] / se
        kept = (posterior.std()[fitted] / se) ** 2
        return np.array([weight @ (2 * (1 - kept) - moved**2), weight.sum()])


class Prior(ABC):
    """A prior for the true values of estimates with normal errors."""

    @abstractmethod
    def learn(self, table: Chunks[Estimates]) -> Model[Estimates]:
        """Fit each group of the table."""
