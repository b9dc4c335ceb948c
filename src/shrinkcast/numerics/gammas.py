"""Gamma functions in Stirling's form, whose large terms can then be cancelled before they are made.

With y = x + 1, log Γ(x) = y log y − y − log(x √y) + log √(2π) + `stirling_error(y)`. Results keep
the precision of their arguments.
"""

import numpy as np

from shrinkcast.numerics.arrays import Floats

FRACTIONS = {
    np.dtype(np.float32): [(0.0366932094, 0.3079876621)],
    np.dtype(np.float64): [
        (0.033334009396, 0.00050037280484),
        (0.24727615607, -0.11594944071),
        (0.93897534982, 1.0234367384),
        (0.30872853092, 0.667560474),
    ],
}
"""Least-squares continued fractions for Stirling's error, right to 3e-6 and to 3e-12 for y ≥ 1."""


def stirling_error(y: Floats) -> Floats:
    """log Γ(y) − (y − ½) log y + y − log √(2π), for y ≥ 1.

    >>> stirling_error(np.array([1.0, 10.0])).round(9)
    array([0.08106147, 0.00833056])
    """
    value, previous = np.empty_like(y), y
    for numerator, offset in reversed(FRACTIONS[y.dtype]):
        previous = np.divide(numerator, np.add(previous, offset, out=value), out=value)
        value += y
    return np.divide(1 / 12, value, out=value)


def digamma_deficit(x: Floats) -> Floats:
    """log(x + 1) − ψ(x), to 6e-6, by a least-squares fraction that is exact as x grows."""
    y, value = x + 1, x + 1.43054982
    np.divide(0.1133987, value, out=value)
    value += y
    np.divide(1 / 12, value, out=value)
    value += 0.5
    value /= y
    value += np.divide(1, x, out=y)
    return value


def log_peak(k: Floats) -> Floats:
    """k log k − k − log Γ(k + 1): the log probability of the count k when its Poisson mean is k."""
    y = np.asarray(k + 1.0)
    return 1 - k * np.log1p(1 / at_least_tiny(k)) - np.log(2 * np.pi * y) / 2 - stirling_error(y)


def log_gamma_bell(a: Floats, t: Floats | float) -> Floats:
    """The log density of log T at log t, where T is a gamma of shape a and mean 1."""
    with np.errstate(divide="ignore"):
        return log_peak(a) + np.log(a) + a * (np.log(t) - (t - 1))


def at_least_tiny(x: Floats) -> Floats:
    """A zero becomes a number that adds nothing, but can be divided by."""
    return np.maximum(x, np.finfo(np.result_type(x, 1.0)).tiny ** 0.5)


def log_gap(x: Floats, other: Floats, gap: Floats) -> Floats:
    """|log(other/x)| from gap = |other − x|, with its digits however near or far apart they are.

    It overwrites `other`, which has the shape of the result.
    """
    np.minimum(other, x, out=other)
    np.divide(gap, other, out=other)
    return np.log1p(other, out=other)
