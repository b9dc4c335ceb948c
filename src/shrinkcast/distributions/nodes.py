"""Standardised units, the weighted nodes of a hyperparameter posterior, and how they meet.

At node k the true value of unit i is drawn from

    Σⱼ shareₖⱼ N(zᵢ′β + shiftₖⱼ,  aₖ dᵢ + bₖ cᵢ + extraₖⱼ),    β ~ N(coefficientsₖ, covarianceₖ),

so its posterior there is a short normal mixture too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Block, Groups
from shrinkcast.numerics.memo import Memo


@dataclass(frozen=True)
class Units(Memo):
    """Rows as `location + scale · x`, with each group's median standard error as its scale."""

    groups: Groups
    x: Floats
    noise: Floats
    """v, the variance of x. It is infinite, and x is 0, for a row without an estimate."""
    shape: Floats
    """(2, rows): the guard's direction d = D / max D, and its complement c = 1 − d."""
    design: Floats
    """(q, rows): z. The intercept, if there is one, comes first, and the rest are whitened."""
    location: Floats
    scale: Floats

    def take(self, rows: Ints) -> Units:
        arrays = (getattr(self, field.name).take(rows, axis=-1) for field in fields(self)[1:])
        return Units(self.groups.take(rows), *arrays)

    def where(self, chosen: Bools) -> Units:
        return self if chosen.all() else self.take(np.flatnonzero(chosen))


@dataclass(frozen=True)
class Nodes:
    """The nodes of all groups, end to end along the first axis."""

    groups: Groups
    weight: Floats
    """Sums to 1 within a group."""
    spread: Floats
    """(nodes, 2): a and b."""
    coefficients: Floats
    """(nodes, q)."""
    covariance: Floats | None = None
    """(nodes, q, q), for coefficients that were integrated out at each node."""
    components: Floats | None = None
    """(nodes, 3, J): share, shift and extra variance. Left out, there is one plain normal."""
    noise: Floats | None = None
    """(nodes,): a factor on every v, when the standard errors share an unknown scale."""

    @property
    def kinds(self) -> int:
        return 1 if self.components is None else self.components.shape[2]

    @cached_property
    def _arrays(self) -> list[Floats | None]:
        return [getattr(self, field.name) for field in fields(self)[1:]]

    def take(self, nodes: Ints) -> Nodes:
        arrays = (None if array is None else array[nodes] for array in self._arrays)
        return Nodes(Groups(self.groups.code[nodes], self.groups.count), *arrays)  # type: ignore[arg-type]

    @staticmethod
    def join(parts: Sequence[Nodes]) -> Nodes:
        if len(parts) == 1:
            return parts[0]
        groups = Groups(np.concatenate([p.groups.code for p in parts]), parts[0].groups.count)
        columns = zip(*(part._arrays for part in parts), strict=True)
        return Nodes(groups, *(None if c[0] is None else np.concatenate(c) for c in columns))  # type: ignore[arg-type]

    def of(self, groups: Ints) -> Nodes:
        """The nodes of some groups, with leading axes (groups, nodes). Padding has no weight."""
        block = self.groups.block(groups)
        index = (None, block.rows) if isinstance(block.rows, slice) else block.rows
        weight, *rest = (None if array is None else array[index] for array in self._arrays)
        return Nodes(self.groups, weight * block.real, *rest)  # type: ignore[arg-type, operator]

    def given_level(self) -> Nodes:
        """The same nodes, as if the first coefficient were known."""
        if self.covariance is None or self.covariance.shape[1] == 0:
            return self
        first = self.covariance[:, :, :1]
        explained = first * first.swapaxes(1, 2) / np.maximum(first[:, :1], 1e-300)
        return replace(self, covariance=self.covariance - explained)


class Conditional(NamedTuple):
    """Posteriors given each node and β, as arrays of (groups, nodes, components, rows)."""

    share: Floats
    mean: Floats
    variance: Floats
    pull: Floats
    """The shrinkage factor, which is also the mean's derivative in z′β."""


def leverage(nodes: Nodes, design: Floats) -> Floats | float:
    """z′ covariance z, as (groups, nodes, 1, rows)."""
    groups, q, rows = design.shape
    if nodes.covariance is None or q == 0:
        return 0.0
    products = (design[:, :, None] * design[:, None]).reshape(groups, q * q, rows)
    levers = _product(nodes.covariance.reshape(groups, -1, q * q), products)[:, :, None]
    # For a very precise row the terms all but cancel, and rounding can leave less than zero.
    return levers if q == 1 else np.maximum(levers, 0, out=levers)


def square_roots(covariance: Floats) -> Floats:
    """R with R R′ = covariance, for (nodes, q, q) matrices that may be singular."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))[:, None]


def _product(left: Floats, right: Floats) -> Floats:
    # matmul has no fast path for an inner dimension of one.
    return left * right if left.shape[-1] == 1 else left @ right


def condition(nodes: Nodes, units: Units, block: Block, *, unseen: bool = False) -> Conditional:
    """Update each node's prior by each unit's estimate. `nodes` are those `of` the block.

    For `unseen` units, which the nodes were not fitted to, β is integrated out first, and
    the shares hold the evidence for the nodes as well: they sum to 1 over nodes too.
    """
    x, precision = block.take(units.x)[:, None, None], 1 / block.take(units.noise)[:, None, None]
    design = block.take(units.design)
    spread = (nodes.spread @ block.take(units.shape))[:, :, None]
    residual = x - _product(nodes.coefficients, design)[:, :, None]
    share = np.ones((1, 1, 1, 1))
    if nodes.components is not None:
        share, shift, extra = np.moveaxis(nodes.components, 2, 0)[..., None]
        spread, residual = spread + extra, residual - shift
    if unseen:
        spread += leverage(nodes, design)
        share = share * nodes.weight[:, :, None, None]
    if nodes.noise is not None:
        factor = nodes.noise[:, :, None, None]
        share = share / np.where(precision > 0, factor, 1) ** 0.5 if unseen else share
        precision = precision / factor
    pull = spread * precision
    pull += 1
    np.reciprocal(pull, out=pull)
    moved = pull * residual
    if unseen or nodes.kinds > 1:
        over = (1, 2) if unseen else 2
        misfit = np.where(share > 0, moved * residual * precision, np.inf)
        share = share * np.sqrt(pull) * np.exp((misfit.min(over, keepdims=True) - misfit) / 2)
        share /= share.sum(over, keepdims=True)
    spread *= pull
    return Conditional(share, np.subtract(x, moved, out=moved), spread, pull)
