"""Rules for averaging over an unknown variance λ, about which s/λ ~ χ² is known."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, chdtri, gammaln

from shrinkcast.numerics.arrays import Floats, Ints

NEGLIGIBLE = 1e-11
NEARLY_KNOWN = 2000
"""From this many degrees of freedom on, four nodes do the work of the trapezoid rule."""


class UnknownScale(NamedTuple):
    """What each group knows of λ: that `squares`/λ is χ² on `df` degrees of freedom."""

    df: Floats
    squares: Floats

    def take(self, groups: Ints) -> UnknownScale:
        """Those of some groups, as columns. A single value serves every group."""
        return UnknownScale(*(np.take(values, groups, mode="clip")[:, None] for values in self))

    def log_density(self, log_scale: Any) -> Any:
        """That of log λ."""
        from shrinkcast.numerics.gammas import log_gamma_bell

        half, at = self.df / 2, np.log(self.squares / self.df) - log_scale
        return half * (at - np.expm1(at)) + log_gamma_bell(half, 1)


def log_half_cauchy(variance: Floats) -> Floats:
    """The log density of log τ², up to a constant, when τ is standard half-Cauchy."""
    return np.log(np.sqrt(variance) / (1 + variance))


def log_moment(df: Any, squares: Any, count: Any, rss: Any) -> Any:
    """log E[λ^(−count/2) exp(−rss/2λ)], when squares/λ ~ χ² on df degrees of freedom.

    It takes the place of −rss/2 in the log density of `count` normals, to give Student's.

    >>> round(float(log_moment(1, 1, 1, 0) - np.log(2 * np.pi) / 2 + np.log(np.pi)), 12)
    0.0
    """
    half = np.maximum(count, 1) / 2
    constant = gammaln(half) - betaln(df / 2, half) - half * np.log(squares / 2)
    return np.where(count > 0, constant, 0) - (df + count) / 2 * np.log1p(rss / squares)


def inverse_chi_square_rule(df: float) -> tuple[Floats, Floats]:
    """Values of λ = df/χ², and their weights. The rule is the trapezoid in log λ.

    >>> values, weight = inverse_chi_square_rule(10)
    >>> round(float(weight @ values), 7)
    1.25
    """
    # The upper end is set by the tail of λ's mean, where that exists.
    tail_df = df - 2 if df >= 3 else df
    low, high = np.log(df / chdtri([df, tail_df], [NEGLIGIBLE, 1 - NEGLIGIBLE]))
    step = (df / 2 + 5) ** -0.5
    logs = step * np.arange(np.floor(low / step), np.ceil(high / step) + 1)
    weight = np.exp(-df / 2 * (np.expm1(-logs) + logs))
    weight /= weight.sum()
    if df >= NEARLY_KNOWN:
        (logs,), (weight,) = gauss_rule(logs[None], weight[None], 4)
    return np.exp(logs), weight


def gauss_rule(points: Floats, weight: Floats, size: int) -> tuple[Floats, Floats]:
    """For each row of weighted points, `size` others with the same first 2 size − 1 moments.

    Lanczos's recurrence gives the Jacobi matrix, whose eigenvalues they are (Golub and Welsch).
    """
    centre = (weight * points).sum(axis=1, keepdims=True)
    points = points - centre
    jacobi = np.zeros((len(points), size + 1, size + 1))
    vector, previous = np.sqrt(weight), np.zeros_like(weight)
    for k in range(size):
        jacobi[:, k, k] = (points * vector**2).sum(axis=1)
        rest = (points - jacobi[:, k, k, None]) * vector - previous
        length = np.linalg.norm(rest, axis=1, keepdims=True)
        jacobi[:, k + 1, k] = length[:, 0]
        vector, previous = rest / np.maximum(length, 1e-300), vector * length
    values, vectors = np.linalg.eigh(jacobi[:, :size, :size])
    return centre + values, vectors[:, 0] ** 2
