"""The shapes that `Adaptive` averages over, and the coordinates that they are sampled in.

In units of the median standard error, μᵢ = zᵢ′β + eᵢ with Aᵢ = a dᵢ + b cᵢ and

    eᵢ ~ (1 − w) N(0, Aᵢ) + w (1 − f) N(m, Aᵢ + T) + w f N(m r, Aᵢ + T r²),
    r = √(1 + K),   f = 0.75 / r:

a bulk, a slab or second cluster, and a far tail on the same side. β and a are flat, √b is
half-Cauchy, and logit w is normal. √T, √K and m / √(1 + T) are Student t with four degrees of
freedom: tails heavy enough for any outlier, yet an unseen unit has a variance. No other part
of the prior depends on a, which is all that the guarantee needs.
"""

from __future__ import annotations

from math import lgamma, log, pi
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shrinkcast.numerics.arrays import Floats, Ints

FAR_SHARE = 0.75
LOGIT_MEAN, LOGIT_SD = -2.5, 2.0
DF = 4
SHIFT_SCALE, SLAB_SCALE, FAR_SCALE = 1.5, 2.0, 4.0
LOG_STUDENT_PEAK = lgamma((DF + 1) / 2) - lgamma(DF / 2) - log(pi * DF) / 2
LOG_CONSTANT = 3 * LOG_STUDENT_PEAK - log(
    pi * (2 * pi) ** 0.5 * LOGIT_SD * SHIFT_SCALE * SLAB_SCALE * FAR_SCALE
)

SHAPE_COORDINATES = 6
LOGARITHMIC = np.array([0, 1, 2, 4, 5])
"""The shape coordinates that are logarithms."""
PRIOR_CURVATURE = (0.5, 0.15, LOGIT_SD**-2, SHIFT_SCALE**-2, 0.25, 0.25)
"""Roughly what the prior alone knows about each shape coordinate."""

# Where each parameter lies along an axis of parameters.
SPREAD = slice(0, 2)
SHARE, SHIFT, EXTRA = slice(2, 5), slice(5, 8), slice(8, 11)
COMPONENTS = slice(2, 11)
COEFFICIENTS = slice(11, None)


class Guess(NamedTuple):
    """The intercept, A, w, m, T and K, each as (groups, guesses)."""

    level: Floats
    bulk: Floats
    share: Floats
    shift: Floats
    slab: Floats
    far: Floats


class Chart(NamedTuple):
    """Coordinates in which each group's posterior is roughly normal.

    With A = a d + b c at a typical row, they are β / √(slack + A), log A, log(a d / b c),
    logit w, m / √(slack + T), log T and log K. They depend on the data; the prior does not.
    """

    d: Floats
    c: Floats
    slack: Floats
    """About 1, but large for distant clusters, whose places should not move with their widths."""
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
        d, c, slack, sign = np.array(self, dtype=points.dtype)[:, :, None]
        _, _, logit, lean, log_slab, log_far = points[:, q:].swapaxes(0, 1)
        bulk, split, odds, slab, far = np.exp(points[:, q + LOGARITHMIC]).swapaxes(0, 1)
        unit, reach, ratio = np.sqrt(slack + bulk), np.sqrt(slack + slab), np.sqrt(1 + far)

        values = np.zeros((groups, COEFFICIENTS.start + q, k), points.dtype)
        a, b, w0, w1, w2, _, m1, m2, _, t1, t2 = values[:, : COEFFICIENTS.start].swapaxes(0, 1)
        rest = bulk / (1 + split)
        a[:], b[:] = rest * split / d, rest / c
        w0[:] = 1 / (1 + odds)
        w2[:] = odds * w0 * FAR_SHARE / ratio
        w1[:] = odds * w0 - w2
        m1[:] = sign * lean * reach
        m2[:] = m1 * ratio
        t1[:], t2[:] = slab, slab * (1 + far)
        values[:, COEFFICIENTS] = points[:, :q] * (sign * unit)[:, None]

        stretch = reach / np.sqrt(1 + slab)
        log_prior = np.log(a * stretch * np.sqrt(b) / (1 + b)) + q * np.log(unit)
        log_prior += (log_slab + log_far - ((logit - LOGIT_MEAN) / LOGIT_SD) ** 2) / 2
        students = ((lean * stretch) ** 2, SHIFT_SCALE), (slab, SLAB_SCALE), (far, FAR_SCALE)
        for square, scale in students:
            log_prior -= (DF + 1) / 2 * np.log(1 + square / (DF * scale**2))
        return values, log_prior + LOG_CONSTANT

    def point(self, guess: Guess, q: int) -> Floats:
        """The coordinates of guesses for sign · x, as (groups, guesses, coordinates)."""
        c, slack = self.c[:, None], self.slack[:, None]
        level, bulk, share, shift, slab, far = guess
        # With equal standard errors b does nothing, so the guard must supply all of A.
        split = (1 + bulk) ** np.where(c < 0.01, 1, -0.5) / c
        logs = np.log([bulk, split, share / (1 - share), slab, far])
        beta = (level / np.sqrt(slack + bulk))[..., None] * np.eye(1, q)
        return np.dstack([beta, *logs[:3], shift / np.sqrt(slack + slab), *logs[3:]])


def prior_scores(values: Floats) -> Floats:
    """The log prior's derivatives in log a, log b and logit w, as (groups, 3, k)."""
    b, share = values[:, SPREAD.start + 1], values[:, SHARE]
    logit = np.log((share[:, 1] + share[:, 2]) / share[:, 0])
    return np.stack([np.ones_like(b), 1 / (1 + b) - 0.5, (LOGIT_MEAN - logit) / LOGIT_SD**2], 1)
