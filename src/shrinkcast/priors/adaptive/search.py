"""The passes that take each group from its rows to a short table and its posterior's peaks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkcast.distributions.nodes import Units
from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.groups import Block, Groups
from shrinkcast.numerics.modes import Modes, find_modes
from shrinkcast.priors.adaptive.cells import Cells
from shrinkcast.priors.adaptive.family import COEFFICIENTS
from shrinkcast.priors.adaptive.frame import Frame
from shrinkcast.priors.adaptive.likelihood import (
    COUNT,
    DESIGN,
    NOISE,
    Expansion,
    Regression,
    X,
    columns_of,
    log_likelihood,
)
from shrinkcast.priors.adaptive.target import Remainder, Target
from shrinkcast.priors.scaling import Scaling

MOST_PASSES = 40
CLIMB_TOLERANCE = 0.3
ROWS_AT_ONCE = 960
ROWS_SUMMED_AT_ONCE = 8000

Summarise = Callable[[Floats, Floats], Sequence[Floats]]
"""(table, one node's parameters a group) → arrays that add over rows."""


class Located(NamedTuple):
    """A batch of groups that is ready to be sampled."""

    target: Target
    frame: Frame
    peaks: Modes
    missed: Floats | float = 0.0
    """The rows' log likelihood less the short table's, at the highest peak."""

    @property
    def best(self) -> Floats:
        """Each group's parameters at its highest peak."""
        return self.target.chart.parameters(self.peaks.highest()[..., None])[0][..., 0]


def locate(table: Chunks[Units], scaling: Scaling) -> Iterator[Located]:
    """Every group that has rows in `table`.

    Cells are cut on residuals, so a group whose slopes end far from the frame's origin has
    the origin moved there, and is cut again.
    """
    frame = Frame.of(table, scaling)
    for attempt in range(MOST_PASSES):
        units = table.map(frame.express)
        binned = []
        for target, has_cells in _batches(units, frame, scaling):
            if has_cells:
                binned.append(_climbed(_with_rough_remainder(target, frame), frame))
            elif attempt == 0:
                yield _climbed(target, frame)
        binned = _corrected(units, binned) if binned else []
        origin = _next_origin(frame, binned)
        if np.array_equal(origin, frame.origin):
            yield from binned
            return
        frame = replace(frame, origin=origin)
    raise AccuracyError("the regression on the covariates did not converge")


def _batches(units: Chunks[Units], frame: Frame, scaling: Scaling) -> Iterator[tuple[Target, bool]]:
    """Groups that can be treated alike, and whether they have cells."""
    cells = units.reduce(lambda chunk: Cells.of(chunk, scaling.count, frame.spread))
    groups, columns = cells.rows(scaling.count.size)
    has_cells = np.bincount(cells.group, minlength=groups.count) > 0
    single, rank = _suits_single_precision(groups, columns, scaling.count), scaling.whitening.rank
    kinds = 4 * rank + 2 * has_cells + single
    for kind in set(kinds[groups.sizes > 0].tolist()):
        rows = np.flatnonzero(kinds[groups.code] == kind)
        alike, live = groups.take(rows), columns[: DESIGN.start + rank[groups.code[rows[0]]], rows]
        for batch in alike.batches(1, ROWS_AT_ONCE):
            table = _table(live, alike.block(batch))
            yield Target.of(batch, table, frame, single[batch[0]]), has_cells[batch[0]]


def _suits_single_precision(groups: Groups, columns: Floats, sizes: Ints) -> Bools:
    """Whether rounding to seven digits leaves the log likelihood within about 0.05."""
    widest = groups.max(np.maximum(columns[X] ** 2, columns[NOISE])).clip(1)
    return (widest * groups.max(1 / columns[NOISE]) < 1e8) & (sizes < 3_000_000)


def _table(columns: Floats, block: Block) -> Floats:
    table = block.take(columns).copy()
    table[:, COUNT] *= block.real
    return table


def _climbed(target: Target, frame: Frame) -> Located:
    return Located(target, frame, find_modes(target.slope, target.starts, CLIMB_TOLERANCE))


def _with_rough_remainder(target: Target, frame: Frame) -> Target:
    """Cells say little about slopes, so hold those near the origin until the rows are asked."""
    if target.rank == frame.intercept:
        return target
    information = target.table[:, COUNT].sum(axis=1) / (1 + 3 * frame.spread[target.groups])
    slopes = np.diag(np.arange(target.rank) >= frame.intercept)
    zeros = np.zeros((target.groups.size, target.rank))
    return replace(target, remainder=Remainder(zeros, zeros, information[:, None, None] * slopes))


def _corrected(units: Chunks[Units], batches: list[Located]) -> list[Located]:
    """Compare each short table with its rows at the highest peak, and make up the difference."""
    best = [found.best for found in batches]
    if all(found.target.remainder is None for found in batches):
        heights = _over_rows(units, batches, best, _height)
        return [
            found._replace(missed=height - _height(found.target.table, values)[0])
            for found, values, (height,) in zip(batches, best, heights, strict=True)
        ]
    sums = _over_rows(units, batches, best, _regression)
    return list(map(_with_remainder, batches, best, (Regression(*part) for part in sums)))


def _height(table: Floats, values: Floats) -> list[Floats]:
    return [log_likelihood(table, values[..., None])[:, 0]]


def _regression(table: Floats, values: Floats) -> Regression:
    return Expansion(table, values).regression()


def _with_remainder(found: Located, values: Floats, exact: Regression) -> Located:
    short = _regression(found.target.table, values)
    found = found._replace(missed=exact.height - short.height)
    if found.target.remainder is None:
        return found
    gradient, curvature = map(np.subtract, exact.tilt(), short.tilt())
    # A difference of two curvatures can be slightly negative, and then has no peak.
    sizes, axes = np.linalg.eigh(curvature)
    curvature = (axes * np.maximum(sizes, 0)[:, None]) @ axes.mT
    remainder = Remainder(values[:, COEFFICIENTS], gradient, curvature)
    target = replace(found.target, remainder=remainder)
    peaks = find_modes(target.slope, found.peaks.point, CLIMB_TOLERANCE)
    return found._replace(target=target, peaks=peaks)


def _over_rows(
    units: Chunks[Units], batches: list[Located], best: list[Floats], summarise: Summarise
) -> list[list[Floats]]:
    """One pass that gives each batch the sums over all its groups' rows."""
    wanted = [(found.target.groups, values) for found, values in zip(batches, best, strict=True)]

    def of_chunk(chunk: Units) -> list[list[Floats]]:
        columns = columns_of(chunk)
        return [_batch_sums(chunk.groups, columns, *batch, summarise) for batch in wanted]

    def merge(left: list[list[Floats]], right: list[list[Floats]]) -> list[list[Floats]]:
        return [list(map(np.add, a, b)) for a, b in zip(left, right, strict=True)]

    return units.reduce(of_chunk, merge)


def _batch_sums(
    groups: Groups, columns: Floats, batch: Ints, values: Floats, summarise: Summarise
) -> list[Floats]:
    live = columns[: DESIGN.start + values[0, COEFFICIENTS].size]
    # The sums over no rows are zeros of the right shapes.
    totals = list(summarise(np.empty((batch.size, len(live), 0)), values))
    present = np.flatnonzero(groups.sizes[batch])
    step = ROWS_SUMMED_AT_ONCE // batch.size
    for begin in range(0, groups.sizes[batch].max(), step):
        table = _table(live, groups.block(batch[present], begin, begin + step))
        for total, part in zip(totals, summarise(table, values[present]), strict=True):
            total[present] += part
    return totals


def _next_origin(frame: Frame, batches: list[Located]) -> Floats:
    """The frame's origin, moved for groups whose slopes are many sds from it."""
    origin = frame.origin.copy()
    for found in batches:
        if (remainder := found.target.remainder) is not None:
            gamma, groups = found.best[:, None, COEFFICIENTS], found.target.groups
            far = (gamma @ remainder.curvature @ gamma.mT)[:, 0, 0] > 10 * (found.target.rank + 3)
            origin[groups[far]] = frame.coefficients(groups, gamma)[far, 0]
    return origin
