"""What the count models need of a conjugate pair of a rate and its counts.

A rate's distribution is a pair of arrays (a, b). A count k comes with its size n, which is the
trials or the exposure.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from shrinkcast.distributions.marginals import Pair
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.log_odds import LogOdds

Triple = tuple[Floats, Floats, Floats]

TINY = 1e-305
LINK_RANGE = {np.dtype(np.float32): 45.0, np.dtype(np.float64): 130.0}
VARIANCE_RANGE = {np.dtype(np.float32): (1e-10, 1e4), np.dtype(np.float64): (1e-16, 1e12)}
"""Beyond these on the link scale, a beta's or a gamma's shapes could overflow."""


class Family(ABC):
    """What the count models need of a conjugate pair. Arguments broadcast."""

    name: str
    top: float
    """The greatest possible rate."""

    @abstractmethod
    def shapes(self, centre: Floats, variance: Floats) -> Pair:
        """(a, b) with this mean on the link scale, where it has about this variance."""

    @abstractmethod
    def matching(self, mean: Floats, variance: Floats) -> Pair:
        """(a, b) with these moments."""

    @abstractmethod
    def updated(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        """The posterior after a count."""

    @abstractmethod
    def moments(self, a: Floats, b: Floats) -> Pair:
        """The rate's mean and variance."""

    @abstractmethod
    def cumulants(self, a: Floats, b: Floats, n: Floats | None = None) -> Triple:
        """The first three cumulants of the rate or, given `n`, of a count."""

    @abstractmethod
    def logpdf(self, a: Floats, b: Floats, rate: Floats) -> Floats:
        """The rate's log density, for a possible rate."""

    @abstractmethod
    def tail(self, a: Floats, b: Floats, rate: Floats, upper: bool) -> Floats:
        """The rate's cdf, or its complement, for a possible rate."""

    @abstractmethod
    def link_tail(self, a: Floats, b: Floats, link: Floats, upper: Bools) -> Floats:
        """The same at a point on the link scale, for flat arrays."""

    @abstractmethod
    def on_link_scale(self, a: Floats, b: Floats) -> LogOdds:
        """The rate's distribution there, in the form that gives its tails quickly."""

    @abstractmethod
    def link_estimate(self, k: Floats, n: Floats) -> Pair:
        """A count's own estimate on the link scale, and its variance, with half a count added."""

    @abstractmethod
    def link_quantile(self, a: Floats, b: Floats, q: Floats | float) -> Floats:
        """A quantile of the rate, on the link scale."""

    @abstractmethod
    def inverse_cdf(self, a: Floats, b: Floats, q: Floats) -> Floats:
        """The same as a rate, for a q that differs from one rate to the next."""

    @abstractmethod
    def rate(self, link: Floats) -> Floats:
        """The inverse of the link, which is the logit or the log."""

    @abstractmethod
    def log_kernel(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Floats:
        """`logpmf` less `log_best`, which is free of a and b."""

    @abstractmethod
    def log_best(self, k: Floats, n: Floats) -> Floats:
        """The log probability of a count at its own rate, k/n."""

    @abstractmethod
    def scores(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        """The derivatives of `logpmf` in the centre of `shapes`, and in the log of its variance."""

    @abstractmethod
    def information(self, a: Floats, b: Floats, n: Floats) -> Floats:
        """Roughly the Fisher information of a count about that centre."""

    @abstractmethod
    def count_tail(self, a: Floats, b: Floats, k: Floats, n: Floats, upper: bool) -> Floats:
        """P(count ≤ k), or its complement, for a possible count below the greatest."""

    @abstractmethod
    def rough_count_cdf(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Sequence[Floats]:
        """z with P(count ≤ k) near Φ(z), how far z may be out, and floors under the probabilities
        of k and of k + 1. They have the precision of a and b."""

    @abstractmethod
    def draw(self, a: Floats, b: Floats, generator: np.random.Generator) -> Floats:
        """Random rates."""

    @abstractmethod
    def draw_count(self, rate: Floats, n: Floats, generator: np.random.Generator) -> Floats:
        """Random counts."""

    def quantile(self, a: Floats, b: Floats, q: Floats | float) -> Floats:
        return self.rate(self.link_quantile(a, b, q))

    def bounded_shapes(self, centre: Floats, variance: Floats) -> Pair:
        """The `shapes`, for any centre and variance."""
        reach, limits = LINK_RANGE[centre.dtype], VARIANCE_RANGE[variance.dtype]
        return self.shapes(centre.clip(-reach, reach), variance.clip(*limits))

    def logpmf(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Floats:
        """The log probability of a possible count, with the rate integrated out."""
        return self.log_kernel(a, b, k, n) + self.log_best(k, n)

    def log_split(self, earlier: Pair | Floats, later: Pair | Floats) -> Floats:
        """log p(later | earlier) less the rise in `log_kernel` when the two counts are added.

        That is free of the prior, so any prior gives it.
        """
        one = np.ones_like(later[0])
        kernels = (self.log_kernel(one, one, *each) for each in (earlier, np.add(earlier, later)))
        return (
            self.logpmf(*self.updated(one, one, *earlier), *later) + next(kernels) - next(kernels)
        )

    def link_variance(self, a: Floats, b: Floats) -> Floats:
        """The variance that `shapes` was given."""
        return 1 / a + 1 / (b * self.top)

    def information_on_spread(self, a: Floats, b: Floats, n: Floats) -> Floats:
        """About the log of the variance: a normal model's, or less where most counts are zero."""
        signal = np.maximum(n - 1 / self.top, 0) / (a / self.top + b + n)
        return signal / 2 * np.minimum(signal, 4 / self.link_variance(a, b))

    def most(self, n: Floats) -> Floats:
        """The greatest possible count."""
        return np.where(n > 0, self.top, 0) * n


def complement(cdf: Callable[..., Floats], sf: Callable[..., Floats], *arrays: Floats) -> Floats:
    """1 − cdf. SciPy's own `sf` can take thirty times as long, so it is kept for the far tail."""
    tail = 1 - cdf(*arrays)
    if (far := tail < 1e-4).any():
        tail[far] = sf(*(each[far] for each in np.broadcast_arrays(*arrays)))
    return tail
