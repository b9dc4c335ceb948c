"""The variances of the effects: their coordinates θ, and their prior.

With K metrics, θ holds in order

    K           the log of a factor on the variance of the rows' own terms,
    K a level   the log variance of the level's effects,
    K           with periods, the log variance of one step of the common random walk,
    K(K + 1)/2  the covariance L of a unit's lasting effects,
    K(K + 1)/2  with periods, the covariance D of its drift,
    1           with periods, the log of the drift's time constant ℓ.

So two rows of one unit, in metrics j and k and a time t apart, have the covariance
Lⱼₖ + Dⱼₖ exp(−t/ℓ). Each standard deviation is half-Cauchy at its metric's median se, and each
correlation matrix is uniform (Lewandowski, Kurowicka and Joe, 2009).
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from shrinkcast.model.structure.labels import Terms
from shrinkcast.numerics.arrays import Bools, Floats, Ints

LOG_TIME_MEAN, LOG_TIME_SD = np.log(3), 1.5
"""The normal prior of log ℓ, with ℓ in typical steps between periods."""
LOG_VARIANCE_CURVATURE = 0.25
"""Roughly what the prior alone knows about a log variance."""
COMPLEX_STEP = 1e-30


class Variances:
    def __init__(self, terms: Terms, guarded: Bools) -> None:
        """The own variance of a `guarded` metric has a flat prior, as the guard's s does."""
        self.terms, self.guarded = terms, guarded
        k = terms.metrics
        self.walk = k * (1 + len(terms.levels))
        self.of_units = self.walk + k * terms.periods
        """Where the coordinates of the units' effects begin."""
        self.matrices = terms.units + terms.periods
        one_matrix = np.arange(k * (k + 1) // 2) < k
        is_log = [np.ones(self.of_units, dtype=bool), *[one_matrix] * self.matrices]
        self.is_log_variance = np.concatenate([*is_log, np.zeros(int(terms.periods), dtype=bool)])
        self._below = np.tril_indices(k, -1)
        self.size = self.is_log_variance.size

    def of_level(self, place: int) -> int:
        """Where the coordinates of one of `terms.levels` begin."""
        return self.terms.metrics * (1 + place)

    def start(self, total: Floats) -> Floats:
        """Each metric's `total` variance, shared out evenly."""
        theta, shares = np.zeros(self.size), self.is_log_variance.sum() // total.size
        theta[self.is_log_variance] = np.tile(np.log(total / shares), shares)
        theta[self.size - self.terms.periods :] = LOG_TIME_MEAN
        return theta

    def _matrices(self, theta: NDArray[Any]) -> list[tuple[slice, NDArray[Any]]]:
        """Where each matrix's coordinates are, and its Cholesky factor before rows are scaled."""
        k, found = self.terms.metrics, []
        for begin in self.of_units + k * (k + 1) // 2 * np.arange(self.matrices):
            place = slice(begin, begin + k * (k + 1) // 2)
            factor = np.zeros((*theta.shape[:-1], k, k), theta.dtype) + np.eye(k)
            factor[(..., *self._below)] = theta[..., place][..., k:]
            found.append((place, factor))
        return found

    def covariances(self, theta: NDArray[Any]) -> list[NDArray[Any]]:
        """L, and with periods D, as (points, K, K) for θ as (points, coordinates)."""
        found = []
        for place, factor in self._matrices(theta):
            variance = np.exp(theta[:, place][:, : self.terms.metrics])
            factor *= np.sqrt(variance / (factor * factor).sum(axis=2))[..., None]
            found.append(factor @ factor.mT)
        return found

    def within_unit(self, theta: Floats, kinds: tuple[Ints, Ints, Floats]) -> tuple[Floats, Floats]:
        """The covariance of each kind of pair (two metrics and a lag), and its derivatives in
        the coordinates from `of_units` on, as (kinds, coordinates)."""
        first, second, lag = kinds
        if not self.matrices:
            return np.zeros(lag.size), np.zeros((lag.size, 0))
        nudged = theta + 1j * COMPLEX_STEP * np.eye(self.size)[self.of_units :]
        decays, total = (1.0, np.exp(-lag * np.exp(-nudged[:, -1:]))), 0.0
        for matrix, decay in zip(self.covariances(nudged), decays, strict=False):
            total = total + matrix[:, first, second] * decay
        assert isinstance(total, np.ndarray)
        return total[0].real, total.imag.T / COMPLEX_STEP

    def log_prior(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """The log density, its gradient, and a positive stand-in for its curvature's diagonal."""
        k, logs = self.terms.metrics, self.is_log_variance
        flat = np.append(self.guarded, np.zeros(self.size - k, dtype=bool))
        height = np.where(flat, theta, theta / 2 - np.logaddexp(0, theta))[logs].sum()
        gradient = np.where(flat, 1, 0.5 - expit(theta))
        curvature = np.full(self.size, LOG_VARIANCE_CURVATURE)
        for place, factor in self._matrices(theta):
            lengths, entries = (factor * factor).sum(axis=1), slice(place.start + k, place.stop)
            height -= (k + 1) / 2 * np.log(lengths).sum()
            curvature[entries] = (k + 1) / lengths[self._below[0]]
            gradient[entries] = -curvature[entries] * theta[entries]
        if self.terms.periods:
            curvature[-1] = LOG_TIME_SD**-2
            gradient[-1] = (LOG_TIME_MEAN - theta[-1]) * curvature[-1]
            height -= gradient[-1] ** 2 / curvature[-1] / 2
        return float(height), gradient, curvature
