"""How a prior's variances are shared out among rows of different precision.

In units of the median se, a row has the noise v = se², and its next measurement has u = se_next².
Its prior variance is a sum of the prior's variances, each times one row of a `shape`:

    kind         variances         shape
    "estimates"  s, τ², a          d = min(v, 1),  c = 1 − d,  h = max(v − 1, 0)
    "forecasts"  s, τ²             d = D / max D,  c = 1 − d,  where D = v²/(v + u)
    "none"       σ²                1
    "size"       σ², a             1,  how small the row's sample is, from 0 to 1

The guard is the term s d, with s flat. Its direction d decides in which loss the prior is minimax.
The last two kinds are for counts, which have no guard.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Groups

GuardKind = Literal["estimates", "forecasts", "none", "size"]
GUARD, BULK, EXCESS = range(3)
"""Where s, τ² and a are among the variances of a guarded prior."""
GUARD_SUMS, GUARD_MAXIMA = 5, 7
"""How many of each `summarise` gives."""


@dataclass(frozen=True)
class Guard:
    """Each array has a last axis of groups, and describes the rows in the fit."""

    kind: GuardKind
    noise_range: Floats
    """The least and the greatest v."""
    ratio_range: Floats
    """The same of v/D, which is 1 + u/v."""
    largest_reduction: Floats
    """max D, where D = v²/(v + u) is what the next measurement would take off a row's variance."""
    typical: Floats
    """(k, groups): the shape of a typical row."""
    along_reduction: bool
    """Whether d is proportional to D in every group, as the theorem for forecasts needs."""
    averages: Floats | None = None
    """Those of h, of v/(1 + v) and of its square, which describe the spread that is reported."""

    @staticmethod
    def summarise(noise: Floats, ratio: Floats, real: Any) -> tuple[Floats, list[Floats]]:
        """What `of` needs from (groups, rows) values, of which some are `real`: sums and maxima."""
        log_ratio, capped, excess, share, square = terms = np.empty((GUARD_SUMS, *noise.shape))
        np.log(ratio, out=log_ratio)
        np.subtract(noise, np.minimum(noise, 1, out=capped), out=excess)
        np.square(np.divide(noise, 1 + noise, out=share), out=square)
        sums = np.vecdot(terms, real) if np.ndim(real) else terms.sum(axis=2)
        np.divide(np.divide(noise, ratio, out=terms[3]), capped, out=terms[2])
        terms[0], terms[1] = noise, ratio
        low, high = 1 / terms[:3].min(axis=2), terms[:4].max(axis=2)
        return sums, [low[0], high[0], low[1], high[1], low[2], high[2], high[3]]

    @classmethod
    def of(cls, kind: GuardKind, count: Ints, sums: Floats, maxima: Floats) -> Guard:
        maxima = np.where(count > 0, maxima, 1)
        means = sums / np.maximum(count, 1)
        maxima[:6:2] **= -1
        noise_range, ratio_range, alignment = maxima[:6].reshape(3, 2, -1)
        d = np.minimum(np.exp(-means[0]) / maxima[-1], 1) if kind == "forecasts" else means[1]
        one = np.ones(count.size)
        typical = {
            "estimates": [d, 1 - d, 0 * one],
            "forecasts": [d, 1 - d],
            "none": [one],
            "size": [one, one / 4],
        }
        along_reduction = kind == "forecasts" or _is_constant(alignment)
        ranges = noise_range, ratio_range, maxima[-1]
        return cls(kind, *ranges, np.array(typical[kind]), along_reduction, means[2:])

    @property
    def present(self) -> bool:
        return self.kind in ("estimates", "forecasts")

    @property
    def proportional(self) -> bool:
        """Whether se_next is one multiple of se within each group."""
        return _is_constant(self.ratio_range)

    def shape(
        self, groups: Groups, noise: Floats, next_noise: Floats, fitted: Bools, regressors: Floats
    ) -> Floats:
        """(k, rows), for rows that may be `fitted` or not.

        Under the guard for forecasts, a row outside the fit is taken to be of median precision,
        since the extra spread of its noisy rows is there for the theorem alone.
        """
        if self.kind == "none":
            return np.ones((1, noise.size))
        if self.kind == "size":
            return np.array([np.ones(noise.size), (1 - regressors[-1]) ** 2 / 4])
        if self.kind == "estimates":
            return capped_shape(noise)
        d = noise / (1 + next_noise / noise) / groups.broadcast(self.largest_reduction)
        np.copyto(d, groups.broadcast(self.typical[GUARD]), where=~fitted)
        return np.array([d, (1 - d).clip(0, 1)])


def capped_shape(noise: Floats) -> Floats:
    d = np.minimum(noise, 1)
    return np.array([d, 1 - d, noise - d])


def _is_constant(ranges: Floats) -> bool:
    return bool((ranges[1] <= ranges[0] * (1 + 1e-9)).all())
