"""Rows whose distributions are mixtures over the nodes, and how their marginals are made."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from shrinkcast.distributions.joint import Blocks, Joint
from shrinkcast.distributions.marginals import FiniteMixture, NormalMixture, Pair
from shrinkcast.model import merging
from shrinkcast.model.conditional import Conditional
from shrinkcast.model.design import Design
from shrinkcast.model.guard import EXCESS
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.merging import Merged, Strata
from shrinkcast.model.nodes import Hyperparameters, NodeBlock, Nodes
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Block
from shrinkcast.numerics.memo import cached
from shrinkcast.numerics.threads import in_threads

COMPONENTS_AT_ONCE = 100_000
ORDINARY, WIDEST_SINGLE, UNLIKELY = 1e5, 1e25, 1e-12
"""The most that an ordinary row's x², noise or precision is; the greatest variance that is safe in
single precision; and a weight that no ordinary row can make up for."""
TYPICAL_NOISE, NOISY = 4.0, 9.0
"""Strata suit a row with the first noise, but a row past the second needs a blank row's."""

Part = tuple[Bools, Nodes]
"""Some of the rows, which are all measured or all blank, and the nodes for them."""


@dataclass(repr=False, eq=False, kw_only=True)
class NodeMixture(Joint):
    """The true values of some rows or, given `next_size`, their next measurements."""

    likelihood: Likelihood
    design: Design
    rows: StandardisedRows
    merge: bool
    """Whether like components are merged. Nodes that are exact to many digits are left alone."""
    finite_moments: Ints | None = None
    next_size: Floats | None = None
    merged: list[tuple[slice | Ints, Merged, type]] = field(default_factory=list)
    """It is filled when first needed, and is shared with the forecast."""
    dependent = False

    def __post_init__(self) -> None:
        self.groups, greatest = self.rows.groups, self.likelihood.greatest(self.next_size)
        if greatest is not None:
            self.upper = np.broadcast_to(greatest, len(self))
            self.whole = self.next_size is not None

    @abstractmethod
    def parts(self) -> list[Part]: ...

    @abstractmethod
    def given(self, nodes: NodeBlock, block: Block) -> Conditional:
        """The block's rows at each node, with β integrated out.

        A row's weight on a component is its `share` times the node's weight.
        """

    @cached
    def single_precision(self) -> Bools:
        """The rows whose components are made in single precision before they are merged.

        Seven digits must leave each within a ten-thousandth of its standard error.
        """
        rows = self.rows
        if not self.merge:
            return np.zeros(len(self), dtype=bool)
        ordinary = np.maximum(rows.x**2, 1) < ORDINARY * np.minimum(rows.noise, 1)
        ordinary &= self.likelihood.rounding(rows) < 10 * ORDINARY
        return ordinary & ((rows.noise < ORDINARY) | rows.blank)

    def forecast(self, size: Floats) -> Self:
        return replace(self, next_size=size)

    def marginals(
        self, rows: slice | Ints, weight: Floats, pair: Pair, noise_factor: Floats | None
    ) -> FiniteMixture:
        """Some rows' mixtures, from arrays of (components, rows)."""
        location, scale = self.rows.location[rows], self.rows.scale[rows]
        mixture = self.likelihood.marginals(weight, pair, location, scale)
        if self.likelihood.unknown_scale is not None:
            mixture = replace(mixture, noise_factor=noise_factor)  # type: ignore[type-var]
        if self.finite_moments is not None:
            mixture = replace(mixture, finite_moments=self.finite_moments[rows])  # type: ignore[type-var]
        return mixture if self.next_size is None else mixture.forecast(self.next_size[rows])

    def unmerged(self, nodes: NodeBlock, block: Block, weight: Floats, pair: Pair) -> FiniteMixture:
        """The block's mixtures, with a component for each kind and node, in that order."""
        shape = pair[0].shape

        def flat(array: Floats) -> Floats:
            # An array that is the same for all the rows of one group stays a single column.
            full = shape if shape[1] > 1 or self.upper is not None else (*shape[:3], array.shape[3])
            return np.broadcast_to(array, full).swapaxes(1, 2).reshape(shape[0] * shape[2], -1)

        factor = nodes.values.noise_factor
        factor = None if factor is None else flat(factor.mT[None])
        return self.marginals(block.flat, flat(weight), (flat(pair[0]), flat(pair[1])), factor)

    def _pieces(self, parts: list[Part]) -> Iterator[tuple[NodeBlock, list[Block]]]:
        """The nodes of like groups, with those groups' rows in cache-sized blocks."""
        width = len(self.rows.design) ** 2 // 16
        for chosen, nodes in parts:
            everyone, rows = chosen.all(), np.flatnonzero(chosen)
            if not rows.size:
                continue
            groups = self.groups if everyone else self.groups.take(chosen)
            for batch, blocks in groups.batched_blocks(
                nodes.groups.sizes * nodes.values.kinds + width, COMPONENTS_AT_ONCE
            ):
                if not everyone:
                    blocks = [block._replace(rows=block.take(rows)) for block in blocks]
                yield nodes.block(batch), blocks

    def blocks(self) -> Iterator[tuple[slice | Ints, FiniteMixture]]:
        if self.merge:
            return (self._of_merged(*part, refine=True) for part in self._merged_by_variance())
        return (
            (block.flat, self.unmerged(nodes, block, share * nodes.weight[..., None], pair))
            for nodes, blocks in self._pieces(self.parts())
            for block in blocks
            for share, pair, _ in [self.given(nodes, block)]
        )

    def _of_merged(
        self, rows: slice | Ints, merged: Merged, precision: type = float, refine: bool = False
    ) -> tuple[slice | Ints, FiniteMixture]:
        weight, pair = merged.weight, self.likelihood.matching(merged.mean, merged.variance)
        if refine and len(self.rows.counts):
            weight, pair = self.likelihood.refined(weight, pair, self.rows.counts[:, rows])
        marginals = self.marginals(rows, weight, pair, merged.noise_factor)
        if isinstance(marginals, NormalMixture):
            marginals = replace(marginals, precision=precision)
        return rows, marginals

    def _merged(self, piece: tuple[NodeBlock, Block, Strata]) -> tuple[slice | Ints, Merged]:
        nodes, block, strata = piece
        share, pair, _ = self.given(nodes, block)
        return block.flat, strata.merge(share, *self.likelihood.moments(pair))

    def _merged_by_variance(self) -> list[tuple[slice | Ints, Merged, type]]:
        if not self.merged:
            found, single = [], self.single_precision
            for chosen, precision in ((single, np.float32), (~single, float)):
                if chosen.any():
                    pieces = in_threads(self._merged, self._by_variance(chosen, precision))
                    found += [(*own, precision) for own in _in_larger_blocks(pieces, len(self))]
            self.merged[:] = found
        return self.merged

    def _by_variance(
        self, chosen: Bools, precision: type
    ) -> Iterator[tuple[NodeBlock, Block, Strata]]:
        noisy, parts = self.rows.noise > NOISY, self.parts()
        if precision is not float:
            parts = [(rows, _for_ordinary_rows(nodes)) for rows, nodes in parts]
        for kept, noise in ((chosen & ~noisy, TYPICAL_NOISE), (chosen & noisy, np.inf)):
            for nodes, blocks in self._pieces([(rows & kept, own) for rows, own in parts]):
                typical = self.design.guard.typical.T[blocks[0].groups]
                typical[:, EXCESS:] = NOISY * (noise == np.inf)
                if precision is not float and _widest(nodes.values).max() < WIDEST_SINGLE:
                    nodes = nodes._replace(values=nodes.values.map(precision))
                width, scale = self.likelihood.stratum_width, self.design.scale[blocks[0].groups]
                level_width = self.likelihood.level_width / scale[:, None]
                strata = Strata.by_variance(nodes, typical, noise, width, level_width)
                yield from ((nodes, block, strata) for block in blocks)

    def comparable_blocks(self) -> Blocks:
        pieces = (
            self._merged_by_variance() if self.merge else in_threads(self._merged, self._by_kind())
        )
        for rows, merged, *_ in pieces:
            merged = merged.by_kind()
            within = np.einsum("kn,kn->n", merged.weight, merged.variance)
            left = np.maximum(1 - merged.shared / within, 0.05)
            yield self._of_merged(rows, merged._replace(variance=merged.variance * left))

    def _by_kind(self) -> Iterator[tuple[NodeBlock, Block, Strata]]:
        for nodes, blocks in self._pieces(self.parts()):
            if self.design.has_intercept:
                nodes = nodes._replace(values=nodes.values.given_intercept())
            strata = Strata.by_kind(nodes)
            yield from ((nodes, block, strata) for block in blocks)


def _widest(values: Hyperparameters) -> Floats:
    """Each node's greatest variance."""
    widest = values.variances.max(axis=-2)
    return widest if values.extra is None else np.maximum(widest, values.extra.max(axis=-2))


def _for_ordinary_rows(nodes: Nodes) -> Nodes:
    """Without those that only a far outlier could make likely."""
    needed = (nodes.weight > UNLIKELY) | (_widest(nodes.values) < 1000 * ORDINARY)
    return nodes if needed.all() else nodes.take(np.flatnonzero(needed))


def _in_larger_blocks(
    pieces: Iterator[tuple[slice | Ints, Merged]], size: int
) -> Iterator[tuple[slice | Ints, Merged]]:
    """Merged rows take less room, so several blocks of them fit the processor's cache at once."""
    index, waiting, held = np.arange(size), [], 0
    for rows, merged in pieces:
        waiting.append((index[rows], merged))
        held += merged.weight.size
        if held > COMPONENTS_AT_ONCE:
            yield _joined(waiting)
            waiting, held = [], 0
    if waiting:
        yield _joined(waiting)


def _joined(pieces: list[tuple[Ints, Merged]]) -> tuple[Ints, Merged]:
    rows, merged = zip(*pieces, strict=True)
    return np.concatenate(rows), merging.joined(list(merged))
