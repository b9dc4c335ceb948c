"""Rows given the nodes: each row's prior there, and its posterior.

Arrays are (kinds, groups, nodes, rows).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkcast.distributions.marginals import Pair
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import Hyperparameters
from shrinkcast.model.standardised import RowBlock
from shrinkcast.numerics.arrays import Floats


class Conditional(NamedTuple):
    """A mixture of conjugate distributions for each node and row, given β."""

    share: Floats
    """It sums to 1 over the kinds."""
    pair: Pair
    shrinkage_factor: Floats | None
    """The derivative of a normal's mean in z′β, for nodes at which β has a covariance."""


def centres_and_variances(values: Hyperparameters, rows: RowBlock) -> Pair:
    """Those of each kind of component, on the standardised scale."""
    centre = _by_kind(values.coefficients, rows.design, values.shift)
    variance = _by_kind(values.variances, rows.shape, values.extra)
    if rows.location_variance.size:
        variance += rows.location_variance
    return centre, variance


def _by_kind(values: Floats, columns: Floats, offsets: Floats | None) -> Floats:
    """Σ value × column, plus each kind's offset.

    In memory the longer of the last two axes is innermost, which is what NumPy needs for speed.
    """
    if columns.shape[2] >= values.shape[2]:
        total = product(values.mT, columns)
        return total[None] if offsets is None else np.add(total, per_kind(offsets), order="C")
    total = product(columns.mT, values)
    if offsets is None:
        return total.mT[None]
    return np.add(total, per_kind(offsets).mT, order="C").mT


def product(left: Floats, right: Floats) -> Floats:
    # matmul has no fast path for an inner dimension of one.
    return left * right if left.shape[-1] == 1 else left @ right


def per_kind(values: Floats) -> Floats:
    """From (groups, kinds, nodes) to something that broadcasts against the rows."""
    return values.swapaxes(0, 1)[..., None]


def with_noise_factor(values: Hyperparameters, rows: RowBlock) -> RowBlock:
    """The rows with the noise that each node gives them."""
    if values.noise_factor is None:
        return rows
    return rows._replace(noise=_by_kind(values.noise_factor, rows.noise, None)[0])


def log_shares(values: Hyperparameters) -> Floats | float:
    if values.share is None:
        return 0.0
    with np.errstate(divide="ignore"):
        return np.log(per_kind(values.share))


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
    prior = likelihood.conjugate(rows, *centres_and_variances(values, rows))
    share = np.ones((1, 1, 1, 1))
    rows = with_noise_factor(values, rows)
    if values.share is not None:
        logs = likelihood.log_marginal(rows, prior)
        logs += log_shares(values)
        share = normalised(logs)[0]
    factor = None if values.covariance is None else 1 / (1 + prior[1] / rows.noise)
    return Conditional(share, likelihood.updated(rows, prior), factor)


def leverage(values: Hyperparameters, design: Floats) -> Floats:
    """z′ Cov(β) z, as (groups, nodes, rows)."""
    assert values.covariance is not None
    groups, q, rows = design.shape
    products = (design[:, :, None] * design[:, None]).reshape(groups, q * q, rows)
    levers = _by_kind(values.covariance, products, None)[0]
    # For a very precise row the terms all but cancel, and rounding can leave less than zero.
    return levers if q == 1 else np.maximum(levers, 0, out=levers)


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
