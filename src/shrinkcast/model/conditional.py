"""Rows given the nodes: each row's prior there, and its posterior.

Arrays are (kinds, groups, nodes, rows).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkcast.distributions.marginals import Pair
from shrinkcast.model.components import by_kind, centres_and_variances
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import Hyperparameters
from shrinkcast.model.standardised import RowBlock
from shrinkcast.numerics.arrays import Floats, pairwise_products, triangle, triangle_in_square


class Conditional(NamedTuple):
    """A mixture of conjugate distributions for each node and row, given β."""

    share: Floats
    """It sums to 1 over the kinds."""
    pair: Pair
    shrinkage_factor: Floats | None
    """The derivative of a normal's mean in z′β, for nodes at which β has a covariance."""


def per_kind(values: Floats) -> Floats:
    """From (groups, kinds, nodes) to something that broadcasts against the rows."""
    return values.swapaxes(0, 1)[..., None]


def with_noise_factor(values: Hyperparameters, rows: RowBlock) -> RowBlock:
    """The rows with the noise that each node gives them."""
    if values.noise_factor is None:
        return rows
    return rows._replace(noise=by_kind([values.noise_factor], [rows.noise])[0])


@np.errstate(divide="ignore")
def log_shares(values: Hyperparameters) -> Floats | float:
    return 0.0 if values.share is None else np.log(per_kind(values.share))


def normalised(logs: Floats, axis: int | tuple[int, ...] = 0) -> tuple[Floats, Floats]:
    """exp(logs) scaled to sum to 1, and the log of its sum. It overwrites `logs`."""
    top = logs.max(axis=axis, keepdims=True)
    logs -= top
    np.exp(logs, out=logs)
    total = logs.sum(axis=axis, keepdims=True)
    logs /= total
    return logs, top + np.log(total)


def unmeasured(likelihood: Likelihood, values: Hyperparameters, rows: RowBlock) -> Conditional:
    """The prior at each node, which is the posterior of a row with no data."""
    pair = likelihood.conjugate(rows, *centres_and_variances(values, rows))
    shape = (values.kinds, len(rows.x), values.variances.shape[2], rows.x.shape[2])
    pair = np.broadcast_to(pair[0], shape), np.broadcast_to(pair[1], shape)
    share = np.ones((1, 1, 1, 1)) if values.share is None else per_kind(values.share)
    return Conditional(share, pair, None if values.covariance is None else np.ones(pair[0].shape))


def measured(likelihood: Likelihood, values: Hyperparameters, rows: RowBlock) -> Conditional:
    """The posterior at each node, after the row's own data."""
    logs, pair, factor = likelihood.given(values, rows, weighed=values.share is not None)
    share = np.ones((1, 1, 1, 1))
    if logs is not None:
        logs += log_shares(values)
        share = normalised(logs)[0]
    return Conditional(share, pair, None if values.covariance is None else factor)


def leverage(values: Hyperparameters, design: Floats) -> Floats:
    """z′ Cov(β) z, as (groups, nodes, rows)."""
    assert values.covariance is not None
    if (q := design.shape[1]) == 1:
        return by_kind([values.covariance], [design * design])[0]
    first, second, _ = triangle(q)
    entries = values.covariance.take(triangle_in_square(q), axis=1).mT * (2 - (first == second))
    levers = entries.astype(values.covariance.dtype) @ pairwise_products(design)
    # For a very precise row the terms all but cancel, and rounding can leave less than zero.
    return levers.clip(0, np.inf, out=levers)


def integrated_over_coefficients(
    given: Conditional, values: Hyperparameters, design: Floats
) -> Conditional:
    """Each row's normals, widened by the uncertainty in β."""
    if given.shrinkage_factor is None:
        return given
    mean, variance = given.pair
    widened = given.shrinkage_factor**2
    widened *= leverage(values, design)
    widened += variance
    return Conditional(given.share, (mean, widened), None)
