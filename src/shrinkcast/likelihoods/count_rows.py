"""The rows of a table of counts, and what each says without the others."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from shrinkcast.distributions.base import tails
from shrinkcast.distributions.counts.censored import ENDLESS, MOMENTS, Observed, Updating
from shrinkcast.distributions.counts.families import Family
from shrinkcast.distributions.counts.marginals import RateMixture
from shrinkcast.distributions.marginals import Pair
from shrinkcast.model.design import Design
from shrinkcast.model.rows import Rows
from shrinkcast.numerics.arrays import Bools, Floats


@dataclass(frozen=True)
class Counts(Rows):
    """`count` successes or events in `size` trials or exposure."""

    family: Family
    count: Floats
    """0 for a blank row, and the `stand_in` of its range for a censored one."""
    size: Floats
    """0 if it is not known. A blank row may have one, which a trend with size then uses."""
    size_next: Floats
    """NaN only for a blank row, which then takes its group's median size."""
    bounds: Floats = field(default_factory=lambda: np.zeros((2, 1)), kw_only=True)
    """(2, rows): the least and the greatest that a censored count can be; 0 for other rows."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "bounds", np.broadcast_to(self.bounds, (2, self.count.size)))

    @property
    def censored(self) -> Bools:
        return self.bounds[1] > 0

    @property
    def observed(self) -> Observed:
        """The counts, and the sizes that they were counted in."""
        ranges = (*self.bounds, self.size * self.censored) if self.bounds[1].any() else ()
        return Observed(self.family, self.count, self.size * self.measured, ranges)

    def raw_interval(self, level: float) -> Floats:
        """(2, rows): Clopper and Pearson's exact interval, or Garwood's for Poisson counts.

        For a censored count it runs from the lower end of its least to the upper end of its most.
        """
        family, (low, high) = self.family, tails(level)
        least, most = np.where(self.censored, self.bounds, self.count)
        size = np.where(self.measured, self.size, 1)
        rest = np.where(most < ENDLESS, size - most / family.top, 0)
        lower = family.quantile(np.maximum(least, 1), size - (least - 1) / family.top, low)
        upper = family.quantile(np.where(rest > 0, most + 1, 1), np.where(rest > 0, rest, 1), high)
        ends = np.array([np.where(least > 0, lower, 0), np.where(rest > 0, upper, family.top)])
        return np.where(self.measured, ends, np.nan)

    def rates(self, prior: Pair | None = None) -> RateMixture:
        """Each rate's posterior under a fixed prior.

        The default is Jeffreys's, which is flat on the scale where a count's variance is constant.
        """
        observed = self.observed
        if prior is None:
            # It is improper, and a range need not make it proper, so a range is its `stand_in`.
            prior = np.array(0.5), np.array(0.5 / self.family.top)
            observed = replace(observed, ranges=())
        a, b = np.array(Updating(observed, *prior, MOMENTS).updated())[:, None]
        return RateMixture(self.family, np.ones_like(a), a, b)

    def next_size(self, design: Design) -> Floats:
        """The next trials or exposure."""
        assert design.median_size is not None
        usual = np.ceil(design.median_size) if self.family.top == 1 else design.median_size
        return np.where(np.isnan(self.size_next), self.groups.broadcast(usual), self.size_next)

    def next_unit(self, design: Design) -> Floats:
        """The same, but blank where there are none, since there is no next rate either."""
        size = self.next_size(design)
        return np.where(size > 0, size, np.nan)
