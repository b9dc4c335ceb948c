"""The centre and the variance of each component, which are linear in a node and in a row.

Arrays are (kinds, groups, nodes, rows).
"""

from __future__ import annotations

from typing import Any

import numpy as np

from shrinkcast.distributions.marginals import Pair
from shrinkcast.model.nodes import Hyperparameters
from shrinkcast.model.standardised import RowBlock
from shrinkcast.numerics.arrays import Floats


def centres_and_variances(values: Hyperparameters, rows: RowBlock) -> Pair:
    """Those of each kind of component, on the standardised scale."""
    centre = by_kind([values.coefficients], [rows.design], values.shift)
    return centre, variances(values, rows)


def residuals_and_variances(values: Hyperparameters, rows: RowBlock) -> Pair:
    """The same for x, if that is the true value plus noise, but with x − centre for the centre."""
    shift = None if values.shift is None else -values.shift
    residual = by_kind([-values.coefficients, 1.0], [rows.design, rows.x], shift)
    return residual, variances(values, rows, with_noise=True)


def variances(values: Hyperparameters, rows: RowBlock, with_noise: bool = False) -> Floats:
    """Those of each kind of component, or of x under it."""
    factors: list[Floats | float] = [values.variances]
    columns = [rows.shape]
    if rows.location_variance.size:
        factors, columns = [*factors, 1.0], [*columns, rows.location_variance]
    if with_noise:
        factors.append(1.0 if values.noise_factor is None else values.noise_factor)
        columns.append(rows.noise)
    return by_kind(factors, columns, values.extra)


def by_kind(factors: list[Any], columns: list[Floats], offsets: Floats | None = None) -> Floats:
    """Σ factor × column, plus each kind's offset. One product is quicker than even one addition.

    In memory the longer of the last two axes is innermost, which is what NumPy needs for speed.
    """
    (groups, _, nodes), (tables, _, rows) = factors[0].shape, columns[0].shape
    size, kinds = sum(each.shape[1] for each in columns), 1 if offsets is None else offsets.shape[1]
    precision = np.promote_types(factors[0].dtype, columns[0].dtype)
    left = np.empty((kinds, groups, size + 1, nodes), precision)
    right, begin = np.empty((tables, size + 1, rows), precision), 0
    left[:, :, size], right[:, size] = 0 if offsets is None else offsets.swapaxes(0, 1), 1
    for factor, column in zip(factors, columns, strict=True):
        own = slice(begin, begin := begin + column.shape[1])
        left[:, :, own], right[:, own] = factor, column
    return left.mT @ right if rows >= nodes else (right.mT @ left).mT
