"""Constants that make the weights of a `Mixture` comparable, in any units (George, 1986).

An improper prior has an arbitrary constant, and priors toward targets of different dimension
have different units. So each prior's marginal is given a fixed height on its own target. The
heights do not depend on the estimates, so the guarantee is untouched.
"""

from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy


def log_calibration(residual_df: Any, log_mass: float, on_target: Any) -> Any:
    """The log of the factor for a prior's marginal.

    `on_target` is log m on the target: the prior's own if it is improper, and otherwise that
    of a point mass there.

    An improper prior gets the height of the harmonic prior ((p − 2)/‖μ‖²)^((p − 2)/2), which
    is 1 where James–Stein stops shrinking fully; a flat prior is 1 everywhere. A proper prior
    is normalised, so that weights among proper priors are probabilities, and scaled so that a
    point mass has the height e^((p − 2)/2) of George's weighted pseudo-marginal.
    """
    n = residual_df / 2 - 1
    if log_mass < np.inf:
        return n - log_mass - on_target
    n = np.maximum(n, 0)
    return xlogy(n, n) - gammaln(n + 1) - on_target
