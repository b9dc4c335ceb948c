"""Normal scale mixtures: the paper's spherically symmetric priors."""

from abc import abstractmethod

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.quadrature import Rule, Span, integrate
from shrinkcast.priors.gaussian import GaussianPrior, Likelihood
from shrinkcast.priors.scaling import Scaling

TOLERANCE = 1e-12


class SphericalPrior(GaussianPrior):
    """μ − target ~ N(0, t M) with t ~ g(t), in the metric M = D · max(v/D).

    When se_next is proportional to se, M = se², so this is the paper's prior on x/se.
    """

    @abstractmethod
    def log_mixing(self, t: Floats) -> Floats:
        """log g(t), up to a constant."""

    def rule(self, likelihood: Likelihood, scaling: Scaling) -> Rule:
        metric = (scaling.largest_gap * scaling.ratio_range[1])[likelihood.groups, None]

        def integrand(which: Ints, log_t: Floats) -> tuple[Floats, Floats]:
            t = np.exp(log_t)
            log_m, node = likelihood(which, t * metric[which], np.zeros_like(t))
            return log_m + self.log_mixing(t) + log_t, node

        spread, sd = likelihood.rough_spread()
        centre = np.log(spread)
        return integrate(integrand, [Span(centre, sd, centre - 40, centre + 70)], [96], TOLERANCE)
