"""Normal distributions on a variance-stabilised scale, seen as rates or as counts."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from shrinkcast.distributions.base import Distribution, Summary
from shrinkcast.distributions.counts.discrete import Discrete
from shrinkcast.distributions.counts.families import Pair
from shrinkcast.distributions.counts.totals import log_mass, range_of_sum, total_of
from shrinkcast.distributions.mixture import Marginals
from shrinkcast.numerics.arrays import Floats

POINTS, WEIGHTS = hermegauss(9)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


@dataclass(frozen=True)
class Scale:
    """value + pad = size · sin²x, or size · x² without a top, held between 0 and `most`."""

    bounded: bool
    whole: bool
    size: Floats
    most: Floats

    @classmethod
    def of_rates(cls, top: float, units: int) -> Scale:
        return cls(top == 1, False, np.ones(units), np.full(units, top))

    @classmethod
    def of_counts(cls, top: float, size: Floats) -> Scale:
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

    def log_stretch(self, value: Floats) -> Floats:
        """log dx/dvalue, and −∞ for an impossible value."""
        padded = value + self.whole / 4
        impossible = (value < 0) | (value > self.most) | (self.whole & (value != np.floor(value)))
        with np.errstate(all="ignore"):
            stretch = -np.log(4 * padded * (self.size - padded * self.bounded)) / 2
        return np.where(impossible, -np.inf, stretch)


@dataclass(frozen=True)
class _MappedBlock(Marginals):
    base: Marginals
    scale: Scale

    def moments(self) -> Pair:
        weight, mean, sd = self.base.as_normals()
        values = self.scale.back(mean + sd * POINTS[:, None, None])
        centre = (weight * np.tensordot(WEIGHTS, values, 1)).sum(axis=0)
        variance = (weight * np.tensordot(WEIGHTS, (values - centre) ** 2, 1)).sum(axis=0)
        return centre, np.sqrt(variance)

    def _edge(self, y: Floats) -> Floats:
        x = self.scale.forward(np.floor(y) + 0.5 if self.scale.whole else y)
        return np.where(y < 0, -np.inf, np.where(y >= self.scale.most, np.inf, x))

    def cdf(self, y: Floats) -> Floats:
        return self.base.cdf(self._edge(y))

    def sf(self, y: Floats) -> Floats:
        return self.base.sf(self._edge(y))

    def logpdf(self, y: Floats) -> Floats:
        by_density = self.base.logpdf(self.scale.forward(y)) + self.scale.log_stretch(y)
        if not self.scale.whole:
            return by_density
        exact = log_mass(self, y)
        return np.where(np.isneginf(exact), by_density, exact)

    def ppf(self, q: Floats) -> Floats:
        return self.scale.rounded(self.base.ppf(q))

    def as_normals(self) -> tuple[Floats, Floats, Floats]:
        """Rates keep their order on the stabilised scale. Counts of unequal sizes do not."""
        return super().as_normals() if self.scale.whole else self.base.as_normals()


class Mapped(Distribution):
    """The units of `base`, each taken back through the scale."""

    def __init__(self, base: Distribution, scale: Scale) -> None:
        self.base, self.scale, self.groups = base, scale, base.groups

    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        def mapped(block: Marginals, size: Floats, most: Floats, *rest: Floats) -> Floats:
            scale = replace(self.scale, size=size, most=most)
            return np.array(summary(_MappedBlock(block, scale), *rest))

        return self.base.evaluate(mapped, self.scale.size, self.scale.most, *arguments)

    def for_comparison(self) -> Distribution:
        return self if self.scale.whole else self.base.for_comparison()

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        return self.scale.rounded(self.base.draw(count, generator))

    def log_joint(self, y: Floats) -> float:
        """For counts, the density at y stands for the probability of rounding to it."""
        return self.base.log_joint(self.scale.forward(y)) + np.nansum(self.scale.log_stretch(y))

    def total(self, weights: Floats) -> Distribution:
        """With each unit's map taken as the straight line that keeps its mean and sd."""
        used = weights != 0
        slopes = np.where(used, weights * self.std() / self.base.std(), 0)
        variance = self.base.total(slopes).var()[0] if slopes.any() else 0.0
        cumulants = np.array([[weights[used] @ self.mean()[used]], [variance], [0.0]])
        ends, whole = range_of_sum(weights[used], self.scale.most[used], self.scale.whole)
        return total_of(np.ones(1), cumulants, ends, whole)


class MappedCounts(Mapped, Discrete):
    """The same, rounded to whole counts."""
