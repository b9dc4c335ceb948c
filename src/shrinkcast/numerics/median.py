"""Exact medians, by group, of more values than fit in memory."""

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chunks import Chunks, fieldwise
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.threads import in_threads

Values = tuple[Groups, Floats]

SD_PER_MAD = 1.4826
MOST_GATHERED = 2_000_000
HISTOGRAM_CELLS = 2_000_000
SORTED_AT_ONCE = 100_000


def medians(chunks: Chunks[Values], sizes: Ints) -> Floats:
    """The median of each group's finite values, NaN for an empty group.

    `sizes` counts each group's values. Histograms narrow a bracket around the middle of
    each group until what is left in the brackets can be gathered and sorted.

    >>> from shrinkcast.numerics.chunks import InMemory
    >>> groups = Groups(np.array([0, 1, 0, 1, 0]), 2)
    >>> medians(InMemory((groups, np.array([3.0, 1, 9, 2, 4]))), groups.sizes).tolist()
    [4.0, 1.5]
    """
    middle, found, inside = np.array([sizes - 1, sizes]) // 2, np.full(sizes.size, np.nan), chunks
    low, high = np.full(sizes.size, -np.inf), np.full(sizes.size, np.inf)
    while sizes.sum() > MOST_GATHERED:
        counts, least, most = _histogram(inside, low, high)
        reached = counts.cumsum(axis=1)
        first, last = (reached > middle[:, :, None]).argmax(axis=2)
        group = np.arange(sizes.size)
        low, high = least[group, first], most[group, first]
        # Two middle values in different bins, or a bin of ties, settle a group.
        settled = (sizes > 0) & ((first != last) | (low == high))
        found[settled] = (high[settled] + least[group, last][settled]) / 2
        sizes = np.where(settled, 0, counts[group, first])
        middle = middle - (reached - counts)[group, first]
        inside = _between(chunks, np.where(sizes > 0, low, np.inf), high)
    return np.where(sizes > 0, _sorted_middle(inside, sizes, middle), found)


def _ordinal(values: Floats) -> Ints:
    """Integers in the order of the doubles, so that bins suit any range of magnitudes."""
    bits = (values + 0.0).view(np.int64)
    return np.where(bits < 0, -(bits & np.iinfo(np.int64).max), bits)


def _histogram(chunks: Chunks[Values], low: Floats, high: Floats) -> tuple[Ints, Floats, Floats]:
    """The count, least and greatest value in equal bins between each group's bounds."""
    bins = int(np.clip(HISTOGRAM_CELLS // low.size, 16, 2**18))
    width = np.maximum(_ordinal(high) // (bins - 2) - _ordinal(low) // (bins - 2), 0) + 1
    origin = _ordinal(low) // width

    def tally(chunk: Values) -> tuple[Ints, Floats, Floats]:
        groups, values = chunk
        place = _ordinal(values) // groups.broadcast(width) - groups.broadcast(origin)
        cells = Groups(groups.code * bins + place, groups.count * bins)
        return cells.sizes, cells.min(values), cells.max(values)

    counts, least, most = chunks.reduce(tally, fieldwise(np.add, np.minimum, np.maximum))
    return counts.reshape(-1, bins), least.reshape(-1, bins), most.reshape(-1, bins)


def _between(chunks: Chunks[Values], low: Floats, high: Floats) -> Chunks[Values]:
    def select(chunk: Values) -> Values:
        groups, values = chunk
        inside = (values >= groups.broadcast(low)) & (values <= groups.broadcast(high))
        return groups.take(inside), values[inside]

    return chunks.map(select)


def _sorted_middle(chunks: Chunks[Values], sizes: Ints, middle: Ints) -> Floats:
    parts = chunks.reduce(lambda chunk: [chunk])
    values = np.concatenate([values for _, values in parts])
    if values.size == 0:
        return np.full(sizes.size, np.nan)
    if sizes.size == 1:
        lower, upper = middle[:, 0].tolist()
        values.partition(lower)
        return (values[lower : lower + 1] + values[upper:].min()) / 2
    groups = parts[0][0]
    if len(parts) > 1:
        groups = Groups(np.concatenate([own.code for own, _ in parts]), sizes.size)
    found = np.full(sizes.size, np.nan)

    def settle(batch: Ints) -> None:
        block = groups.block(batch)
        ordered = np.sort(np.where(block.real, block.take(values), np.inf))
        found[batch] = ordered[np.arange(batch.size), middle[:, batch]].sum(axis=0) / 2

    list(in_threads(settle, groups.batches(1, SORTED_AT_ONCE)))
    return found
