"""Priors for the true values. Pass one to `shrink` as `prior`."""

from typing import TYPE_CHECKING

from shrinkcast.lazy import loader
from shrinkcast.model.prior import Prior

if TYPE_CHECKING:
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

_HOMES = {
    "Adaptive": "adaptive",
    "Exchangeable": "exchangeable",
    "Mixture": "mixture.prior",
    "Normal": "normal",
    "Faith": "spherical.faith",
    "Harmonic": "spherical.harmonic",
    "ScaleMixture": "spherical.scale_mixture",
    "Strawderman": "spherical.strawderman",
    "Uniform": "uniform",
}
__getattr__ = loader(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
