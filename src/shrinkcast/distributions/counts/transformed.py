"""Normal distributions on a variance-stabilised scale, seen as rates or as counts."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from shrinkcast.distributions.counts.skewed import log_mass
from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.mapped import Map, Mapped, MappedMarginals
from shrinkcast.distributions.marginals import Components, Marginals, Normals, Pair
from shrinkcast.distributions.sums import cumulants
from shrinkcast.numerics.arrays import Floats, Ints

POINTS, WEIGHTS = hermegauss(9)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


@dataclass(frozen=True)
class Transform(Map):
    """value + pad = size · sin²x, or size · x² without a top, held between 0 and `most`."""

    bounded: bool
    whole: bool
    size: Floats
    most: Floats

    @classmethod
    def of_rates(cls, top: float, units: int) -> Transform:
        return cls(top == 1, False, np.ones(units), np.full(units, top))

    @classmethod
    def of_counts(cls, top: float, size: Floats) -> Transform:
        padded = np.maximum(size + 0.5 / top, 1e-100)
        return cls(top == 1, True, padded, np.where(size > 0, top, 0) * size)

    def forward(self, value: Floats) -> Floats:
        root = np.sqrt(np.maximum(value + self.whole / 4, 0) / self.size)
        return np.arcsin(np.minimum(root, 1)) if self.bounded else root

    def back(self, x: Floats) -> Floats:
        """Without rounding."""
        root = np.sin(x.clip(0, np.pi / 2)) if self.bounded else np.maximum(x, 0)
        return np.clip(self.size * root**2 - self.whole / 4, 0, self.most)

    def rounded(self, x: Floats) -> Floats:
        return np.rint(self.back(x)) if self.whole else self.back(x)

    def log_jacobian(self, value: Floats) -> Floats:
        padded = value + self.whole / 4
        impossible = (value < 0) | (value > self.most) | (self.whole & (value != np.floor(value)))
        with np.errstate(all="ignore"):
            jacobian = -np.log(4 * padded * (self.size - padded * self.bounded)) / 2
        return np.where(impossible, -np.inf, jacobian)

    def moments(self, base: Marginals) -> Pair:
        weight, mean, sd = base.as_normals()
        values = self.back(mean + sd * POINTS[:, None, None])
        centre = (weight * np.tensordot(WEIGHTS, values, 1)).sum(axis=0)
        variance = (weight * np.tensordot(WEIGHTS, (values - centre) ** 2, 1)).sum(axis=0)
        return centre, np.sqrt(variance)

    def edge(self, value: Floats) -> Floats:
        x = self.forward(np.floor(value) + 0.5 if self.whole else value)
        return np.where(value < 0, -np.inf, np.where(value >= self.most, np.inf, x))

    def take(self, units: slice | Ints) -> Transform:
        return replace(self, size=self.size[units], most=self.most[units])


@dataclass(frozen=True)
class _CountMarginals(MappedMarginals[Transform]):
    def logpdf(self, y: Floats) -> Floats:
        exact = log_mass(self, y)
        return np.where(np.isneginf(exact), super().logpdf(y), exact)

    def as_normals(self) -> Normals:
        """Rates keep their order on the stabilised scale. Counts of unequal sizes do not."""
        return Marginals.as_normals(self)


class Transformed(Mapped[Transform]):
    """The units of `base`, each taken back from the stabilised scale."""

    def __init__(self, base: Joint, transform: Transform) -> None:
        super().__init__(base, transform)
        self.upper, self.whole = transform.most, transform.whole

    def marginals(self, base: Marginals, transform: Transform) -> Marginals:
        return (_CountMarginals if self.whole else MappedMarginals)(base, transform)

    def forecast(self, size: Floats) -> Transformed:
        """A count out of no trials is 0 whatever its standard error, which must only be finite."""
        se = 0.5 / np.sqrt(np.where(size > 0, size, 1))
        top = 1.0 if self.transform.bounded else np.inf
        return Transformed(self.base.forecast(se), Transform.of_counts(top, size))

    def terms(self, weights: Floats) -> list[Components]:
        """Each unit's transform is taken as the straight line that keeps its mean and sd."""
        used, (mean, sd) = weights != 0, self.moments
        slopes = np.where(used, weights * sd / self.base.moments[1], 0)
        terms = self.base.terms(slopes) if slopes.any() else []
        variance = sum(cumulants(term)[1] for term in terms)
        return [Components(*np.array([[1], [weights[used] @ mean[used]], [variance], [0]]))]
