"""The methods that every posterior and predictive distribution has."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.marginals import Marginals
from shrinkcast.distributions.ranks import RankReference
from shrinkcast.distributions.ratios import Ratios
from shrinkcast.errors import InputError, counted
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chunks import InMemory

MOST_DRAWN = 1_000_000_000


class Distribution:
    """A joint distribution of p units, with the methods of SciPy's frozen distributions.

    Each gives one value a unit. An argument is a number, one value a unit, or any array
    whose last axis broadcasts against the units, such as `grid[:, None]`.

    >>> import shrinkcast as sc
    >>> posterior = sc.shrink([0.05], 0.02, prior=sc.priors.Normal(0, 0.01)).posterior
    >>> posterior.mean().round(6), posterior.std().round(6), posterior.sf(0).round(3)
    (array([0.01]), array([0.008944]), array([0.868]))
    """

    def __init__(self, joint: Joint) -> None:
        self._joint = joint

    def __len__(self) -> int:
        return len(self._joint)

    def __repr__(self) -> str:
        return f"<distribution of {counted(len(self), 'unit')}>"

    def mean(self) -> Floats:
        """The mean of each unit; NaN where it does not exist. For ratios it is geometric."""
        return self._joint.moments[0].copy()

    def std(self) -> Floats:
        """The standard deviation of each unit; NaN where it does not exist.

        For ratios it is that of the log, times the geometric mean.
        """
        return self._joint.moments[1].copy()

    def var(self) -> Floats:
        """The variance of each unit; NaN where it does not exist."""
        return self._joint.moments[1] ** 2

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

    def median(self) -> Floats:
        """The median of each unit."""
        return self.ppf(0.5)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The ends of each unit's equal-tailed interval."""
        low, high = self.ppf(np.array(tails(level))[:, None])
        return low, high

    def lfsr(self) -> Floats:
        """The local false sign rate, min(P(unit ≤ 0), P(unit > 0)) (Stephens, 2017).

        For ratios, 1 takes the place of 0.
        """
        return self._at("y", self._neutral, lambda block, y: np.minimum(block.cdf(y), block.sf(y)))

    def expected_loss(self, threshold: ArrayLike | None = None) -> Floats:
        """E max(threshold − unit, 0): what shipping a unit is expected to lose by being wrong.

        It is in the units' own scale, and the default threshold is no effect: 0, or 1 for ratios.
        A/B platforms ship when it falls below what they can tolerate (Stucchio, 2015).

        >>> import shrinkcast as sc
        >>> posterior = sc.shrink([0.0], 2**0.5, prior=sc.priors.Normal(0, 2**0.5)).posterior
        >>> posterior.expected_loss(0).round(4)  # 1/√(2π), for a standard normal
        array([0.3989])
        """
        from shrinkcast.distributions.shortfall import shortfall

        threshold = _numbers("threshold", self._neutral if threshold is None else threshold)
        if np.isinf(threshold).any():
            raise InputError("threshold must be finite")
        return self._at("threshold", threshold, partial(shortfall, whole=self._joint.whole))

    def rvs(self, size: int = 1, random_state: Any = None) -> Floats:
        """Joint draws, of shape (size, units). `random_state` is a seed or a NumPy generator."""
        if not isinstance(size, int | np.integer) or not 0 <= size * len(self) <= MOST_DRAWN:
            raise InputError(
                f"size must be a whole number from 0 to {MOST_DRAWN // len(self):,}; got {size!r}"
            )
        return self._joint.draw(int(size), np.random.default_rng(random_state))

    def joint_logpdf(self, y: ArrayLike) -> float:
        """The log density of all the units together. Units whose y is NaN are left out."""
        y = self._one_each("y", y)
        return -np.inf if np.isinf(y).any() else float(self._joint.log_joint(y))

    def combine(self, weights: ArrayLike) -> Distribution:
        """The distribution of Σ weightᵢ · unitᵢ, such as a total or a difference, as one unit.

        Ratios and lifts are combined through their logs, so weights of 1 and −1 give the ratio of
        two ratios, or the lift of one arm over another.
        """
        weights = self._one_each("weights", weights)
        if not np.isfinite(weights).all() or not weights.any():
            raise InputError("weights must be finite, and not all zero")
        from shrinkcast.distributions.independent import total_of

        if isinstance(ratios := self._joint, Ratios):
            return Distribution(Ratios(total_of(ratios.base, weights), ratios.transform))
        return distribution_of(total_of(self._joint, weights))

    def expected_rank(self) -> Floats:
        """1 + Σⱼ P(unit j > unit i) over the other units of its group, so 1 is the highest."""
        own = self._joint.rank_components()
        return self._joint.ranks_in(RankReference(InMemory(own)), own)

    def prob_best(self) -> Floats:
        """The probability that each unit is the highest of its group, to about 0.01."""
        return self._joint.prob_best()

    def rank_interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The best and the worst rank of each unit's equal-tailed interval; 1 is the highest.

        Ranks are within the group, and are whole numbers, so the interval holds a little more than
        `level`. Ties between counts are broken at random.

        >>> import shrinkcast as sc
        >>> sc.shrink([0, 10, 10.1, 20], 1).posterior.rank_interval(0.9)
        (array([4., 2., 2., 1.]), array([4., 3., 3., 1.]))
        """
        ends = tails(level)
        best, worst = self._joint.of_ranks(lambda ranks: ranks.interval(ends))
        return best, worst

    def prob_top(self, k: int) -> Floats:
        """The probability that each unit is among the k highest of its group.

        >>> import shrinkcast as sc
        >>> sc.shrink([0, 10, 10, 20], 1).posterior.prob_top(2).round(1)
        array([0. , 0.5, 0.5, 1. ])
        """
        return self._prob_among(k, 1)

    def prob_bottom(self, k: int) -> Floats:
        """The probability that each unit is among the k lowest of its group."""
        return self._prob_among(k, -1)

    def _prob_among(self, k: int, side: int) -> Floats:
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"k must be a whole number of units, at least 1; got {k!r}")
        k = min(int(k), len(self))
        return self._joint.of_ranks(lambda ranks: [ranks.prob_top(k)], side)[0]

    @property
    def _neutral(self) -> float:
        return self._joint.neutral if isinstance(self._joint, Ratios) else 0.0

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
        result = self._joint.evaluate(lambda block, rows: [at(block, row) for row in rows], rows)
        return result.reshape(shape)

    def _one_each(self, name: str, values: ArrayLike) -> Floats:
        values = _numbers(name, values)
        if values.shape not in ((), (len(self),)):
            raise InputError(f"{name} must have one value for each of the {len(self)} units")
        return np.broadcast_to(values, len(self))


class Discrete(Distribution):
    """A distribution on whole numbers. Its `pdf` and `logpdf` are probabilities too."""

    def pmf(self, y: ArrayLike) -> Floats:
        """The probability that each unit's count is y."""
        return self.pdf(y)

    def logpmf(self, y: ArrayLike) -> Floats:
        """The log of `pmf`, accurate far into the tails."""
        return self.logpdf(y)


def distribution_of(joint: Joint) -> Distribution:
    return Discrete(joint) if joint.whole else Distribution(joint)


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
