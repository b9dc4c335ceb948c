"""Three moments and the range of each unit's values, in a form that merges across chunks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.groups import Groups

ROUNDING = 1e-14
"""Values whose sd is less than this share of their mean differ only by rounding."""


class Moments(NamedTuple):
    """For each sample, its size and mean, and sums of powers of the deviations e from that mean."""

    count: Floats  # type: ignore[assignment]
    mean: Floats
    squares: Floats
    cubes: Floats
    """Σe³/(Σe²)^1.5, which is kept as a ratio so that it cannot overflow."""
    low: Floats
    high: Floats

    @classmethod
    def of_each(cls, values: Floats) -> Moments:
        """Each value as a sample of one, or of none if it is blank."""
        seen, zeros = ~np.isnan(values), np.zeros(values.size)
        ends = np.where(seen, values, [[np.inf], [-np.inf]])
        return cls(1.0 * seen, np.where(seen, values, 0), zeros, zeros, *ends)

    def merged(self, units: Groups) -> Moments:
        """The moments of all the samples of each unit together, by the binomial theorem.

        >>> one_unit = Groups(np.zeros(4, int), 1)
        >>> moments = Moments.of_each(np.array([0, 0, 0, 8.0])).merged(one_unit)
        >>> np.round([moments.mean, moments.sd, moments.skewness_of_mean], 9).T.tolist()
        [[2.0, 4.0, 1.0]]
        """
        count = units.sum(self.count)
        mean = np.zeros(count.size)
        for _ in range(2):  # The second round removes the rounding error of a long sum.
            mean += units.sum(self.count * (self.mean - mean[units.code])) / np.maximum(count, 1)
        shift = np.where(self.count > 0, self.mean - mean[units.code], 0)
        squares = units.sum(self.squares + self.count * shift**2)
        total = np.where(squares > 0, squares, 1)[units.code]
        shift, share = shift / np.sqrt(total), self.squares / total
        cubes = self.cubes * share * np.sqrt(share) + shift * (3 * share + self.count * shift**2)
        ends = units.min(self.low), units.max(self.high)
        return Moments(count, mean, squares, units.sum(cubes), *ends)

    @property
    def sd(self) -> Floats:
        sd = np.sqrt(self.squares / np.maximum(self.count - 1, 1))
        return np.where(sd > ROUNDING * np.abs(self.mean), sd, 0)

    @property
    def skewness_of_mean(self) -> Floats:
        """Fisher's skewness k₃/s³ over √n, or 0 without spread or with under three values.

        It lies between −1 and 1, which it reaches when all the values but one are equal.
        """
        n = np.maximum(self.count, 3)
        known = (self.count >= 3) & (self.sd > 0)
        return np.where(known, self.cubes * np.sqrt(n * (n - 1)) / (n - 2), 0)
