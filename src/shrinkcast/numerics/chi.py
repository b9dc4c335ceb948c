"""Expectations over the length of a normal vector, by Gauss–Legendre panels."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import gammaln, hyp0f1

from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Floats

TOLERANCE = 1e-10
PANELS = (3, 4, 6, 9, 14, 22, 35, 60, 100, 200, 400)
POINTS_A_PANEL = 16
# A length or a coordinate has an sd of at most 1, and tails no heavier than the normal's.
REACH = 9
DEBYE_FROM = 500


def refined(estimate: Callable[[int], float], tolerance: float = TOLERANCE) -> tuple[float, float]:
    """Add panels until `estimate(panels)` settles. Returns its value and its last change."""
    previous = estimate(PANELS[0])
    for panels in PANELS[1:]:
        value = estimate(panels)
        if abs(value - previous) <= tolerance * max(1, abs(value)):
            return float(value), float(abs(value - previous))
        previous = value
    raise AccuracyError(f"an integral over the noise did not converge to {tolerance:g}")


def over_radius(
    function: Callable[[Floats], Floats],
    dimension: int,
    mean2: float,
    v: float,
    kink: float | None = None,
) -> tuple[float, float]:
    """E function(‖Z‖²) and its error, for Z ~ N(μ, vI) with ‖μ‖² = `mean2`.

    >>> round(over_radius(lambda r2: r2, 5, 9.0, 2.0)[0], 9)
    19.0
    """

    def estimate(panels: int) -> float:
        r2, weight = radius_rule(dimension, mean2, v, panels, kink)
        return float(weight @ function(r2))

    return refined(estimate)


def radius_rule(
    dimension: int, mean2: float, v: float, panels: int, kink: float | None = None
) -> tuple[Floats, Floats]:
    """Values of ‖Z‖² and their probabilities. A panel ends at the length `kink`."""
    shift = np.sqrt(mean2 / v)
    centre = np.sqrt(shift**2 + dimension - 1)
    split = None if kink is None else kink / np.sqrt(v)
    r, weight = gauss_legendre(max(centre - REACH, 0), centre + REACH, panels, split)
    weight = weight * np.exp(log_chi_density(r, dimension, shift))
    return v * r * r, weight / weight.sum()


def log_chi_density(r: Floats, dimension: int, shift: float) -> Floats:
    """The log density of ‖Z‖, for Z ~ N(μ, I) with ‖μ‖ = `shift`."""
    bessel = _log_bessel(dimension / 2 - 1, r * shift)
    return (dimension - 1) * np.log(r) - (r - shift) ** 2 / 2 + bessel


def variance_rule(df: float, panels: int) -> tuple[Floats, Floats]:
    """Values of χ²(df)/df and their probabilities, spaced as sinh in the log."""
    sd, reach = min(np.sqrt(2 / df), 1), np.sqrt(120 / df) + 60 / df
    tau, weight = gauss_legendre(-np.arcsinh(reach / sd), np.arcsinh(np.log1p(reach) / sd), panels)
    log_ratio = sd * np.sinh(tau)
    weight = weight * np.cosh(tau) * np.exp(df / 2 * (log_ratio - np.expm1(log_ratio)))
    return np.exp(log_ratio), weight / weight.sum()


def normal_rule(mean: float, v: float, panels: int) -> tuple[Floats, Floats]:
    """Values of one N(mean, v) coordinate, and their probabilities."""
    z, weight = gauss_legendre(-REACH, REACH, panels)
    weight = weight * np.exp(-z * z / 2)
    return mean + np.sqrt(v) * z, weight / weight.sum()


@cache
def _unit_rule() -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(POINTS_A_PANEL)
    return (nodes + 1) / 2, weights / 2


def gauss_legendre(
    low: float, high: float, panels: int, split: float | None = None
) -> tuple[Floats, Floats]:
    """Nodes and weights on equal panels: that many on each side of `split`, if it is inside."""
    if split is not None and low < split < high:
        sides = gauss_legendre(low, split, panels), gauss_legendre(split, high, panels)
        nodes, weights = np.hstack(sides)
        return nodes, weights
    (nodes, weights), width = _unit_rule(), (high - low) / panels
    return low + width * (np.arange(panels)[:, None] + nodes).ravel(), np.tile(
        width * weights, panels
    )


def _log_bessel(order: float, z: Floats) -> Floats:
    """log[I(z) e^(−z) / z^order], where SciPy's `ive` would underflow or give up."""
    small, result = np.hypot(order, z) < DEBYE_FROM, np.empty_like(z)
    if small.any():
        near = z[small]
        constant = order * np.log(2) + gammaln(order + 1)
        result[small] = np.log(hyp0f1(order + 1, near * near / 4)) - near - constant
    if not small.all():
        result[~small] = _debye(order, z[~small])
    return result


def _debye(order: float, z: Floats) -> Floats:
    """The same by Debye's uniform expansion, which is good to 1e-11 from `DEBYE_FROM` on."""
    size = np.hypot(order, z)
    t2 = (order / size) ** 2
    first = (3 - 5 * t2) / 24
    second = (81 - t2 * (462 - 385 * t2)) / 1152
    third = (30375 - t2 * (369603 - t2 * (765765 - 425425 * t2))) / 414720
    series = 1 + (first + (second + third / size) / size) / size
    exponent = order**2 / (size + z) - order * np.log(order + size)
    return exponent + np.log(series / np.sqrt(2 * np.pi * size))
