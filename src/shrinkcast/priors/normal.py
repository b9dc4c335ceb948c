"""A fixed conjugate prior."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.model.claims import Claim, unproved
from shrinkcast.model.design import Design
from shrinkcast.model.nodes import Nodes
from shrinkcast.model.targets import Toward
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.quadrature import Rule, Span, integrate
from shrinkcast.priors.gaussian.marginal import GaussianMarginal
from shrinkcast.priors.gaussian.prior import GaussianPrior


class OneNodePrior(GaussianPrior):
    """A normal prior whose variance is taken as known, so that it has one node."""

    @abstractmethod
    def variance(self, marginal: GaussianMarginal, design: Design) -> Floats:
        """That of each of the likelihood's groups, in units of its median se²."""

    def rule(self, marginal: GaussianMarginal, design: Design) -> Rule:
        variance = self.variance(marginal, design)
        if marginal.scale is not None:
            return _over_unknown_scale(marginal, variance, design.residual_df[marginal.groups])
        each = np.arange(variance.size)
        log_marginal, node = marginal(each, variance, variance)
        return Rule(each, np.ones(each.size), node[:, 0], log_marginal)

    def nodes(self, marginal: GaussianMarginal, rule: Rule, design: Design) -> Nodes:
        return marginal.nodes(rule, design)

    def finite_moments(self, design: Design) -> Ints:
        return np.full(design.count.size, 2)

    def scale_df(self, residual_df: Any) -> Any:
        return residual_df * 1.0


def _over_unknown_scale(marginal: GaussianMarginal, variance: Floats, residual_df: Ints) -> Rule:
    """A fixed prior does not move with λ, so λ has no closed form, and is one more coordinate."""
    scale = marginal.scale
    assert scale is not None

    def integrand(which: Ints, log_scale: Floats) -> tuple[Floats, Floats]:
        factor = np.exp(log_scale.clip(-300, 300))
        relative = variance[which, None] / factor
        log_height, rss, values = marginal.parts(which, relative, relative)
        log_marginal = log_height - (residual_df[which, None] * log_scale + rss / factor) / 2
        values = np.dstack([values * factor[..., None], factor])
        return log_marginal + scale.take(which).log_density(np.log(factor)), values

    centre, sd = np.log(scale.squares / scale.df)[:, 0], np.sqrt(2 / scale.df[:, 0]).clip(max=1)
    return integrate(integrand, [Span(centre, sd, centre - 9 * sd, centre + 30 * sd)], [48], 1e-9)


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

    least_residual_df = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.sd, int | float | np.number) or not 0 < self.sd < np.inf:
            raise InputError(f"sd must be a positive, finite number; got {self.sd!r}")

    @property
    def toward(self) -> Toward:  # type: ignore[override]
        return self.mean

    @property
    def log_mass(self) -> float:
        return 0.0

    def variance(self, marginal: GaussianMarginal, design: Design) -> Floats:
        return (self.sd / design.scale[marginal.groups]) ** 2

    def claim(self, design: Design, shrunk: Bools) -> Claim:
        return unproved(
            "A fixed normal prior loses to the raw numbers when the truth is far from it."
        )
