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
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.modes import HOPELESS, Modes
from shrinkcast.numerics.scales import log_half_cauchy
from shrinkcast.priors.adaptive.guarded import SPIKE, SPIKE_EDGE, excess_variance
from shrinkcast.priors.sampling.hyperprior import (
    Hyperprior,
    log_student,
    logit_of_share,
    pull,
    pull_on_level,
    three_shares,
)
from shrinkcast.priors.sampling.pilot import RobustPilot
from shrinkcast.priors.sampling.starts import Guesses, guess
from shrinkcast.priors.sampling.table import Table

LOGIT_MEAN, LOGIT_SD = -2.5, 2.0
SHIFT_SCALE, SLAB_SCALE, FAR_SCALE = 1.5, 2.0, 4.0
SCALES = np.array([SHIFT_SCALE, SLAB_SCALE, FAR_SCALE], np.float32)[:, None, None]
PRIOR_CURVATURE = (0.5, 0.15, LOGIT_SD**-2, SHIFT_SCALE**-2 / 2, 0.18, 0.18)
"""Roughly what the prior alone knows about each of the six coordinates after β."""
SKEWS = (0.6, -1 / 3, 0.3, 0, 0.6, 0.6)
"""For the same. The prior's tails in log T and log K fall at the rates 1/2 and 2, and those of the
split at 1 and 1/2. The data cut off the right tails of log A and logit w, and not the left."""


class AdaptiveHyperprior(Hyperprior):
    """With A = s d + τ² c at a typical row, the coordinates are

        β / √(slack + A),  log A,  log(s d / τ² c),  logit w,  m / √(slack + T),  log T,  log K,

    then log a under the capped guard, and then log λ if the scale of the noise is unknown.
    The slack is about 1, but large for distant clusters, whose places must not move with their
    widths. β and m also take a sign from the data, so a table and its negative are sampled alike.
    The intercept's coordinate includes the `pull_on_level`.
    """

    def __init__(self, design: Design, table: Table, groups: Ints, pilot: RobustPilot) -> None:
        self.has_excess = design.guard.kind == "estimates"
        self.scale = table.likelihood.unknown_scale and table.likelihood.unknown_scale.take(groups)
        rows, count = table[1:]
        weight = count / (1 + rows.noise[:, 0])
        weight /= weight.sum(axis=1, keepdims=True)
        d, c = np.vecdot(rows.shape[:, :2], weight[:, None]).T
        # Odd in x and irregular in all else, this vanishes only for a symmetric table.
        others = rows.shape[:, 0] + np.log(rows.noise[:, 0]) + rows.design.sum(axis=1)
        odd = np.vecdot(weight, np.sin(np.arcsinh(rows.x[:, 0]) * (3 + np.sin(others))))
        self.symmetric, sign = np.abs(odd) < 1e-12, np.where(odd < 0, -1.0, 1.0)

        self.intercept = pilot.intercept
        self.q = q = rows.design.shape[1]
        x, variance = rows.x * sign[:, None, None], pilot.variance[groups]
        noise, later = rows.noise, np.empty((groups.size, 1, 0))
        curvature = (0.1,) * q + PRIOR_CURVATURE
        if self.has_excess:
            # Every guess is made twice: with a = 0, and with a > 0.
            h = rows.shape[:, EXCESS]
            excess = _guess_excess(x[:, 0], noise[:, 0] + variance[:, None], h, count)
            noise = noise + (excess[:, None] * h)[:, None] * [[0], [1]]
            later = np.array([SPIKE + 0 * excess, np.log(excess)]).T[..., None]
            curvature += (0.15,)
        self.curvature = np.diag(curvature + (1,) * bool(self.scale)) + 0 * d[:, None, None]
        if self.scale:
            usual = np.log(self.scale.squares / self.scale.df)
            later = np.dstack([later, usual.repeat(later.shape[1], axis=1)])
            self.curvature[:, -1, -1] = self.scale.df[:, 0] / 2
        cases = np.arange(groups.size).repeat(noise.shape[1])
        noise = noise.reshape(cases.size, 1, -1)
        guesses, apart = self.guesses(
            x[cases], noise, count[cases, None], variance[cases], pilot.intercept
        )
        slack = 1 + apart.reshape(groups.size, -1).max(axis=1) / 2
        largest_noise = design.guard.noise_range[1, groups]
        self.constants = np.array([d, np.maximum(c, 1e-3), slack, sign, largest_noise])
        self.starts = self._coordinates(np.reshape(guesses, (len(guesses), groups.size, -1)), later)
        self.logarithmic = q + np.array([0, 1, 2, *range(4, 6 + later.shape[2])])
        self.skews = np.array((0,) * q + SKEWS + (0,) * later.shape[2])

    def side(self, points: Floats) -> Bools:
        return points[:, self.q + 6] > SPIKE_EDGE if self.has_excess else super().side(points)

    def second_tries(self, modes: Modes) -> tuple[Ints, Floats]:
        """A mode with a = 0 usually has a twin with a > 0, which its prior puts a little lower."""
        if not self.has_excess:
            return super().second_tries(modes)
        present = self.side(modes.point.mT)
        zero, positive = np.where([~present, present], modes.height, -np.inf).max(axis=2)
        problems = np.flatnonzero((zero < positive) | (zero > positive + HOPELESS))
        twins, at = modes.highest()[problems], self.q + 6
        twins[:, at] = np.where(twins[:, at] > SPIKE_EDGE, SPIKE, self.starts[problems, -1, at])
        return problems, twins

    def curvature_at(self, problems: Ints, point: Floats) -> Floats:
        curvature, at = self.curvature[problems], self.q + 6
        if self.has_excess:
            curvature[point[:, at] <= SPIKE_EDGE, at, at] = 1
        return curvature

    def guesses(
        self, x: Floats, noise: Floats, count: Floats, variance: Floats, intercept: bool
    ) -> tuple[Guesses, Floats]:
        """Where to look for modes from, and how far apart the table's clusters seem."""
        return guess(x, noise, count, variance, intercept)

    def _coordinates(self, guesses: Floats, later: Floats) -> Floats:
        """(problems, guesses, coordinates)."""
        _, c, slack, *_ = self.constants[:, :, None]
        level, bulk, share, shift, slab, far = guesses
        level = level + self.intercept * pull(share, shift, slab)
        # With equal standard errors τ does nothing, so the guard must supply all of A.
        split = (1 + bulk) ** np.where(c < 0.01, 1, -0.5) / c
        logs = np.log([bulk, split, share / (1 - share), slab, far])
        beta = (level / np.sqrt(slack + bulk))[..., None] * np.eye(1, self.q)
        rest = later.repeat(level.shape[1] // later.shape[1], axis=1)
        return np.dstack([beta, *logs[:3], shift / np.sqrt(slack + slab), *logs[3:], rest])

    def hyperparameters(
        self, problems: Ints, points: NDArray[Any]
    ) -> tuple[Hyperparameters, NDArray[Any]]:
        q, real = self.q, points.real.dtype
        d, c, slack, sign, largest_noise = self.constants[:, problems, None].astype(real)
        _, _, logit, lean, log_slab, log_far = own = points[:, q : q + 6].swapaxes(0, 1)
        bulk, split, odds, slab, far = np.exp(own[[0, 1, 2, 4, 5]])
        widening, spread = 1 + far, slack + slab
        unit, ratio, shift = np.sqrt(slack + bulk), np.sqrt(widening), sign * lean * np.sqrt(spread)
        rest, stretch, zero = bulk / (1 + split), spread / (1 + slab), np.zeros_like(shift)
        variances = [rest * split / d, rest / c]
        shifts, extra = np.array([[zero, shift, shift * ratio], [zero, slab, slab * widening]])

        log_prior = np.log(variances[0]) + log_half_cauchy(variances[1]) + q * np.log(unit)
        log_prior += (
            np.log(stretch) + log_slab + log_far - ((logit - LOGIT_MEAN) / LOGIT_SD) ** 2
        ) / 2
        log_prior += log_student(np.array([lean * lean * stretch, slab, far]), SCALES).sum(axis=0)
        if self.has_excess:
            excess, log_excess = excess_variance(points[:, q + 6], largest_noise)
            variances.append(excess)
            log_prior += log_excess
        noise_factor = None
        if self.scale:
            noise_factor = np.exp(points[:, -1:])
            log_prior = log_prior + self.scale.take(problems).log_density(points[:, -1])
        beta, share = points[:, :q] * (sign * unit)[:, None], three_shares(odds, ratio)
        guarded, shifts, extra = (
            np.asarray(each).swapaxes(0, 1) for each in (variances, shifts, extra)
        )
        values = Hyperparameters(guarded, beta, share, shifts, extra, noise_factor)
        if self.intercept:
            beta[:, 0] -= pull_on_level(values)
        return values, log_prior

    def scores(self, problems: Ints, values: Hyperparameters) -> Floats:
        bulk, logit = values.variances[:, BULK], logit_of_share(values)
        own = [np.ones_like(bulk), 1 / (1 + bulk) - 0.5, (LOGIT_MEAN - logit) / LOGIT_SD**2]
        return np.array(own + [0 * bulk] * self.q).swapaxes(0, 1)


def _guess_excess(x: Floats, variance: Floats, h: Floats, count: Floats) -> Floats:
    """A moment estimate of a, from the rows that are noisy enough to tell."""
    weight = count * h / (h + variance)
    beyond = np.vecdot(weight, (x**2 - variance) / (h + 1))
    return np.maximum(beyond / (weight.sum(axis=1) + 1), 0) + 0.5 / np.sqrt(1 + weight.sum(axis=1))
