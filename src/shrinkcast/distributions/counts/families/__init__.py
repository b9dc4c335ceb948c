"""The conjugate pairs that the count models use, one to a file."""

from shrinkcast.distributions.counts.families.base import LINK_RANGE, Family, Triple
from shrinkcast.distributions.counts.families.binomial import BetaBinomial
from shrinkcast.distributions.counts.families.poisson import GammaPoisson

__all__ = ["BINOMIAL", "LINK_RANGE", "POISSON", "Family", "Triple"]

BINOMIAL, POISSON = BetaBinomial(), GammaPoisson()
