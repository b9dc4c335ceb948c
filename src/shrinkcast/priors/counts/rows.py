"""Rows of counts."""

from dataclasses import dataclass

import numpy as np

from shrinkcast.distributions.base import tails
from shrinkcast.distributions.counts.families import Family, Pair
from shrinkcast.distributions.counts.marginals import RateMixture
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.median import medians
from shrinkcast.priors.base import Rows


@dataclass(frozen=True)
class Counts(Rows):
    """`count` successes or events in `size` trials or exposure. Both are 0 for an unseen unit."""

    family: Family
    count: Floats
    size: Floats
    size_next: Floats
    """NaN only for an unseen unit, which then takes its group's median size."""

    def raw_interval(self, level: float) -> Floats:
        """(2, rows): Clopper and Pearson's exact interval, or Garwood's for Poisson counts."""
        family, (low, high) = self.family, tails(level)
        count, size = self.count, np.where(self.measured, self.size, 1)
        rest = size - count if family.top == 1 else size
        extra = float(family.top == 1)
        lower = family.quantile(np.maximum(count, 1), rest + extra, low)
        upper = family.quantile(count + 1, np.where(rest > 0, rest, 1), high)
        ends = np.array([np.where(count > 0, lower, 0), np.where(rest > 0, upper, 1)])
        return np.where(self.measured, ends, np.nan)

    def rates(self, prior: Pair | None = None) -> RateMixture:
        """Each rate's posterior under a fixed prior.

        The default is Jeffreys's, which is flat on the scale where a count's variance is constant.
        """
        prior = prior or (np.array(0.5), np.array(0.5 / self.family.top))
        a, b = np.array(self.family.updated(*prior, self.count, self.size))[:, None]
        return RateMixture(self.family, np.ones_like(a), a, b)

    def next_size(self, typical: Floats) -> Floats:
        """The next trials or exposure, given each group's typical size."""
        usual = np.ceil(typical) if self.family.top == 1 else typical
        return np.where(np.isnan(self.size_next), self.groups.broadcast(usual), self.size_next)


def median_sizes(table: Chunks[Counts]) -> Floats:
    """The median size of each group's measured units; 1 if it has none."""
    measured = table.reduce(lambda rows: rows.groups.take(rows.measured).sizes)
    sizes = table.map(lambda rows: (rows.groups.take(rows.measured), rows.size[rows.measured]))
    return np.nan_to_num(medians(sizes, measured), nan=1)
