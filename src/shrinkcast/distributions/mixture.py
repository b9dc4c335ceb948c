"""The marginal distributions of a block of units, each a finite mixture."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from shrinkcast.distributions.quantiles import normal_mixture_quantile
from shrinkcast.numerics.arrays import Floats, Ints


class Marginals(ABC):
    """What a family must give for a block of units. Arguments have one value a unit."""

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the standard deviation."""

    @abstractmethod
    def logpdf(self, y: Floats) -> Floats: ...

    @abstractmethod
    def cdf(self, y: Floats) -> Floats: ...

    @abstractmethod
    def sf(self, y: Floats) -> Floats: ...

    @abstractmethod
    def ppf(self, q: Floats) -> Floats: ...

    def as_normals(self) -> tuple[Floats, Floats, Floats]:
        """Weights, means and sds, each (components, units), of a few normals to rank by."""
        mean, sd = self.moments()
        return np.ones((1, mean.size)), mean[None], sd[None]


def average(weight: Floats, values: Floats) -> Floats:
    """Σₖ weightₖ valuesₖ, for weights of shape (components, units) or (components, 1)."""
    return weight[:, 0] @ values if weight.shape[1] == 1 else np.einsum("kn,kn->n", weight, values)


def log_average(weight: Floats, log_values: Floats) -> Floats:
    """log Σₖ weightₖ exp(log_valuesₖ), without underflow."""
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = np.log(weight) + log_values
        top = np.maximum(terms.max(axis=0), -np.finfo(float).max)
        return top + np.log(np.exp(terms - top).sum(axis=0))


@dataclass(frozen=True)
class NormalMixture(Marginals):
    """location + scale · Σₖ weightₖ N(meanₖ, varianceₖ), with arrays of (components, units)."""

    weight: Floats
    mean: Floats
    variance: Floats
    location: Floats
    scale: Floats
    kinds: int = 1
    """Components k and k + kinds are of one kind: they differ only in their node."""
    finite_moments: Ints | None = None
    """For nodes that stand for a tail so heavy that only 0 or 1 of a unit's moments exist."""
    exact: bool = True
    """Whether quantiles must invert the cdf to nine digits, or four will do."""

    def widened(self, sd: Floats) -> NormalMixture:
        """The distribution after adding independent normal noise."""
        return replace(self, variance=self.variance + (sd / self.scale) ** 2)

    def moments(self) -> tuple[Floats, Floats]:
        mean = average(self.weight, self.mean)
        squares = self.mean - mean
        squares *= squares
        squares += self.variance
        sd = np.sqrt(average(self.weight, squares))
        if self.finite_moments is not None:
            mean[self.finite_moments < 1] = sd[self.finite_moments < 2] = np.nan
        return self.location + self.scale * mean, self.scale * sd

    def _z(self, y: Floats) -> Floats:
        return ((y - self.location) / self.scale - self.mean) / np.sqrt(self.variance)

    def logpdf(self, y: Floats) -> Floats:
        log_values = -(self._z(y) ** 2 + np.log(2 * np.pi * self.variance)) / 2
        return log_average(self.weight, log_values) - np.log(self.scale)

    def cdf(self, y: Floats) -> Floats:
        return np.minimum(average(self.weight, ndtr(self._z(y))), 1)

    def sf(self, y: Floats) -> Floats:
        return np.minimum(average(self.weight, ndtr(-self._z(y))), 1)

    def ppf(self, q: Floats) -> Floats:
        standard = normal_mixture_quantile(self.weight, self.mean, self.variance, q, self.exact)
        return self.location + self.scale * standard

    def as_normals(self) -> tuple[Floats, Floats, Floats]:
        """One normal of each kind, with that kind's weight, mean and variance."""
        total = np.broadcast_to(self.weight, self.mean.shape)
        mean, variance = self.mean, self.variance
        if len(mean) > self.kinds:
            shape = (-1, self.kinds, mean.shape[1])
            weight, means = total.reshape(shape), mean.reshape(shape)
            total = weight.sum(axis=0) + 1e-300
            mean = np.einsum("kjn,kjn->jn", weight, means) / total
            squares = variance.reshape(shape) + (means - mean) ** 2
            variance = np.einsum("kjn,kjn->jn", weight, squares) / total
        return total, self.location + self.scale * mean, self.scale * np.sqrt(variance)
