"""Priors for the true values. Pass one to `shrink` as `prior`."""

from shrinkcast.model.prior import Prior
from shrinkcast.priors.adaptive import Adaptive
from shrinkcast.priors.exchangeable import Exchangeable
from shrinkcast.priors.mixture.prior import Mixture
from shrinkcast.priors.normal import Normal
from shrinkcast.priors.spherical.faith import Faith
from shrinkcast.priors.spherical.harmonic import Harmonic
from shrinkcast.priors.spherical.scale_mixture import ScaleMixture
from shrinkcast.priors.spherical.strawderman import Strawderman
from shrinkcast.priors.uniform import Uniform

__all__ = [
    "Adaptive",
    "Exchangeable",
    "Faith",
    "Harmonic",
    "Mixture",
    "Normal",
    "Prior",
    "ScaleMixture",
    "Strawderman",
    "Uniform",
]
