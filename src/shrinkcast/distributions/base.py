"""The methods that every posterior and predictive distribution shares."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.distributions.best import probability_of_best, share_of_wins
from shrinkcast.distributions.mixture import Marginals
from shrinkcast.distributions.ranks import RankComponents, RankReference
from shrinkcast.errors import InputError, counted
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.numerics.groups import Groups

Summary = Callable[..., Sequence[Floats] | Floats]
"""(a block's `Marginals`, *arguments for its units) → several values for each of those units."""

MOST_DRAWN = 1_000_000_000
SMALL_GROUP, MOST_ROWS_COUNTED = 200, 2000


class Distribution(ABC):
    """A joint distribution of p units, with the methods of SciPy's frozen distributions.

    Each gives one value a unit. An argument is a number, one value a unit, or any array
    whose last axis broadcasts against the units, such as `grid[:, None]`.

    >>> import shrinkcast as sc
    >>> posterior = sc.shrink([0.05], 0.02, prior=sc.priors.Normal(0, 0.01)).posterior
    >>> posterior.mean().round(6), posterior.std().round(6), posterior.sf(0).round(3)
    (array([0.01]), array([0.008944]), array([0.868]))
    """

    groups: Groups
    """The group of each unit. Units are ranked within their groups."""

    @abstractmethod
    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        """Apply `summary` block by block, giving (values, units). Arguments end in units."""

    @abstractmethod
    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        """(count, units) joint draws."""

    @abstractmethod
    def log_joint(self, y: Floats) -> float:
        """`joint_logpdf` of a checked vector."""

    @abstractmethod
    def total(self, weights: Floats) -> Distribution:
        """`combine` for a checked vector."""

    def for_comparison(self) -> Distribution:
        """The units without the uncertainty in a level that they share, which moves no rank."""
        return self

    def __len__(self) -> int:
        return self.groups.code.size

    def __repr__(self) -> str:
        return f"<distribution of {counted(len(self), 'unit')}>"

    @cached_property
    def _moments(self) -> Floats:
        return self.evaluate(lambda block: block.moments())

    def mean(self) -> Floats:
        """The mean of each unit; NaN where it does not exist."""
        return self._moments[0].copy()

    def std(self) -> Floats:
        """The standard deviation of each unit; NaN where it does not exist."""
        return self._moments[1].copy()

    def var(self) -> Floats:
        """The variance of each unit; NaN where it does not exist."""
        return self._moments[1] ** 2

    def logpdf(self, y: ArrayLike) -> Floats:
        """The log of each unit's marginal density at y."""
        return self._at("y", y, lambda block, y: block.logpdf(y))

    def pdf(self, y: ArrayLike) -> Floats:
        """Each unit's marginal density at y."""
        return np.exp(self.logpdf(y))

    def cdf(self, y: ArrayLike) -> Floats:
        """P(unit ≤ y)."""
        return self._at("y", y, lambda block, y: block.cdf(y))

    def sf(self, y: ArrayLike) -> Floats:
        """P(unit > y), accurate far into the upper tail."""
        return self._at("y", y, lambda block, y: block.sf(y))

    def ppf(self, q: ArrayLike) -> Floats:
        """The q-quantile of each unit: the inverse of `cdf`."""
        q = _numbers("q", q)
        if ((q < 0) | (q > 1)).any():
            raise InputError("q must be a probability between 0 and 1")
        return self._at("q", q, lambda block, q: block.ppf(q))

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The ends of each unit's equal-tailed interval."""
        low, high = self.ppf(np.array(tails(level))[:, None])
        return low, high

    def lfsr(self) -> Floats:
        """The local false sign rate, min(P(unit ≤ 0), P(unit > 0)) (Stephens, 2017)."""
        return self._at("y", 0.0, lambda block, y: np.minimum(block.cdf(y), block.sf(y)))

    def rvs(self, size: int = 1, random_state: Any = None) -> Floats:
        """Joint draws, of shape (size, units). `random_state` is a seed or a NumPy generator."""
        if not isinstance(size, int | np.integer) or not 0 <= size * len(self) <= MOST_DRAWN:
            raise InputError(
                f"size must be a whole number from 0 to {MOST_DRAWN // len(self):,}; got {size!r}"
            )
        return self.draw(int(size), np.random.default_rng(random_state))

    def joint_logpdf(self, y: ArrayLike) -> float:
        """The log density of all the units together. Units whose y is NaN are left out."""
        y = self._one_each("y", y)
        return -np.inf if np.isinf(y).any() else float(self.log_joint(y))

    def combine(self, weights: ArrayLike) -> Distribution:
        """The distribution of Σ weightᵢ · unitᵢ, such as a total or a difference, as one unit."""
        weights = self._one_each("weights", weights)
        if not np.isfinite(weights).all() or not weights.any():
            raise InputError("weights must be finite, and not all zero")
        return self.total(weights)

    def rank_components(self) -> RankComponents:
        """The units as a few normals each, to be ranked."""
        normals = self.for_comparison().evaluate(lambda block: _padded(block.as_normals()))
        return RankComponents.of(self.groups, *normals.reshape(3, -1, len(self)))

    def ranks_in(self, field: RankReference, rank_components: RankComponents) -> Floats:
        """Expected ranks among units that may include those of other chunks."""
        return field.ranks(rank_components)

    def expected_rank(self) -> Floats:
        """1 + Σⱼ P(unit j > unit i) over the other units of its group, so 1 is the highest."""
        rank_components = self.rank_components()
        return RankReference(InMemory(rank_components)).ranks(rank_components)

    def prob_best(self) -> Floats:
        """The probability that each unit is the highest of its group.

        The units of a small group share much of their uncertainty, so there it is counted in a
        fixed set of joint draws, with a standard error of 0.001 at 20 rows and at most 0.0036.
        """
        sizes = self.groups.sizes
        if len(self) <= MOST_ROWS_COUNTED and sizes[sizes > 0].min() <= SMALL_GROUP:
            return share_of_wins(self.groups, self.draw, self._moments)
        return probability_of_best(self.rank_components())

    def _at(
        self, name: str, values: ArrayLike, at: Callable[[Marginals, Floats], Floats]
    ) -> Floats:
        values = _numbers(name, values)
        if values.ndim and len(self) != 1 and values.shape[-1] not in (1, len(self)):
            raise InputError(
                f"{name} has {values.shape[-1]} values for {len(self)} units; "
                f"give one for each, or {name}[:, None] for a grid"
            )
        shape = np.broadcast_shapes(values.shape, (len(self),))
        rows = np.broadcast_to(values, shape).reshape(-1, len(self))
        if rows.size == 0:
            return np.empty(shape)
        result = self.evaluate(lambda block, rows: [at(block, row) for row in rows], rows)
        return result.reshape(shape)

    def _one_each(self, name: str, values: ArrayLike) -> Floats:
        values = _numbers(name, values)
        if values.shape not in ((), (len(self),)):
            raise InputError(f"{name} must have one value for each of the {len(self)} units")
        return np.broadcast_to(values, len(self))


def tails(level: float) -> tuple[float, float]:
    """The probabilities at the ends of an equal-tailed interval."""
    if not isinstance(level, int | float | np.floating) or not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95; got {level!r}")
    return (1 - level) / 2, (1 + level) / 2


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None


def _padded(normals: tuple[Floats, Floats, Floats]) -> Floats:
    """The same number of components from every block, the extra ones without weight."""
    padded = np.zeros((3, RankComponents.MOST_COMPONENTS, normals[0].shape[1]))
    for place, values in zip(padded, normals, strict=True):
        place[: len(values)] = values
    return padded.reshape(3 * RankComponents.MOST_COMPONENTS, -1)
