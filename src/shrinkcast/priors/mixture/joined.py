"""Several priors' units and nodes as one set, so that a mixture is a posterior like any other.

The joined design starts with a column of ones. Each prior then has a column that holds its
centre, with the known coefficient 1, and the columns of its own design. A node of one prior
gives no weight to the columns of the others.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shrinkcast.distributions.nodes import Nodes, Units
from shrinkcast.distributions.posterior import NodePosterior
from shrinkcast.distributions.sums import Normals
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.groups import Block, Groups
from shrinkcast.priors.base import Estimates
from shrinkcast.priors.scaling import Scaling
from shrinkcast.priors.targets import Subspace

FLAT_VARIANCE = 1e100
# In a smaller group, a total of the units depends on the nodes more finely than thinning keeps.
THINNED_FROM = 20_000
MOST_ENTRIES = 200_000_000


class JoinedScaling(Scaling):
    """A scaling for each target. Covariates belong to the priors that name no target."""

    def __init__(
        self,
        table: Chunks[Estimates],
        targets: Sequence[Subspace | float | None],
        noise_limit: float,
    ) -> None:
        self.shares_covariates = any(target is None for target in targets)
        self.parts = [
            Scaling(table if target is None else table.map(self._plain), target, noise_limit)
            for target in targets
        ]
        # What does not depend on the target is the same in every part.
        self.__dict__.update(vars(max(self.parts, key=lambda part: part.free.sum())))
        self.target = next((t for t in targets if isinstance(t, Subspace)), self.target)
        self.centres: list[int] = []
        self.columns: list[Ints] = []
        self.width = 1
        for part in self.parts:
            self._make_room(part)
        self.flat: Bools = np.zeros(self.count.size, dtype=bool)
        """The groups in which some prior is flat, so that a blank row has no distribution."""

    def _make_room(self, part: Scaling) -> None:
        intercept = int(part.target is None)
        own = self.width + 1 + np.arange(part.whitening.transform.shape[1] - intercept)
        self.centres.append(self.width)
        self.columns.append(np.append(np.zeros(intercept, dtype=np.intp), own))
        self.width += 1 + own.size

    def _plain(self, rows: Estimates) -> Estimates:
        if not self.shares_covariates:
            return rows
        return replace(rows, covariates=rows.covariates[:0], precision_trend=False)

    def standardise(self, rows: Estimates, fitted: Bools) -> Units:
        own = [
            part.standardise(rows if part.target is None else self._plain(rows), fitted)
            for part in self.parts
        ]
        first, locations = own[0], np.array([units.location for units in own])
        # Measuring from the nearest centre keeps the digits that a distant one would cost.
        nearest = np.abs(locations - np.nan_to_num(rows.estimate)).argmin(axis=0)
        location = np.take_along_axis(locations, nearest[None], axis=0)[0]
        design = np.ones((self.width, location.size))
        design[self.centres] = (locations - location) / first.scale
        for columns, units in zip(self.columns, own, strict=True):
            design[columns] = units.design
        x = np.where(rows.measured, (rows.estimate - location) / first.scale, 0)
        location = np.where(~rows.measured & rows.groups.broadcast(self.flat), np.nan, location)
        return replace(first, x=x, design=design, location=location)

    def units_of(self, part: int, units: Units) -> Units:
        """One prior's view of joined units."""
        centre = units.design[self.centres[part]]
        return replace(
            units,
            x=units.x - centre,
            design=units.design[self.columns[part]],
            location=units.location + units.scale * centre,
        )

    def join(self, parts: Sequence[tuple[int, Nodes]]) -> Nodes:
        """Nodes of the numbered priors, already weighted, against the joined design."""
        kinds = max(nodes.kinds for _, nodes in parts)
        uncertain = any(n.covariance is not None and n.covariance.size for _, n in parts)
        entries = sum(nodes.weight.size for _, nodes in parts) * self.width ** (1 + uncertain)
        if entries > MOST_ENTRIES:
            raise InputError(
                f"this Mixture needs {entries:,} numbers, and the limit is {MOST_ENTRIES:,}; "
                "use fewer priors, covariates or groups"
            )
        return Nodes.join([self._widened(part, nodes, kinds, uncertain) for part, nodes in parts])

    def _widened(self, part: int, nodes: Nodes, kinds: int, uncertain: bool) -> Nodes:
        count, columns = nodes.weight.size, self.columns[part]
        coefficients = np.zeros((count, self.width))
        coefficients[:, self.centres[part]], coefficients[:, columns] = 1, nodes.coefficients
        covariance = np.zeros((count, self.width, self.width)) if uncertain else None
        if covariance is not None and nodes.covariance is not None:
            covariance[:, columns[:, None], columns] = nodes.covariance
        components = np.zeros((count, 3, kinds)) if kinds > 1 else None
        if components is not None:
            plain = np.eye(3, 1)
            components[:, :, : nodes.kinds] = (
                plain if nodes.components is None else nodes.components
            )
        return Nodes(
            nodes.groups,
            nodes.weight,
            nodes.spread,
            coefficients,
            covariance,
            components,
            nodes.noise,
        )

    def flat_nodes(self, part: int, groups: Ints) -> Nodes:
        """One node a group, so wide that it leaves every estimate where it is."""
        spread: Floats = np.full((groups.size, 2), FLAT_VARIANCE)
        coefficients = np.zeros((groups.size, self.columns[part].size))
        return Nodes(Groups(groups, self.count.size), np.ones(groups.size), spread, coefficients)


@dataclass(repr=False, eq=False)
class JoinedPosterior(NodePosterior):
    """Doubt about the target moves all units together, and must not blur their ranks."""

    average: Floats = field(kw_only=True)
    """(groups, 3 + q): the d, c, x and design of each group's average unit."""
    unthinned: Nodes | None = field(default=None, kw_only=True)
    """The nodes for a total, if `nodes` are fewer."""
    levelled: bool = field(default=False, kw_only=True)

    def terms(self, weights: Floats) -> list[Normals]:
        if self.unthinned is None:
            return super().terms(weights)
        return NodePosterior(self.unthinned, self.units, self.log_marginal_ratio).terms(weights)

    def for_comparison(self) -> NodePosterior:
        return replace(self, nodes=self.nodes.given_level(), levelled=True)

    def components(self, nodes: Nodes, block: Block) -> tuple[Floats, Floats, Floats]:
        weight, mean, variance = super().components(nodes, block)
        if self.levelled:
            mean = mean - self._common_move(nodes, block)[:, :, None, None]
        return weight, mean, variance

    def _common_move(self, nodes: Nodes, block: Block) -> Floats:
        """How much further than usual each node moves the average unit."""
        shape, x, design = np.split(self.average[block.groups, :, None], [2, 3], axis=1)
        spread, distance = nodes.spread @ shape, nodes.coefficients @ design - x
        share, shift, extra = (
            (1, 0, 0) if nodes.components is None else np.moveaxis(nodes.components, 2, 0)
        )
        move = (share * (distance + shift) / (1 + spread + extra)).sum(axis=2)
        return move - (nodes.weight * move).sum(axis=1, keepdims=True)


def average_units(table: Chunks[Units]) -> Floats:
    """The `average` of a `JoinedPosterior`."""

    def sums(units: Units) -> Floats:
        columns = np.ones_like(units.x), *units.shape, units.x, *units.design
        return np.column_stack([units.groups.sum(column) for column in columns])

    total = table.reduce(sums)
    return total[:, 1:] / np.maximum(total[:, :1], 1)
