"""The passes that take each group from its rows to a short table and its posterior's modes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkcast.errors import AccuracyError
from shrinkcast.model.design import Design
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import Hyperparameters
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.modes import Modes, find_modes
from shrinkcast.numerics.threads import in_threads
from shrinkcast.priors.sampling.cells import Cells
from shrinkcast.priors.sampling.hyperprior import Hyperprior
from shrinkcast.priors.sampling.pilot import RobustPilot
from shrinkcast.priors.sampling.posterior import HyperparameterPosterior, Remainder
from shrinkcast.priors.sampling.table import Expansion, Regression, Table

MOST_PASSES = 60
MODE_TOLERANCE = 0.3
ROWS_AT_ONCE, ROWS_A_GROUP = 16_000, 100
"""In a batch. Besides its rows, a group's points cost about as much as this many more."""
ROWS_SUMMED_AT_ONCE = 2**15

MakeHyperprior = Callable[[Table, Ints, RobustPilot], Hyperprior]
"""(a batch's short table, its groups, the pilot fit) → their hyperprior."""
Summarise = Callable[[Table, Hyperparameters], Sequence[Floats]]
"""(some rows, one node a group) → arrays that add over rows."""


@dataclass
class Located:
    """A batch of groups that is ready to be sampled."""

    posterior: HyperparameterPosterior
    pilot: RobustPilot
    starts: Floats
    missed: Floats | float = 0.0
    """Each group's log likelihood less its short table's, at the highest mode."""
    _modes: Modes | None = None

    @property
    def modes(self) -> Modes:
        """They are found on first use, and so in whichever thread has the batch."""
        if self._modes is None:
            self._modes = _search(self.posterior, self.starts)
        return self._modes

    def best(self) -> Hyperparameters:
        """Each group's hyperparameters at its highest mode."""
        problems = np.arange(self.posterior.groups.size)
        return self.posterior.hyperparameters(problems, self.modes.highest()[..., None])


def locate(
    likelihood: Likelihood, table: Chunks[StandardisedRows], design: Design, make: MakeHyperprior
) -> Iterator[Located]:
    """Every group that has rows in `table`.

    Cells are cut on residuals, so a group whose slopes end far from the pilot's has the pilot
    moved there, and is cut again.
    """
    pilot = RobustPilot.of(table, design.centre)
    for attempt in range(MOST_PASSES):
        rows, binned = table.map(pilot.express), []
        for posterior, has_cells in _batches(likelihood, rows, design, pilot, make):
            starts = posterior.hyperprior.starts
            if has_cells:
                binned.append(Located(_with_slopes_held(posterior, pilot), pilot, starts))
            elif attempt == 0:
                yield Located(posterior, pilot, starts)
        binned = _corrected(rows, binned) if binned else []
        origin = _next_origin(pilot, binned)
        if np.array_equal(origin, pilot.origin):
            yield from binned
            return
        pilot = replace(pilot, origin=origin)
    raise AccuracyError("the regression on the covariates did not converge")


def _batches(
    likelihood: Likelihood,
    table: Chunks[StandardisedRows],
    design: Design,
    pilot: RobustPilot,
    make: MakeHyperprior,
) -> Iterator[tuple[HyperparameterPosterior, bool]]:
    """Groups that can be treated alike, and whether they have cells."""
    cells = table.reduce(lambda rows: Cells.of(likelihood, rows, design.count, pilot.variance))
    short, count = cells.short_table(likelihood, design.count.size)
    has_cells = np.bincount(cells.group, minlength=design.count.size) > 0
    single = _suits_single_precision(likelihood, short, design.count)
    traits = np.array([design.centre.rank, has_cells, single]).T
    for rank, *rest in set(map(tuple, traits[short.groups.sizes > 0].tolist())):
        chosen = (traits == [rank, *rest]).all(axis=1)[short.groups.code]
        rows = short.where(chosen)
        cost = 1 + ROWS_A_GROUP // np.maximum(rows.groups.sizes, 1)
        for batch in rows.groups.batches(cost, ROWS_AT_ONCE):
            own = Table.of(likelihood, rows, count[chosen], rows.groups.block(batch), rank)
            precision = np.float32 if single[batch[0]] else np.float64
            yield (
                HyperparameterPosterior(batch, own, make(own, batch, pilot), precision),
                has_cells[batch[0]],
            )


def _suits_single_precision(likelihood: Likelihood, rows: StandardisedRows, sizes: Ints) -> Bools:
    """Whether rounding to seven digits leaves the log likelihood within about 0.05."""
    rounding = rows.groups.sum(likelihood.rounding(rows)) / rows.groups.sizes.clip(1)
    return (rows.dynamic_range() < 1e8) & (sizes < 3_000_000) & (rounding * sizes**2.0 < 1e16)


def _search(posterior: HyperparameterPosterior, starts: Floats) -> Modes:
    """The mode from a second try takes the place of its problem's lowest, if it is higher."""
    modes = find_modes(posterior.derivatives, starts, MODE_TOLERANCE)
    again, starts = posterior.hyperprior.second_tries(modes)
    if again.size:
        more = find_modes(
            lambda some, point: posterior.derivatives(again[some], point),
            starts[:, None],
            MODE_TOLERANCE,
        )
        higher = more.height[:, 0] > modes.height[again].min(axis=1)
        lowest = again[higher], modes.height[again[higher]].argmin(axis=1)
        for array, new in zip(modes, more, strict=True):
            array[lowest] = new[higher, 0]
    return modes


def _with_slopes_held(
    posterior: HyperparameterPosterior, pilot: RobustPilot
) -> HyperparameterPosterior:
    """Binning discards the covariates' variation within a cell, so penalise the slopes until the
    exact pass corrects them."""
    if posterior.rank == pilot.intercept:
        return posterior
    information = posterior.table.multiplicity.sum(axis=1) / (
        1 + 3 * pilot.variance[posterior.groups]
    )
    slopes = np.diag(np.arange(posterior.rank) >= pilot.intercept)
    zeros = np.zeros((posterior.groups.size, posterior.rank))
    return replace(
        posterior, remainder=Remainder(zeros, zeros, information[:, None, None] * slopes)
    )


def _corrected(table: Chunks[StandardisedRows], batches: list[Located]) -> list[Located]:
    """Compare each short table with its rows at the highest mode, and make up the difference."""
    best = list(in_threads(Located.best, batches))
    jobs = [
        partial(
            _sums, found.posterior.table.likelihood, found.posterior.groups, values, _summary(found)
        )
        for found, values in zip(batches, best, strict=True)
    ]
    exact = table.reduce(
        lambda rows: list(in_threads(lambda job: job(rows), jobs)),
        lambda left, right: [list(map(np.add, a, b)) for a, b in zip(left, right, strict=True)],
    )
    return list(
        in_threads(lambda own: _with_remainder(*own), zip(batches, best, exact, strict=True))
    )


def _summary(found: Located) -> Summarise:
    """With no slopes to correct, the log likelihood is all that is needed."""
    return _log_likelihood if found.posterior.remainder is None else _regression


def _log_likelihood(table: Table, values: Hyperparameters) -> list[Floats]:
    return [table.log_likelihood(values)[:, 0]]


def _regression(table: Table, values: Hyperparameters) -> Regression:
    return Expansion(table, values).regression()


def _sums(
    likelihood: Likelihood,
    batch: Ints,
    values: Hyperparameters,
    summarise: Summarise,
    rows: StandardisedRows,
) -> list[Floats]:
    """One chunk's part in the summaries of a batch of groups."""
    present, q = np.flatnonzero(rows.groups.sizes[batch]), values.coefficients.shape[1]
    shapes = [(), (q + 1,), (q + 1, q + 1), ()]
    totals = [np.zeros((batch.size, *shape)) for shape in shapes]
    own, ones = values.map(lambda array: array[present]), np.ones(rows.x.size)
    step = ROWS_SUMMED_AT_ONCE // batch.size

    def of_block(begin: int) -> Sequence[Floats]:
        block = rows.groups.block(batch[present], begin, begin + step)
        return summarise(Table.of(likelihood, rows, ones, block, q), own)

    for parts in in_threads(of_block, range(0, rows.groups.sizes[batch].max(), step)):
        for total, part in zip(totals, parts, strict=False):
            total[present] += part
    return totals


def _with_remainder(found: Located, values: Hyperparameters, exact: list[Floats]) -> Located:
    short = _summary(found)(found.posterior.table, values)
    found = replace(found, missed=exact[0] - short[0])
    if found.posterior.remainder is None:
        return found
    gradient, curvature = map(
        np.subtract, Regression(*exact).of_slopes(), Regression(*short).of_slopes()
    )
    # A difference of two curvatures can be slightly negative, and then has no mode.
    sizes, axes = np.linalg.eigh(curvature)
    curvature = (axes * np.maximum(sizes, 0)[:, None]) @ axes.mT
    remainder = Remainder(values.coefficients[..., 0], gradient, curvature)
    posterior = replace(found.posterior, remainder=remainder)
    moved = Located(posterior, found.pilot, found.modes.point, found.missed)
    return replace(moved, _modes=moved.modes)


def _next_origin(pilot: RobustPilot, batches: list[Located]) -> Floats:
    """The pilot's origin, moved for groups whose slopes are too far from it for a quadratic."""
    origin = pilot.origin.copy()
    for found in batches:
        if (remainder := found.posterior.remainder) is not None:
            gamma, groups = found.best().coefficients, found.posterior.groups
            chi_square = (gamma.mT @ remainder.curvature @ gamma)[:, 0, 0]
            length = (gamma[:, int(pilot.intercept) :, 0] ** 2).sum(axis=1)
            long = length > 0.03 * (1 + pilot.variance[groups])
            far = chi_square > np.where(long, 0.5, 10 * (found.posterior.rank + 3))
            origin[groups[far]] = pilot.coefficients(groups, gamma)[far, :, 0]
    return origin
