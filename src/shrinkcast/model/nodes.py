"""The posterior of a prior's hyperparameters, as weighted nodes.

At a node, the true value of row i, on the standardised scale, is drawn from a mixture of a few
kinds of component. Kind j has

    probability  shareⱼ,    centre  zᵢ′β + shiftⱼ,    variance  shapeᵢ′ variances + extraⱼ.

The likelihood says which conjugate distribution has that centre and variance.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.scales import NEGLIGIBLE, inverse_chi_square_rule

FLAT_VARIANCE = 1e100
"""A prior this wide leaves every estimate where it is."""


class Hyperparameters(NamedTuple):
    """Each array is (size, nodes), or (groups, size, nodes) for a block of groups."""

    variances: Floats
    """One for each row of the guard's shape."""
    coefficients: Floats
    """β."""
    share: Floats | None = None
    """Left out, with the next two, when there is only one kind of component."""
    shift: Floats | None = None
    extra: Floats | None = None
    noise_factor: Floats | None = None
    """λ, which multiplies every row's noise, when the standard errors share an unknown scale."""
    covariance: Floats | None = None
    """The q × q entries of β's covariance, when β is normal at a node and not a point."""

    @property
    def kinds(self) -> int:
        return 1 if self.share is None else self.share.shape[-2]

    def map(self, change: Callable[[Any], Any]) -> Hyperparameters:
        return Hyperparameters._make([None if array is None else change(array) for array in self])

    def covariance_matrices(self) -> Floats:
        """(..., nodes, q, q)."""
        assert self.covariance is not None
        q = self.coefficients.shape[-2]
        return self.covariance.mT.reshape(*self.covariance.shape[:-2], -1, q, q)

    def given_intercept(self) -> Hyperparameters:
        """The same, as if the first coefficient were known at each node."""
        if self.covariance is None:
            return self
        matrices = self.covariance_matrices()
        first = matrices[..., :1]
        left = matrices - first * first.mT / np.maximum(first[..., :1, :], 1e-300)
        return self._replace(covariance=left.reshape(*left.shape[:-2], -1).mT)


class NodeBlock(NamedTuple):
    """The nodes of some groups. A group with fewer than the others is padded with no weight."""

    weight: Floats
    """(groups, nodes), as are the branch and the level."""
    values: Hyperparameters
    branch: Ints
    level: Floats


@dataclass(frozen=True)
class Nodes:
    """The nodes of all groups, end to end."""

    groups: Groups
    weight: Floats
    """It sums to 1 within a group."""
    values: Hyperparameters
    branch: Ints
    """Nodes of different branches, such as the members of a `Mixture`, are never merged."""
    level: Floats
    """How high each node puts the centre of an average row, up to a constant.

    It leaves out an intercept that has a covariance, since `given_intercept` deals with that.
    """

    @classmethod
    def of(cls, groups: Groups, weight: Floats, values: Hyperparameters, intercept: bool) -> Nodes:
        """Nodes of one branch."""
        if values.covariance is not None and not values.covariance.size:
            values = values._replace(covariance=None)
        sampled = intercept and values.covariance is None
        level = values.coefficients[0] if sampled else np.zeros(weight.size)
        return cls(groups, weight, values, np.zeros(weight.size, dtype=np.intp), level)

    @classmethod
    def join(cls, parts: Sequence[Nodes]) -> Nodes:
        if len(parts) == 1:
            return parts[0]
        arrays = [(part.groups.code, part.weight, part.branch, part.level) for part in parts]
        code, weight, branch, level = map(np.concatenate, zip(*arrays, strict=True))
        values = Hyperparameters._make(
            None if same[0] is None else np.concatenate(same, axis=1)
            for same in zip(*(part.values for part in parts), strict=True)
        )
        return cls(Groups(code, parts[0].groups.count), weight, values, branch, level)

    def take(self, nodes: Ints) -> Nodes:
        groups = Groups(self.groups.code[nodes], self.groups.count)
        values = self.values.map(lambda array: array.take(nodes, axis=1))
        return Nodes(groups, self.weight[nodes], values, self.branch[nodes], self.level[nodes])

    def of_group(self, group: int | np.integer) -> Ints:
        """Where one group's nodes are."""
        rows = self.groups.block(np.array([group])).flat
        return np.arange(self.weight.size) if isinstance(rows, slice) else rows

    def reweighted(self, factor: Floats) -> Nodes:
        """Each group keeps its total weight."""
        weight, code = self.weight * factor, self.groups.code
        before, after = self.groups.sum(self.weight)[code], self.groups.sum(weight)[code]
        return replace(self, weight=weight * before / after)

    def block(self, groups: Ints) -> NodeBlock:
        block = self.groups.block(groups)
        weight, branch, level = map(block.take, (self.weight, self.branch, self.level))
        return NodeBlock(weight * block.real, self.values.map(block.take), branch, level)

    def as_block(self) -> NodeBlock:
        """These nodes, which are all of one group."""
        values = self.values.map(lambda array: array[None])
        return NodeBlock(self.weight[None], values, self.branch[None], self.level[None])


def over_scales(nodes: Nodes, df: float) -> Nodes:
    """From nodes in units of λ, whose `noise_factor` estimates it on `df`, to plain ones."""
    assert nodes.values.noise_factor is not None
    factor, weight = inverse_chi_square_rule(df)
    matters = weight * np.maximum(factor, 1) ** (df > 2)
    # Nothing is gained by keeping nodes much lighter than those that the prior's rule dropped.
    lightest = np.clip(nodes.weight.min() / 10, NEGLIGIBLE / 100, NEGLIGIBLE * 10)
    node, scale = np.nonzero(nodes.weight[:, None] * matters > lightest)
    chosen, noise = nodes.take(node), nodes.values.noise_factor[:, node] * factor[scale]
    weight, values = chosen.weight * weight[scale], chosen.values
    covariance = None if values.covariance is None else values.covariance * noise
    values = values._replace(
        variances=values.variances * noise, noise_factor=noise, covariance=covariance
    )
    return replace(
        chosen, weight=weight / chosen.groups.sum(weight)[chosen.groups.code], values=values
    )


def square_roots(covariance: Floats) -> Floats:
    """R with R R′ = covariance, for (nodes, q, q) matrices that may be singular."""
    values, vectors = np.linalg.eigh(covariance)
    # The symmetric root varies smoothly, so that like nodes make like draws from one error.
    return vectors * np.sqrt(np.maximum(values, 0))[:, None] @ vectors.mT
