"""Distributions that are fitted on one scale and seen on another, through an increasing map."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

import numpy as np

from shrinkcast.distributions.joint import Blocks, Joint
from shrinkcast.distributions.marginals import Marginals, Normals, Pair
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.memo import cached


class Map(ABC):
    """Between the values that the user sees and x, the scale of the model."""

    @abstractmethod
    def forward(self, value: Floats) -> Floats: ...

    @abstractmethod
    def back(self, x: Floats) -> Floats: ...

    @abstractmethod
    def log_jacobian(self, value: Floats) -> Floats:
        """log dx/dvalue, and −∞ for an impossible value."""

    @abstractmethod
    def moments(self, base: Marginals) -> Pair:
        """The centre and the spread of the values, if x has these marginals."""

    def edge(self, value: Floats) -> Floats:
        """The greatest x that gives no more than this value."""
        return self.forward(value)

    def rounded(self, x: Floats) -> Floats:
        """`back`, to a value that can occur."""
        return self.back(x)

    def take(self, units: slice | Ints) -> Self:
        return self


M = TypeVar("M", bound=Map)


@dataclass(frozen=True)
class MappedMarginals(Marginals, Generic[M]):
    base: Marginals
    transform: M

    def moments(self) -> Pair:
        return self.transform.moments(self.base)

    def tail(self, y: Floats, upper: bool) -> Floats:
        return self.base.tail(self.transform.edge(y), upper)

    def logpdf(self, y: Floats) -> Floats:
        return self.base.logpdf(self.transform.forward(y)) + self.transform.log_jacobian(y)

    def ppf(self, q: Floats) -> Floats:
        return self.transform.rounded(self.base.ppf(q))

    def quantiles(self, probabilities: Sequence[float], units: int) -> list[Floats]:
        return list(map(self.transform.rounded, self.base.quantiles(probabilities, units)))

    def as_normals(self) -> Normals:
        return self.base.as_normals()


class Mapped(Joint, Generic[M]):
    """The units of `base`, each taken back from the model's scale, which keeps their order."""

    def __init__(self, base: Joint, transform: M) -> None:
        self.base, self.transform, self.groups = base, transform, base.groups
        self.dependent = base.dependent

    def marginals(self, base: Marginals, transform: M) -> Marginals:
        return MappedMarginals(base, transform)

    def blocks(self) -> Blocks:
        for units, block in self.base.blocks():
            yield units, self.marginals(block, self.transform.take(units))

    @cached
    def normals(self) -> Floats:
        return super().normals if self.whole else self.base.normals

    def scenarios(self, units: Ints, count: int) -> Floats:
        return self.base.scenarios(units, count)

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        return self.transform.rounded(self.base.draw(count, generator))

    def log_joint(self, y: Floats) -> float:
        """For counts, the density at y stands for the probability of rounding to it."""
        log_jacobian = float(np.nansum(self.transform.log_jacobian(y)))
        if log_jacobian == -np.inf:
            return log_jacobian
        return self.base.log_joint(self.transform.forward(y)) + log_jacobian
