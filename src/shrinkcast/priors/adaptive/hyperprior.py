"""The prior of `Adaptive`'s hyperparameters, and the coordinates that they are sampled in.

In units of the median standard error, μᵢ = zᵢ′β + eᵢ with Aᵢ = s dᵢ + τ² cᵢ + a hᵢ and

    eᵢ ~ (1 − w) N(0, Aᵢ) + w (1 − f) N(m, Aᵢ + T) + w f N(m r, Aᵢ + T r²),
    r = √(1 + K),   f = 0.75 / r:

a bulk, a slab or second cluster, and a far tail on the same side. β and s are flat, τ is
half-Cauchy, and logit w is normal. √T, √K and m / √(1 + T) are Student t with four degrees of
freedom: tails heavy enough for any outlier, yet an unseen unit has a variance. No other part
of the prior depends on s, which is all that the guarantee needs.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkcast.model.design import Design
from shrinkcast.model.guard import BULK, EXCESS
from shrinkcast.model.nodes import Hyperparameters
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.scales import log_half_cauchy
from shrinkcast.priors.adaptive.guarded import excess_variance
from shrinkcast.priors.sampling.hyperprior import (
    Hyperprior,
    log_student,
    logit_of_share,
    three_shares,
)
from shrinkcast.priors.sampling.pilot import RobustPilot
from shrinkcast.priors.sampling.starts import Guesses, guess
from shrinkcast.priors.sampling.table import Table

LOGIT_MEAN, LOGIT_SD = -2.5, 2.0
SHIFT_SCALE, SLAB_SCALE, FAR_SCALE = 1.5, 2.0, 4.0
PRIOR_CURVATURE = (0.5, 0.15, LOGIT_SD**-2, SHIFT_SCALE**-2, 0.25, 0.25)
"""Roughly what the prior alone knows about each of the six coordinates after β."""


class AdaptiveHyperprior(Hyperprior):
    """With A = s d + τ² c at a typical row, the coordinates are

        β / √(slack + A),  log A,  log(s d / τ² c),  logit w,  m / √(slack + T),  log T,  log K,

    then log a under the capped guard, and then log λ if the scale of the noise is unknown.
    The slack is about 1, but large for distant clusters, whose places must not move with their
    widths. β and m also take a sign from the data, so a table and its negative are sampled alike.
    """

    def __init__(self, design: Design, table: Table, groups: Ints, pilot: RobustPilot) -> None:
        self.has_excess = design.guard.kind == "estimates"
        self.branches = 1 + self.has_excess
        owners = np.arange(groups.size).repeat(self.branches)
        self.scale = table.likelihood.unknown_scale and table.likelihood.unknown_scale.take(
            groups[owners]
        )
        rows, count = table.take(owners)[1:]
        weight = count / (1 + rows.noise[:, 0])
        weight /= weight.sum(axis=1, keepdims=True)
        d, c = np.vecdot(rows.shape[:, :2], weight[:, None]).T
        # Odd in x and irregular in all else, this vanishes only for a symmetric table.
        others = rows.shape[:, 0] + np.log(rows.noise[:, 0]) + rows.design.sum(axis=1)
        odd = np.vecdot(weight, np.sin(np.arcsinh(rows.x[:, 0]) * (3 + np.sin(others))))
        self.symmetric, sign = np.abs(odd[:: self.branches]) < 1e-12, np.where(odd < 0, -1.0, 1.0)

        variance, noise = pilot.variance[groups[owners]], rows.noise
        present = 1.0 * (np.arange(owners.size) % self.branches)
        later, curvature = (
            [],
            [0 * d + each for each in (0.1,) * len(rows.design[0]) + PRIOR_CURVATURE],
        )
        if self.has_excess:
            h = rows.shape[:, EXCESS]
            excess = _guess_excess(rows.x[:, 0], noise[:, 0] + variance[:, None], h, count)
            noise = noise + ((excess * present)[:, None] * h)[:, None]
            later.append(np.log(excess) * present)
            curvature.append(np.where(present, 0.15, 1))
        if self.scale:
            later.append(np.log(self.scale.squares / self.scale.df)[:, 0])
            curvature.append(self.scale.df[:, 0] / 2)
        x = rows.x * sign[:, None, None]
        guesses, apart = self.guesses(x, noise, count[:, None], variance, pilot.intercept)
        largest_noise = design.guard.noise_range[1, groups[owners]]
        self.constants = np.array(
            [d, np.maximum(c, 1e-3), 1 + apart / 2, sign, present, largest_noise]
        )
        self.q = rows.design.shape[1]
        self.starts = self._coordinates(guesses, later)
        self.curvature = np.array(curvature).T[:, :, None] * np.eye(len(curvature))
        self.logarithmic = self.q + np.array([0, 1, 2, *range(4, 6 + len(later))])

    def guesses(
        self, x: Floats, noise: Floats, count: Floats, variance: Floats, intercept: bool
    ) -> tuple[Guesses, Floats]:
        """Where to look for modes from, and how far apart the table's clusters seem."""
        return guess(x, noise, count, variance, intercept)

    def _coordinates(self, guesses: Guesses, later: list[Floats]) -> Floats:
        """(problems, guesses, coordinates)."""
        _, c, slack, *_ = self.constants[:, :, None]
        level, bulk, share, shift, slab, far = guesses
        # With equal standard errors τ does nothing, so the guard must supply all of A.
        split = (1 + bulk) ** np.where(c < 0.01, 1, -0.5) / c
        logs = np.log([bulk, split, share / (1 - share), slab, far])
        beta = (level / np.sqrt(slack + bulk))[..., None] * np.eye(1, self.q)
        rest = (each[:, None] + 0 * level for each in later)
        return np.dstack([beta, *logs[:3], shift / np.sqrt(slack + slab), *logs[3:], *rest])

    def hyperparameters(
        self, problems: Ints, points: NDArray[Any]
    ) -> tuple[Hyperparameters, NDArray[Any]]:
        q, real = self.q, points.real.dtype
        d, c, slack, sign, present, largest_noise = self.constants[:, problems, None].astype(real)
        _, _, logit, lean, log_slab, log_far = points[:, q : q + 6].swapaxes(0, 1)
        bulk, split, odds, slab, far = np.exp(points[:, self.logarithmic[:5]]).swapaxes(0, 1)
        unit, reach, ratio = np.sqrt(slack + bulk), np.sqrt(slack + slab), np.sqrt(1 + far)
        rest = bulk / (1 + split)
        variances = [rest * split / d, rest / c]
        shift, extra = np.zeros((2, len(points), 3, points.shape[2]), points.dtype)
        shift[:, 1], extra[:, 1] = sign * lean * reach, slab
        shift[:, 2], extra[:, 2] = shift[:, 1] * ratio, slab * (1 + far)

        stretch = reach / np.sqrt(1 + slab)
        log_prior = (
            np.log(variances[0] * stretch) + log_half_cauchy(variances[1]) + q * np.log(unit)
        )
        log_prior += (log_slab + log_far - ((logit - LOGIT_MEAN) / LOGIT_SD) ** 2) / 2
        log_prior += log_student((lean * stretch) ** 2, SHIFT_SCALE) + log_student(slab, SLAB_SCALE)
        log_prior += log_student(far, FAR_SCALE)
        if self.has_excess:
            excess, log_excess = excess_variance(points[:, q + 6], present, largest_noise)
            variances.append(excess)
            log_prior += log_excess
        noise_factor = None
        if self.scale:
            noise_factor = np.exp(points[:, -1:])
            log_prior = log_prior + self.scale.take(problems).log_density(points[:, -1])
        beta, share = points[:, :q] * (sign * unit)[:, None], three_shares(odds, ratio)
        return Hyperparameters(
            np.stack(variances, 1), beta, share, shift, extra, noise_factor
        ), log_prior

    def scores(self, problems: Ints, values: Hyperparameters) -> Floats:
        bulk, logit = values.variances[:, BULK], logit_of_share(values)
        own = [np.ones_like(bulk), 1 / (1 + bulk) - 0.5, (LOGIT_MEAN - logit) / LOGIT_SD**2]
        return np.hstack([np.stack(own, axis=1), np.zeros_like(values.coefficients)])


def _guess_excess(x: Floats, variance: Floats, h: Floats, count: Floats) -> Floats:
    """A moment estimate of a, from the rows that are noisy enough to tell."""
    weight = count * h / (h + variance)
    beyond = np.vecdot(weight, (x**2 - variance) / (h + 1))
    return np.maximum(beyond / (weight.sum(axis=1) + 1), 0) + 0.5 / np.sqrt(1 + weight.sum(axis=1))
