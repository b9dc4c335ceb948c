"""A note that reports a trend with sample size, when one was asked for and is clear."""

import numpy as np

from shrinkcast.errors import counted
from shrinkcast.model.fitted import FittedPrior

CLEAR_SDS = 3.0


def trend_notes(fitted: FittedPrior) -> list[str]:
    design, nodes = fitted.design, fitted.nodes
    if (
        design.regressors.trend != "size"
        or nodes is None
        or len(design.centres) > 1
        or fitted.effects
    ):
        return []
    # The trend is the last regressor, so this undoes the whitening for its slope alone.
    contrast = design.centre.whitening[nodes.groups.code, :, -1]
    slope = np.vecdot(contrast, nodes.values.coefficients.T)
    mean = nodes.groups.sum(nodes.weight * slope)
    squares = (slope - mean[nodes.groups.code]) ** 2
    if nodes.values.covariance is not None:
        squares += np.einsum("ka,kab,kb->k", contrast, nodes.values.covariance_matrices(), contrast)
    mean += np.vecdot(design.centre.whitening[:, :, -1], design.centre.pilot)
    clear = fitted.shrunk & (mean**2 > CLEAR_SDS**2 * nodes.groups.sum(nodes.weight * squares))
    what = "estimates" if fitted.likelihood.signed else "rates"
    if clear.size > 1:
        found = f"In {counted(int(clear.sum()), 'group')} the {what} move with the sample size"
    else:
        step = mean[0] * design.scale[0] / design.regressors.half_range[-1, 0] * np.log(2)
        amount = f", by about {abs(step):.2g} each time it doubles" * fitted.likelihood.signed
        found = f"The {what} {'rise' if step > 0 else 'fall'} with the sample size{amount}"
    return [f"{found}, so each unit was shrunk toward others of its size."] * bool(clear.any())
