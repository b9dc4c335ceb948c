"""A risk, with how it was found and how far it can be trusted."""

from dataclasses import dataclass
from typing import Literal

from shrinkcast.numerics.arrays import Floats

Method = Literal["closed form", "quadrature", "simulation"]


@dataclass(frozen=True, eq=False)
class Risk:
    """A risk, or a difference of risks."""

    value: float
    error: float
    """One standard error of a simulation, or the last change on refining a quadrature."""
    method: Method

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return f"{self.value:.6g} ± {self.error:.2g} ({self.method})"


@dataclass(frozen=True, eq=False, repr=False)
class WorstCase(Risk):
    """The least gain that a search found, and the true values at which it occurs."""

    mu: Floats

    @property
    def loses(self) -> bool:
        """Whether the gain is negative by more than four times its error."""
        return self.value < -4 * self.error - 1e-9

    def __repr__(self) -> str:
        verdict = "A loss" if self.loses else "No loss was found"
        return f"{verdict}: the least gain is {super().__repr__()}."
