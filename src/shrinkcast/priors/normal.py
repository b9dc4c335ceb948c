"""A fixed conjugate prior."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.quadrature import Rule
from shrinkcast.priors.base import Claim
from shrinkcast.priors.gaussian.likelihood import GaussianPrior, Likelihood
from shrinkcast.priors.scaling import Scaling
from shrinkcast.priors.targets import Toward


class OneNodePrior(GaussianPrior):
    """A normal prior whose variance is taken as known, so that there is nothing to integrate."""

    @abstractmethod
    def variance(self, likelihood: Likelihood, scaling: Scaling) -> Floats:
        """That of each of the likelihood's groups, in units of its median se²."""

    def rule(self, likelihood: Likelihood, scaling: Scaling) -> Rule:
        variance = self.variance(likelihood, scaling)
        each = np.arange(variance.size)
        log_marginal, node = likelihood(each, variance, variance)
        return Rule(each, np.ones(each.size), node[:, 0], log_marginal)

    def finite_moments(self, free: Ints) -> Ints:
        return np.full(free.size, 2)


@dataclass(frozen=True)
class Normal(OneNodePrior):
    """μᵢ ~ N(mean, sd²), known in advance.

    The posterior is normal with precision 1/sd² + 1/se², and its mean weights `mean` and the
    estimate by those two precisions. It learns nothing from the table and is not minimax.

    >>> import shrinkcast as sc
    >>> sc.shrink([0.05], 0.02, prior=Normal(0, 0.01)).posterior.mean().round(9).tolist()
    [0.01]
    """

    mean: float
    sd: float

    fewest_free = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.sd, int | float | np.number) or not 0 < self.sd < np.inf:
            raise InputError(f"sd must be a positive, finite number; got {self.sd!r}")

    @property
    def toward(self) -> Toward:  # type: ignore[override]
        return self.mean

    def variance(self, likelihood: Likelihood, scaling: Scaling) -> Floats:
        return (self.sd / scaling.scale[likelihood.groups]) ** 2

    def claim(self, scaling: Scaling, shrunk: Bools) -> Claim:
        return Claim(
            "none", "A fixed normal prior loses to the raw numbers when the truth is far from it."
        )
