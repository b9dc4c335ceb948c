"""Rows whose distributions are mixtures over the nodes, and how their marginals are made."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Self

import numpy as np

from shrinkcast.distributions.joint import Joint, Makers, Summary
from shrinkcast.distributions.marginals import FiniteMixture, NormalMixture, Pair
from shrinkcast.model import merging
from shrinkcast.model.conditional import Conditional
from shrinkcast.model.design import Design
from shrinkcast.model.guard import EXCESS
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.merging import MERGED_AT_ONCE, Merged, Moments, Piece, Strata
from shrinkcast.model.nodes import Hyperparameters, NodeBlock, Nodes
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Block
from shrinkcast.numerics.memo import cached
from shrinkcast.numerics.threads import in_threads

COMPONENTS_AT_ONCE = 400_000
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
    merged: list[Merged] = field(default_factory=list)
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

    def thinned(self, nodes: NodeBlock, block: Block) -> bool:
        """Whether unmerged nodes are good to six digits only, so that quantiles need no more."""
        return False

    @cached
    def single_precision(self) -> Bools:
        """The rows whose components are made in single precision before they are merged.

        Seven digits must leave each within a ten-thousandth of its standard error.
        """
        rows = self.rows
        ordinary = np.maximum(rows.x**2, 1) < ORDINARY * np.minimum(rows.noise, 1)
        ordinary &= self.likelihood.rounding(rows) < 10 * ORDINARY
        return ordinary & ((rows.noise < ORDINARY) | rows.blank)

    def forecast(self, size: Floats) -> Self:
        return replace(self, next_size=size)

    def evaluate_with(self, forecast: Joint, own: Summary, of_next: Summary) -> list[Floats]:
        """A block's forecast is made from its posterior, so one pass serves both."""
        assert isinstance(forecast, NodeMixture) and forecast.next_size is not None

        def both(block: FiniteMixture, size: Floats) -> list[Floats]:
            return [*own(block), *of_next(block.forecast(size))]

        return list(self.evaluate(both, forecast.next_size))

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

    def _batches(self, parts: list[Part]) -> Iterator[tuple[Nodes, Block]]:
        """Like groups with all their rows, as many at once as suits the size of their nodes."""
        for chosen, nodes in parts:
            if (rows := np.flatnonzero(chosen)).size:
                groups = self.groups.take(chosen)
                size = nodes.groups.sizes * (nodes.values.kinds + len(self.rows.design) ** 2 // 16)
                for batch in groups.batches(size // groups.sizes.clip(1) + 1, 2 * MERGED_AT_ONCE):
                    block = groups.block(batch)
                    yield nodes, block._replace(rows=block.take(rows))

    def _cut(
        self, nodes: NodeBlock, block: Block, size: int
    ) -> Iterator[tuple[slice, list[Block]]]:
        """A batch as runs of its groups, each with its rows in cache-sized blocks."""
        cost = nodes.weight.shape[1] * nodes.values.kinds + len(self.rows.design) ** 2 // 16
        rows, step = block.indices.reshape(block.groups.size, -1), size // cost
        count, step = max(step // rows.shape[1], 1), max(step, 32)
        for run in (slice(at, at + count) for at in range(0, len(rows), count)):
            starts = range(0, rows.shape[1], step)
            yield run, [Block(block.groups[run], rows[run, at : at + step], 1.0) for at in starts]

    def _pieces(
        self, parts: list[Part], size: int = COMPONENTS_AT_ONCE
    ) -> Iterator[tuple[NodeBlock, list[Block]]]:
        """The nodes of like groups, with those groups' rows in cache-sized blocks."""
        for all_nodes, batch in self._batches(parts):
            nodes = all_nodes.block(batch.groups)
            for run, blocks in self._cut(nodes, batch, size):
                yield merging.of_groups(nodes, run), blocks

    def blocks(self) -> Iterator[tuple[Ints, FiniteMixture]]:
        return (make() for make in self.makers())

    def makers(self) -> Iterable[Callable[[], tuple[Ints, FiniteMixture]]]:
        if self.merge:
            return [partial(self._of_merged, part) for part in self._merged_by_variance()]
        pieces = self._pieces(self.parts(), MERGED_AT_ONCE)
        return (partial(self._of_nodes, nodes, own) for nodes, blocks in pieces for own in blocks)

    def comparable_makers(self) -> Makers:
        merged = self._merged_by_variance() if self.merge else self._merged_by_kind()
        return [partial(self._of_merged, part, by_kind=True) for part in merged]

    def _of_nodes(self, nodes: NodeBlock, block: Block) -> tuple[Ints, FiniteMixture]:
        share, pair, _ = self.given(nodes, block)
        marginals = self.unmerged(nodes, block, share * nodes.weight[..., None], pair)
        if isinstance(marginals, NormalMixture) and self.thinned(nodes, block):
            safe = pair[1].min() > 1 / WIDEST_SINGLE and pair[1].max() < WIDEST_SINGLE
            marginals = replace(marginals, precision=np.float32 if safe else float)
        return block.indices, marginals

    def _of_merged(self, merged: Merged, by_kind: bool = False) -> tuple[Ints, FiniteMixture]:
        rows, origin, strata, kinds, factor = merged
        weight, mean, variance = (kinds if by_kind else strata).astype(float)
        # The weights sum to 1 in double precision, whatever that of the products.
        weight /= weight.sum(axis=0)
        mean += origin
        pair = self.likelihood.matching(mean, variance)
        if len(self.rows.counts) and not by_kind:
            weight, pair = self.likelihood.refined(weight, pair, self.rows.counts[:, rows])
        factor = factor[-len(mean) :] if by_kind else factor[: len(mean)]
        marginals = self.marginals(rows, weight, pair, factor)
        if isinstance(marginals, NormalMixture):
            marginals = replace(marginals, precision=origin.dtype.type)
        return rows, marginals

    def _moments(self, nodes: NodeBlock, block: Block) -> Moments:
        share, pair, _ = self.given(nodes, block)
        return share, *self.likelihood.moments(pair)

    def _merged_by_variance(self) -> list[Merged]:
        if not self.merged:
            found, single = list[Merged](), self.single_precision
            for chosen, precision in ((single, np.float32), (~single, float)):
                if chosen.any():
                    found += merging.merge(self._by_variance(chosen, precision), self._moments)
            self.merged[:] = found
        return self.merged

    def _by_variance(self, chosen: Bools, precision: type) -> Iterator[Piece]:
        noisy, parts = self.rows.noise > NOISY, self.parts()
        if precision is not float:
            parts = [(rows, _for_ordinary_rows(nodes)) for rows, nodes in parts]
        batches = (
            (*batch, noise)
            for kept, noise in ((chosen & ~noisy, TYPICAL_NOISE), (chosen & noisy, np.inf))
            for batch in self._batches([(rows & kept, own) for rows, own in parts])
        )
        found = in_threads(lambda batch: list(self._stratified(*batch, precision)), batches)
        return chain.from_iterable(found)

    def _stratified(
        self, all_nodes: Nodes, batch: Block, noise: float, precision: type
    ) -> Iterator[Piece]:
        nodes, typical = all_nodes.block(batch.groups), self.design.guard.typical.T[batch.groups]
        typical[:, EXCESS:] = NOISY * (noise == np.inf)
        if precision is not float and _widest(nodes.values).max() < WIDEST_SINGLE:
            nodes = nodes._replace(values=nodes.values.map(precision))
        level_width = self.likelihood.level_width / self.design.scale[batch.groups, None]
        width = self.likelihood.stratum_width
        label = merging.labels_by_variance(nodes, typical, noise, width, level_width)
        # Groups that share a block are padded to the same numbers of nodes and strata.
        order = np.lexsort((all_nodes.groups.sizes[batch.groups], label.max(axis=(0, 2))))
        batch = Block(batch.groups[order], batch.indices.reshape(order.size, -1)[order], 1.0)
        for run, blocks in self._cut(nodes, batch, COMPONENTS_AT_ONCE):
            own = merging.of_groups(nodes, order[run])
            strata = Strata(own, label[:, order[run], : own.weight.shape[1]])
            yield from ((own, block, strata) for block in blocks)

    def _merged_by_kind(self) -> list[Merged]:
        pieces = []
        for nodes, blocks in self._pieces(self.parts()):
            if self.design.has_intercept:
                nodes = nodes._replace(values=nodes.values.given_intercept())
            strata = Strata(nodes, np.zeros((nodes.values.kinds, *nodes.weight.shape), np.intp))
            pieces += [(nodes, block, strata) for block in blocks]
        return merging.merge(pieces, self._moments)


def _widest(values: Hyperparameters) -> Floats:
    """Each node's greatest variance."""
    widest = values.variances.max(axis=-2)
    return widest if values.extra is None else np.maximum(widest, values.extra.max(axis=-2))


def _for_ordinary_rows(nodes: Nodes) -> Nodes:
    """Without those that only a far outlier could make likely."""
    needed = (nodes.weight > UNLIKELY) | (_widest(nodes.values) < 1000 * ORDINARY)
    return nodes if needed.all() else nodes.take(np.flatnonzero(needed))
