"""The log odds of a Beta(a, b) variable, or the log of a gamma, for shapes of any size.

It is nearly normal about log(a/b), with the width s = √(1/a + 1/b). A gamma is the limit of an
endless b.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betainccinv, betaincinv, expit, logit, ndtri

from shrinkcast.numerics import normal
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.gammas import log_peak

WIDEST, NEAREST = 1.0, 0.02
"""The normal score is corrected up to this width, and keeps its digits from this far out."""
TERMS = (3, 4, 9)
"""Those of the correction, in s², in the mean and in the distance from the mode."""
REACH = 5.0
"""The distance at which that last coordinate starts to level off."""


def _single(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(np.float32)


class LogOdds(NamedTuple):
    """mode + side · T, where T is a beta's log odds about their mode, and its mean is at most ½."""

    mode: Floats
    mean: Floats
    side: Floats
    width: Floats
    peak: Floats
    """The density at the mode. These last three need only single precision."""

    @classmethod
    def of(cls, a: Floats, b: Floats, mode: Floats) -> LogOdds:
        less, more = np.minimum(a, b), np.maximum(a, b)
        mean, side = less / (a + b), 2 * _single(b >= a) - 1
        less, more = (_single(shape.clip(1e-30, 1e30)) for shape in (less, more))
        variance = 1 / less + 1 / more
        peak = np.exp(log_peak(less) + log_peak(more) - log_peak(less + more)) / variance
        return cls(mode, mean, side, np.sqrt(variance), peak)

    def take(self, units: Ints) -> LogOdds:
        return LogOdds._make(array.take(units, axis=1) for array in self)

    def rough_quantile(self, z: Floats | float) -> Floats:
        """Cornish and Fisher's series for the normal score z. Its error is of order s⁴ widths."""
        s, mean = self.width.clip(0, 2 * WIDEST), self.mean.astype(np.result_type(z))
        both, square = mean * (1 - mean), z * z
        series = both * ((3 * square**2 + 7 * square - 16) / -1620)
        series -= (6 * square**2 + 59 * square + 58) / 1620
        series *= s * s
        series -= (square + 2) / 6
        series *= self.side * (1 - 2 * mean)
        series += s * (z * (square + 5) / 36 - both * (z * (square + 11) / 36))
        return self.mode + self.width * (z + s * series)

    def rough_slope(self, z: Floats) -> Floats:
        """Its derivative in z, to first order."""
        lean = self.side * (1 - 2 * _single(self.mean)) * self.width.clip(0, 2 * WIDEST)
        return self.width * np.exp(lean * (z / -3))

    def bounds(self, probability: Floats) -> Floats:
        """By Chernoff's inequality, these hold each column's quantiles from this one to ½."""
        depth = self.width.max(axis=0) * np.sqrt(-2 * np.log(probability))
        reach = depth + depth * depth / 2
        return np.array([self.mode.min(axis=0) - reach, self.mode.max(axis=0) + reach])

    def lower_tail(self, at: Floats, mirror: Floats) -> tuple[Floats, Floats, Floats]:
        """The cdf, the density, and the slope of the log density, of `mirror` (±1) times this.

        The cdf is Φ of Barndorff-Nielsen's r* plus a polynomial, and is within 1e-4 of its size
        if that is above 0.01, and 4e-4 down to 1e-4. It is NaN for a greater width than `WIDEST`,
        and at the mode.

        >>> a, b = np.array([[2.0], [7.0]])
        >>> cdf = LogOdds.of(a, b, np.log(a / b)).lower_tail(logit(0.05), np.ones(1))[0]
        >>> bool(np.allclose(cdf, betainc(a, b, 0.05), rtol=1e-4, atol=0))
        True
        """
        t = ((mirror * at - self.mode) * self.side).clip(-1e15, 300)
        root, wald = (_single(each) / self.width for each in _root_and_wald(t, self.mean))
        side = self.side * _single(mirror)
        z = np.log(wald / root) / root + root
        z += _correction(_single(t), self.width, _single(self.mean))
        z *= side
        z[(self.width > WIDEST) | ~(np.abs(root) > NEAREST)] = np.nan
        return normal.cdf(z), normal.bell(root) * self.peak, wald / self.width * -side


def _root_and_wald(t: Floats, mean: Floats) -> tuple[Floats, Floats]:
    """The signed root of the deviance, and Wald's statistic, times the width. Both are near t."""
    rise = np.expm1(t)
    scaled = mean * rise
    deviance = np.log1p(scaled)
    deviance /= mean
    deviance -= t
    deviance /= 0.5 - 0.5 * mean
    scaled += 1
    return np.copysign(np.sqrt(np.abs(deviance, out=deviance)), t), np.divide(
        rise, scaled, out=rise
    )


def _correction(t: Floats, width: Floats, mean: Floats) -> Floats:
    powers = np.empty((TERMS[2], *t.shape), t.dtype)
    powers[0], powers[1] = 1, t / np.sqrt(t * t + REACH**2)
    for power in range(2, TERMS[2]):
        np.multiply(powers[power - 1], powers[1], out=powers[power])
    terms, square = _coefficients() @ powers.reshape(TERMS[2], -1), width * width
    terms = terms.reshape(*TERMS[:2], *t.shape)
    for variable in (square, mean):
        for term in terms[-2::-1]:
            terms[-1] *= variable
            terms[-1] += term
        terms = terms[-1]
    return terms * square * width


@cache
def _coefficients() -> Floats:
    """By least squares, with little weight on the far tails."""
    spaced = (1 - np.cos(np.pi * (np.arange(n) + 0.5) / n) for n in (6, 8, 24))
    square, mean, t = (axis.ravel() / 2 for axis in np.meshgrid(*spaced))
    width, mean, far = WIDEST * np.sqrt(square), mean / 2, 1.9 * t - 0.99
    t = REACH * far / np.sqrt(1 - far**2)
    root, wald = _root_and_wald(t, mean) / width
    a, b = 1 / (width**2 * (1 - mean)), 1 / (width**2 * mean)
    at, sign = t + np.log(a / b), np.sign(t)
    beyond = betainc(*np.where(t < 0, [a, b], [b, a]), expit(-sign * at))
    missed = -sign * ndtri(beyond.clip(1e-300)) - root - np.log(wald / root) / root
    weight = (beyond > 1e-300) / (1 + (root / 4) ** 4)
    basis = np.polynomial.polynomial.polyvander3d(width**2, mean, far, [n - 1 for n in TERMS])
    fitted = np.linalg.lstsq(basis * (weight * width**3)[:, None], missed * weight)[0]
    return _single(fitted.reshape(-1, TERMS[2]))


def log_odds_quantile(a: Floats, b: Floats, q: Floats | float) -> Floats:
    """Solve for whichever of X and 1 − X is not near 1, where it would have no digits."""
    a, b, q = np.broadcast_arrays(a, b, q)
    high = betainc(a, b, 0.5) < q
    near = np.empty(a.shape)
    near[~high] = betaincinv(a[~high], b[~high], q[~high])
    near[high] = betainccinv(b[high], a[high], q[high])
    return np.where(high, -1, 1) * logit(near)
