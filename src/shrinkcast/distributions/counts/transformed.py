"""Normal distributions on a variance-stabilised scale, seen as rates or as counts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from shrinkcast.distributions.counts.skewed import log_mass
from shrinkcast.distributions.joint import Blocks, Joint
from shrinkcast.distributions.marginals import Components, Marginals, Normals, Pair
from shrinkcast.distributions.sums import cumulants
from shrinkcast.numerics.arrays import Floats, Ints

POINTS, WEIGHTS = hermegauss(9)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


@dataclass(frozen=True)
class Transform:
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
        """log dx/dvalue, and −∞ for an impossible value."""
        padded = value + self.whole / 4
        impossible = (value < 0) | (value > self.most) | (self.whole & (value != np.floor(value)))
        with np.errstate(all="ignore"):
            jacobian = -np.log(4 * padded * (self.size - padded * self.bounded)) / 2
        return np.where(impossible, -np.inf, jacobian)


@dataclass(frozen=True)
class _TransformedMarginals(Marginals):
    base: Marginals
    transform: Transform

    def moments(self) -> Pair:
        weight, mean, sd = self.base.as_normals()
        values = self.transform.back(mean + sd * POINTS[:, None, None])
        centre = (weight * np.tensordot(WEIGHTS, values, 1)).sum(axis=0)
        variance = (weight * np.tensordot(WEIGHTS, (values - centre) ** 2, 1)).sum(axis=0)
        return centre, np.sqrt(variance)

    def _edge(self, y: Floats) -> Floats:
        x = self.transform.forward(np.floor(y) + 0.5 if self.transform.whole else y)
        return np.where(y < 0, -np.inf, np.where(y >= self.transform.most, np.inf, x))

    def tail(self, y: Floats, upper: bool) -> Floats:
        return self.base.tail(self._edge(y), upper)

    def logpdf(self, y: Floats) -> Floats:
        by_density = self.base.logpdf(self.transform.forward(y)) + self.transform.log_jacobian(y)
        if not self.transform.whole:
            return by_density
        exact = log_mass(self, y)
        return np.where(np.isneginf(exact), by_density, exact)

    def ppf(self, q: Floats) -> Floats:
        return self.transform.rounded(self.base.ppf(q))

    def as_normals(self) -> Normals:
        """Rates keep their order on the stabilised scale. Counts of unequal sizes do not."""
        return super().as_normals() if self.transform.whole else self.base.as_normals()


class Transformed(Joint):
    """The units of `base`, each taken back from the stabilised scale."""

    def __init__(self, base: Joint, transform: Transform) -> None:
        self.base, self.transform, self.groups = base, transform, base.groups
        self.upper, self.whole = transform.most, transform.whole

    def blocks(self) -> Blocks:
        size, most = self.transform.size, self.transform.most
        for units, block in self.base.blocks():
            own = replace(self.transform, size=size[units], most=most[units])
            yield units, _TransformedMarginals(block, own)

    def forecast(self, size: Floats) -> Transformed:
        """A count out of no trials is 0 whatever its standard error, which must only be finite."""
        se = 0.5 / np.sqrt(np.where(size > 0, size, 1))
        top = 1.0 if self.transform.bounded else np.inf
        return Transformed(self.base.forecast(se), Transform.of_counts(top, size))

    @cached_property
    def normals(self) -> Floats:
        return super().normals if self.whole else self.base.normals

    def scenarios(self, units: Ints, count: int) -> Floats:
        return self.base.scenarios(units, count)

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        return self.transform.rounded(self.base.draw(count, generator))

    def log_joint(self, y: Floats) -> float:
        """For counts, the density at y stands for the probability of rounding to it."""
        log_jacobian = np.nansum(self.transform.log_jacobian(y))
        return self.base.log_joint(self.transform.forward(y)) + log_jacobian

    def terms(self, weights: Floats) -> list[Components]:
        """Each unit's transform is taken as the straight line that keeps its mean and sd."""
        used, (mean, sd) = weights != 0, self.moments
        slopes = np.where(used, weights * sd / self.base.moments[1], 0)
        terms = self.base.terms(slopes) if slopes.any() else []
        variance = sum(cumulants(term)[1] for term in terms)
        return [Components(*np.array([[1], [weights[used] @ mean[used]], [variance], [0]]))]
