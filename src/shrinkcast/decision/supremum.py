"""The largest value of a risk function over a whole interval or rectangle.

If −∂²R/∂θ_i² ≤ K_i, then in a cell with sides h_i

    R ≤ (the largest value at a corner) + Σ K_i h_i² / 8,

because R + Σ K_i θ_i²/2 is convex along each axis. Cells are halved until each such bound is
close enough to the best value seen. With proved K_i the result is proved; without them, each cell
estimates its own from second differences.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shrinkcast.errors import AccuracyError, InputError
from shrinkcast.numerics.arrays import Floats

Risk = Callable[[Floats], Floats]
Grid = Sequence[Floats]  # the ticks along each axis

# Keyed by the number of parameters.
FIRST_TICKS = {1: 33, 2: 9}
MOST_TICKS = {1: 1_500, 2: 70}
HELLINGER_STEP = {1: 0.15, 2: 0.4}  # a step of one standard error measures about 0.35
SCAN_PARTS = {1: 8, 2: 4}

CURVATURE_SAFETY = 4
MOST_HALVINGS = 42  # by then a cell is a few floating-point numbers wide
MOST_CELLS = 1_000_000
CLIMBING_STEPS = 14


class Supremum(NamedTuple):
    """The worst point found, the risk there, and a bound on the risk everywhere."""

    point: Floats
    value: float
    bound: float


def points_of(grid: Grid) -> Floats:
    """Every combination of ticks, one to a row."""
    return np.stack(np.meshgrid(*grid, indexing="ij"), axis=-1).reshape(-1, len(grid))


def information_grid(chances: Risk, box: Floats) -> Grid:
    """A grid on which neighbouring points give nearly the same distribution of outcomes."""
    size = len(box)
    grid = [np.linspace(low, high, FIRST_TICKS[size]) for low, high in box]
    for _ in range(MOST_HALVINGS):
        roots = np.sqrt(chances(points_of(grid))).reshape(*map(len, grid), -1)
        finer = []
        for axis, ticks in enumerate(grid):
            steps = np.linalg.norm(np.diff(roots, axis=axis), axis=-1) / 2**0.5
            wide = np.moveaxis(steps, axis, 0).reshape(len(ticks) - 1, -1).max(axis=1)
            middles = (ticks[1:] + ticks[:-1]) / 2
            finer.append(np.union1d(ticks, middles[wide > HELLINGER_STEP[size]]))
        if sum(map(len, finer)) == sum(map(len, grid)):
            break
        if max(map(len, finer)) > MOST_TICKS[size]:
            raise InputError(
                f"parameter_range needs a grid of over {MOST_TICKS[size]:,} points a side, "
                "because it spans so many standard errors; narrow it"
            )
        grid = finer
    return grid


def scanning_grid(grid: Grid) -> Grid:
    """The grid with each step cut into equal parts, fine enough to show every hill of a risk."""
    parts = SCAN_PARTS[len(grid)]
    return [np.interp(np.arange(parts * (t.size - 1) + 1) / parts, range(t.size), t) for t in grid]


def peaks(risk: Risk, grid: Grid, most: int) -> tuple[Floats, Floats]:
    """The highest local maxima and their values, found by climbing from those on the grid."""
    size, points = len(grid), points_of(grid)
    values = risk(points).reshape([ticks.size for ticks in grid])
    padded = np.pad(values, 1, constant_values=-np.inf)
    around = np.lib.stride_tricks.sliding_window_view(padded, (3,) * size)
    tops = np.flatnonzero(values >= around.max(axis=tuple(range(size, 2 * size))))
    tops = tops[np.argsort(-values.ravel()[tops], kind="stable")[:most]]

    found, reach = points[tops], points_of([2 * np.gradient(ticks) for ticks in grid])[tops]
    # The centre comes first, so that it wins a tie.
    stencil = points_of([np.array([0, -1, 1, -2, 2, -3, 3]) / 3] * size)
    low, high = points[0], points[-1]
    for _ in range(CLIMBING_STEPS):
        trials = np.clip(found[:, None] + reach[:, None] * stencil, low, high)
        heights = risk(trials.reshape(-1, size)).reshape(len(found), -1)
        found, reach = trials[np.arange(len(found)), heights.argmax(axis=1)], reach / 3
    return found, heights.max(axis=1)


def supremum(
    risk: Risk, grid: Grid, curvature: Floats | None, slack: Callable[[float], float]
) -> Supremum:
    """Bound the risk over the grid's range, to within `slack(value)` of the largest value found."""
    size = len(grid)
    low, width = points_of([t[:-1] for t in grid]), points_of([np.diff(t) for t in grid])
    stencil = points_of([np.array([0, 0.5, 1])] * size)
    corners = points_of([np.arange(2.0)] * size)
    axes = tuple(range(1, size + 1))
    top = np.array([ticks[-1] for ticks in grid])
    best = Supremum(low[0], -np.inf, -np.inf)
    for halvings in range(MOST_HALVINGS + 1):
        points = np.minimum(low[:, None] + width[:, None] * stencil, top).reshape(-1, size)
        distinct, where = _distinct(points)
        values = risk(distinct)[where].reshape(-1, *(3,) * size)
        if values.max() > best.value:
            best = best._replace(point=points[values.argmax()], value=float(values.max()))
        if best.value == np.inf:
            return best._replace(bound=np.inf)
        width = width / 2
        bulge = _estimated_bulge(values) if curvature is None else width**2 @ curvature / 8
        if curvature is None and halvings == MOST_HALVINGS:
            bulge[:] = 0  # what is left straddles a jump, and we have the values on both sides
        halves = np.lib.stride_tricks.sliding_window_view(values, (2,) * size, axes)
        bounds = halves.reshape(len(low), len(corners), -1).max(axis=2) + bulge[:, None]
        unsettled = bounds > best.value + slack(best.value)
        best = best._replace(bound=float(bounds[~unsettled].max(initial=best.bound)))
        cell, corner = np.nonzero(unsettled)
        if not cell.size:
            return best
        if cell.size > MOST_CELLS:
            break
        low, width = low[cell] + width[cell] * corners[corner], width[cell]
    raise AccuracyError(
        "the largest risk could not be bounded to the tolerance; raise `tolerance`, or check "
        "that the loss does not jump and that `curvature` is not needlessly large"
    )


def _distinct(points: Floats) -> tuple[Floats, np.ndarray]:
    """Neighbouring cells share points, and a risk costs far more than a sort."""
    keys = points[:, 0] + 1j * points[:, -1] if points.shape[1] == 2 else points[:, 0]
    _, first, where = np.unique(keys, return_index=True, return_inverse=True)
    return points[first], where


def _estimated_bulge(values: Floats) -> Floats:
    """Σ K_i h_i²/8 for the halves of each cell, with K_i h_i² read from second differences."""
    bends = (np.abs(np.diff(values, 2, axis=axis)) for axis in range(1, values.ndim))
    largest = [bend.reshape(len(values), -1).max(axis=1) for bend in bends]
    return CURVATURE_SAFETY * np.sum(largest, axis=0) / 8
