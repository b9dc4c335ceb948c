"""What a distribution of counts adds to the usual methods."""

from numpy.typing import ArrayLike

from shrinkcast.distributions.base import Distribution
from shrinkcast.numerics.arrays import Floats


class Discrete(Distribution):
    """A distribution on whole numbers. Its `pdf` and `logpdf` are probabilities too."""

    def pmf(self, y: ArrayLike) -> Floats:
        """The probability that each unit's count is y."""
        return self.pdf(y)

    def logpmf(self, y: ArrayLike) -> Floats:
        """The log of `pmf`, accurate far into the tails."""
        return self.logpdf(y)
