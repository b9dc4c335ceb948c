"""The default prior, which averages over sparse, heavy-tailed, skewed and normal shapes."""

from shrinkcast.priors.adaptive.prior import Adaptive

__all__ = ["Adaptive"]
