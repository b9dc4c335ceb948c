"""The one way in which a row's many components, one for each kind and node, become a few.

Components are put in strata. Within a stratum, each row's components are replaced by a single
one with their weight, mean and variance. So the row's own mean and variance are kept exactly,
and its quantiles cost little.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shrinkcast.distributions.marginals import MOST_RANKED, average, mixture_moments
from shrinkcast.model.conditional import per_kind
from shrinkcast.model.nodes import NodeBlock
from shrinkcast.numerics.arrays import Floats, Ints

NOISE_FACTOR_WIDTH = 0.5
"""The width of a stratum in log λ."""
MOST_STEPS = 8
"""Strata run this many widths to each side of the average."""
MINOR = 0.02
"""A branch with less weight than this is one stratum, and so is a kind with less share."""
RESOLUTION = 0.01
"""Prior variances below this, which is the square of 0.1 median se, are not told apart."""


class Merged(NamedTuple):
    """The posteriors of some rows, as arrays of (strata, rows)."""

    weight: Floats
    mean: Floats
    variance: Floats
    kind: NDArray[np.int8]
    noise_factor: Floats
    """It has no strata unless the scale of the standard errors is unknown."""
    shared: Floats
    """(1, rows): the part of each row's variance that comes from the level that all rows share."""

    def by_kind(self) -> Merged:
        """Merged further, into one component of each kind."""
        if len(self.weight) <= MOST_RANKED:
            return self
        kinds, factor = np.arange(MOST_RANKED, dtype=np.int8), self.noise_factor
        mass, mean, variance, factors = np.empty((4, MOST_RANKED, self.shared.size))
        for kind in kinds:
            weight = self.weight * (self.kind == kind) + 1e-100
            mass[kind] = weight.sum(axis=0)
            weight /= mass[kind]
            mean[kind], variance[kind] = mixture_moments(weight, self.mean, self.variance)
            factors[kind] = average(weight, factor) if factor.size else 1
        return Merged(mass, mean, variance, kinds[:, None], factors, self.shared)


class Strata:
    """A stratum for each kind and node of some groups."""

    def __init__(self, nodes: NodeBlock, label: Ints) -> None:
        """`label` is (kinds, groups, nodes), and counts from 0 within each group."""
        level = nodes.level - np.vecdot(nodes.weight, nodes.level)[:, None]
        level /= np.sqrt(np.vecdot(nodes.weight, level**2) + 1e-300)[:, None]
        (kinds, groups, count), strata = label.shape, label.max() + 1
        self.weight = nodes.weight[:, None].astype(nodes.values.variances.dtype)
        # One product then gives the sums over every stratum, and the covariance with the level.
        self.matrix = np.zeros((kinds, groups, strata + 1, count), self.weight.dtype)
        self.matrix[:, :, -1] = level * nodes.weight
        self.kind = np.zeros((groups, strata), dtype=np.int8)
        group, node = np.ogrid[:groups, :count]
        for kind, stratum in enumerate(label):
            self.matrix[kind, group, stratum, node] = nodes.weight
            # A stratum that holds several kinds counts as the last of them, which is the widest.
            self.kind[group, stratum] = kind
        self.noise_factor = np.empty((len(level), 0, 1))
        if nodes.values.noise_factor is not None:
            by_node = self.matrix[:, :, :-1].sum(axis=0, dtype=float) + 1e-300
            total = by_node @ nodes.values.noise_factor.mT
            self.noise_factor = total / by_node.sum(axis=2, keepdims=True)

    @classmethod
    def by_kind(cls, nodes: NodeBlock) -> Strata:
        kinds = np.arange(nodes.values.kinds)[:, None, None]
        return cls(nodes, np.broadcast_to(kinds, (kinds.size, *nodes.weight.shape)))

    @classmethod
    def by_variance(
        cls,
        nodes: NodeBlock,
        typical_shape: Floats,
        noise: float,
        width: float,
        level_width: Floats,
    ) -> Strata:
        """Components whose posterior log variances, at this `noise`, are within one `width`.

        Nodes whose level is over half a `level_width` from the mean are also kept apart. Where the
        hyperparameters are well known that leaves one stratum for each kind.
        """
        values, weight = nodes.values, nodes.weight
        offset = nodes.level - np.vecdot(weight, nodes.level)[:, None]
        variance = (typical_shape[:, None] @ values.variances)[:, 0]
        variance = variance + np.vecdot(weight, offset**2)[:, None] + RESOLUTION
        variance = variance[None] + (0 if values.extra is None else per_kind(values.extra)[..., 0])
        steps = _steps(-np.log(1 / variance + 1 / noise), weight, width)
        if values.share is not None:
            steps *= np.vecdot(values.share, weight[:, None]).T[..., None] > MINOR
        label = (np.arange(len(steps))[:, None, None] * (2 * MOST_STEPS + 1) + steps) + 1
        if values.noise_factor is not None:
            log_factor = np.log(values.noise_factor[:, 0])
            label = label * (2 * MOST_STEPS + 1) + _steps(log_factor, weight, NOISE_FACTOR_WIDTH)
        label = label * 3 + np.sign(_steps(nodes.level, weight, level_width) - MOST_STEPS) + 1
        branches = nodes.branch[:, None] == np.arange(nodes.branch.max() + 1)[:, None]
        branch_weight = np.take_along_axis(np.vecdot(branches, weight[:, None]), nodes.branch, 1)
        label = label * (branch_weight > MINOR) + (label.max() + 1) * nodes.branch
        return cls(nodes, _renumbered(label))

    def merge(self, share: Floats, mean: Floats, variance: Floats) -> Merged:
        """From arrays of (kinds, groups, nodes, rows), with the rows of the groups end to end.

        A row's `share` of each component is multiplied by the node's weight.
        """
        share = share.astype(mean.dtype, copy=False)
        share = share if share.shape == mean.shape else np.broadcast_to(share, mean.shape)
        # Moments about the row's own mean lose few digits, however far that is from zero.
        offset = share * mean
        origin = (self.weight @ offset).sum(axis=0)
        np.subtract(mean, origin, out=offset)
        squares = offset * offset
        squares += variance
        squares *= share
        offset *= share
        mass, first, second = (
            (self.matrix @ each).sum(axis=0, dtype=float) for each in (share, offset, squares)
        )
        # A mass that underflowed must not divide a sum that did not.
        limits = np.finfo(mean.dtype)
        least_mass = max(1e8 * float(limits.tiny), 1e-100)
        shared, mass = first[:, -1:] ** 2, mass[:, :-1] + least_mass
        first = first[:, :-1] / mass
        # The floor covers rounding, and gives an empty stratum some variance.
        floor = 2 * limits.eps * first**2 + least_mass / mass * variance[0, :, :1]
        variance = np.maximum(second[:, :-1] / mass - first**2, floor)
        # The weights sum to 1 in double precision, whatever that of the products.
        mass /= mass.sum(axis=1, keepdims=True)
        parts = mass, origin + first, variance, self.kind[..., None], self.noise_factor, shared
        return Merged._make(_end_to_end(part, mean.shape[3]) for part in parts)


def _end_to_end(values: NDArray[Any], rows: int) -> NDArray[Any]:
    """From (groups, strata, rows or 1) to (strata, groups · rows)."""
    groups, strata, _ = values.shape
    whole = values if values.shape[2] == rows else values.repeat(rows, axis=2)
    return whole.swapaxes(0, 1).reshape(strata, groups * rows)


def _steps(logs: Floats, weight: Floats, width: Floats | float) -> Ints:
    """How many widths each value is from its group's mean, as a number from 0 up."""
    steps = np.rint((logs - np.vecdot(logs, weight)[..., None]) / width)
    return steps.clip(-MOST_STEPS, MOST_STEPS).astype(np.intp) + MOST_STEPS


def _renumbered(label: Ints) -> Ints:
    """Each group's labels as 0, 1, 2 and so on."""
    group = np.arange(label.shape[1])[:, None]
    used = np.zeros((group.size, label.max() + 1), dtype=bool)
    used[group, label] = True
    return (used.cumsum(axis=1) - 1)[group, label]


def joined(parts: list[Merged]) -> Merged:
    """The rows of several results end to end. Extra strata repeat the last, with no weight."""
    if len(parts) == 1:
        return parts[0]
    count = max(len(part.weight) for part in parts)

    def padded(part: Merged) -> Merged:
        own = len(part.weight)
        if own == count:
            return part
        longer = Merged._make(a.take(range(count), 0, mode="clip") if a.size else a for a in part)
        longer.weight[own:] = 0
        return longer._replace(shared=part.shared)

    return Merged._make(map(np.hstack, zip(*map(padded, parts), strict=True)))
