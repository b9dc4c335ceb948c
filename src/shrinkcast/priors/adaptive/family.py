"""The shapes that `Adaptive` averages over, and the coordinates that they are sampled in.

In units of the median standard error, μᵢ = zᵢ′β + eᵢ with Aᵢ = a dᵢ + b cᵢ and

    eᵢ ~ (1 − w) N(0, Aᵢ) + 0.9 w N(m, Aᵢ + T) + 0.1 w N(m √(1 + K), Aᵢ + T (1 + K)):

a bulk, a slab or second cluster, and a far tail on the same side. β and a are flat; √b, √T
and √K are half-Cauchy; m / √(1 + T) and logit w are normal. No other part of the prior
depends on a, which is all that the guarantee needs.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shrinkcast.numerics.arrays import Floats, Ints

FAR_SHARE = 0.1
LOGIT_MEAN, LOGIT_SD = -2.5, 2.0
SHIFT_SD = 1.5
SLAB_SCALE, FAR_SCALE = 2.0, 4.0

SHAPE_COORDINATES = 6
PRIOR_CURVATURE = (0.5, 0.15, LOGIT_SD**-2, SHIFT_SD**-2, 0.15, 0.15)
"""Roughly what the prior alone knows about each shape coordinate."""

# Where each parameter lies along an axis of parameters.
SPREAD = slice(0, 2)
SHARE, SHIFT, EXTRA = slice(2, 5), slice(5, 8), slice(8, 11)
COMPONENTS = slice(2, 11)
COEFFICIENTS = slice(11, None)


class Chart(NamedTuple):
    """Coordinates in which each group's posterior is roughly normal. They leave the prior as it is.

    With A = a d + b c at a typical row, they are β / √(1 + A), log A, log(a d / b c), logit w,
    m / √(1 + T), log T and log K.
    """

    d: Floats
    c: Floats
    sign: Floats
    """−1 reverses β and m, so that a table and its negative are sampled alike."""

    def take(self, groups: Ints) -> Chart:
        return Chart(*(array[groups] for array in self))

    def parameters(self, points: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """From (groups, coordinates, k) to (groups, parameters, k), and the log prior density.

        It is analytic, so that complex points give its derivatives.
        """
        groups, n, k = points.shape
        q = n - SHAPE_COORDINATES
        d, c, sign = np.array(self, dtype=points.dtype)[:, :, None]
        log_bulk, log_split, logit, lean, log_slab, log_far = points[:, q:].swapaxes(0, 1)
        bulk, split, odds, slab, far = map(np.exp, (log_bulk, log_split, logit, log_slab, log_far))

        values = np.zeros((groups, COEFFICIENTS.start + q, k), points.dtype)
        a, b, w0, w1, w2, _, m1, m2, _, t1, t2 = values[:, : COEFFICIENTS.start].swapaxes(0, 1)
        rest = bulk / (1 + split)
        a[:], b[:] = rest * split / d, rest / c
        w0[:] = 1 / (1 + odds)
        w1[:], w2[:] = (1 - FAR_SHARE) * odds * w0, FAR_SHARE * odds * w0
        m1[:] = sign * lean * np.sqrt(1 + slab)
        m2[:] = m1 * np.sqrt(1 + far)
        t1[:], t2[:] = slab, slab * (1 + far)
        unit = np.sqrt(1 + bulk)
        values[:, COEFFICIENTS] = points[:, :q] * (sign * unit)[:, None]

        log_prior = np.log(a) + q * np.log(unit) + _log_half_cauchy(b, 1)
        log_prior += _log_half_cauchy(slab, SLAB_SCALE) + _log_half_cauchy(far, FAR_SCALE)
        log_prior -= (((logit - LOGIT_MEAN) / LOGIT_SD) ** 2 + (lean / SHIFT_SD) ** 2) / 2
        return values, log_prior - float(np.log(2 * np.pi * LOGIT_SD * SHIFT_SD))

    def point(
        self, beta: Floats, bulk: Floats, share: Floats, shift: Floats, slab: Floats, far: Floats
    ) -> Floats:
        """Coordinates, (groups, k, n), from β, (groups, k, q), and A, w, m, T and K, (groups, k)."""
        sign = self.sign[:, None]
        split = 1 / (self.c[:, None] * np.sqrt(1 + bulk))
        logs = np.log([bulk, split, share / (1 - share), slab, far])
        shape = [*logs[:3], sign * shift / np.sqrt(1 + slab), *logs[3:]]
        return np.dstack([beta * (sign / np.sqrt(1 + bulk))[..., None], *shape])


def _log_half_cauchy(square: NDArray[Any], scale: float) -> NDArray[Any]:
    """The log density of log t², when t is half-Cauchy."""
    return np.log(np.sqrt(square) * (scale / np.pi) / (scale**2 + square))
