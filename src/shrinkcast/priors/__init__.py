"""Priors for the true values. Pass one to `shrink` as `prior`."""

from shrinkcast.priors.adaptive import Adaptive
from shrinkcast.priors.base import Prior
from shrinkcast.priors.exchangeable import Exchangeable
from shrinkcast.priors.harmonic import Harmonic
from shrinkcast.priors.normal import Normal
from shrinkcast.priors.uniform import Uniform

__all__ = ["Adaptive", "Exchangeable", "Harmonic", "Normal", "Prior", "Uniform"]
