"""The facts about each group that put its rows, and any new ones, on a standard scale."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.model.centre import Centre, raw_columns
from shrinkcast.model.guard import GUARD_MAXIMA, GUARD_SUMS, Guard, GuardKind
from shrinkcast.model.regressors import Regressors, Trend
from shrinkcast.model.rows import Estimates
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.model.targets import Subspace, Target
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks, fieldwise
from shrinkcast.numerics.median import medians
from shrinkcast.numerics.memo import cached
from shrinkcast.numerics.threads import in_threads

WIDEST_RATIO = 1e30
WIDEST_SPAN = 1e14
"""Of the estimates, in median se. An outlier further out would cost the other rows their digits."""


@dataclass(frozen=True, eq=False)
class Design:
    """Plain arrays with one entry a group. The estimates set nothing here but the origin of x."""

    rows: Ints
    count: Ints
    """How many of the rows are measured."""
    scale: Floats
    """The median se."""
    median_size: Floats | None
    """The median sample size, for rows that have one."""
    guard: Guard
    regressors: Regressors
    centres: tuple[Centre, ...]
    """One, or one for each prior of a `Mixture`."""

    @classmethod
    def of(
        cls, table: Chunks[Estimates], targets: Sequence[Target], guard: GuardKind, trend: Trend
    ) -> Design:
        rows, count, width, sized = table.reduce(_census, fieldwise(np.add, np.add, max, max))
        _check_targets(targets, int(rows.sum()), bool(width or trend))
        scale = _medians(table, count, "se")
        regressors = Regressors.of(table, count, width, trend)
        summarise = partial(_summarise, scale, regressors, targets)
        merge = fieldwise(lambda a, b: list(map(np.add, a, b)), np.add, np.maximum)
        grams, sums, maxima = table.reduce(
            lambda chunk: reduce(merge, in_threads(summarise, _runs(chunk))), merge
        )
        maxima, spans = maxima[:GUARD_MAXIMA], maxima[GUARD_MAXIMA:]
        if (spans[::2] + spans[1::2]).max() > WIDEST_SPAN:
            raise InputError(
                f"the estimates span over {WIDEST_SPAN:.0e} median standard errors; "
                "look for a coded blank or a wrong column"
            )
        centres = tuple(
            Centre.of(target, gram / np.where(count > 0, gram[:, 0, 0], 1)[:, None, None])
            for target, gram in zip(targets, grams, strict=True)
        )
        size = _medians(table, count, "size") if sized else None
        return cls(
            rows, count, scale, size, Guard.of(guard, count, sums, maxima), regressors, centres
        )

    @cached
    def centre(self) -> Centre:
        """The centre, or the one with the fewest columns."""
        return min(self.centres, key=lambda centre: centre.rank.sum())

    @cached
    def residual_df(self) -> Ints:
        """The paper's p − q: the dimensions that are left to shrink."""
        return self.count - self.centre.rank

    @property
    def has_intercept(self) -> bool:
        """Whether the first column of the standardised rows is all ones."""
        return len(self.centres) > 1 or self.centre.has_intercept

    def standardise(self, rows: Estimates, fitted: Bools) -> StandardisedRows:
        """`fitted` marks the rows that the prior is fitted to."""
        end = 4 + len(self.guard.typical)
        width = self.centre.width if len(self.centres) == 1 else self.joined_width
        whole = np.empty((end + width, fitted.size))

        def fill(own: Estimates) -> None:
            run = slice(begin := own.first_row - rows.first_row, begin + own.se.size)
            np.concatenate(self._standardised(own, fitted[run]), out=whole[:, run])

        list(in_threads(fill, _runs(rows)))
        x, noise, location, scale, none = *whole[:4], whole[:0]
        return StandardisedRows(
            rows.groups, x, noise, location, scale, whole[4:end], whole[end:], none, none
        )

    def _standardised(self, rows: Estimates, fitted: Bools) -> list[Floats]:
        groups, blank = rows.groups, ~rows.measured
        scale = self.scale.take(groups.code)
        if not fitted.all():
            _check_range(rows, np.where(groups.broadcast(self.count) > 0, scale, np.nan))
        noise = (rows.se / scale) ** 2
        if has_blanks := rows.measured_groups is not groups:
            # A blank row's se sets its prior, within the range that the fit has seen.
            seen = np.nan_to_num(noise, nan=1).clip(*map(groups.broadcast, self.guard.noise_range))
            noise = np.where(blank, seen, noise)
        regressors = self.regressors(rows)
        shape = self.guard.shape(groups, noise, (rows.se_next / scale) ** 2, fitted, regressors)
        centres = [centre.at(rows, regressors, scale) for centre in self.centres]
        design, location = centres[0] if len(centres) == 1 else self._joined(centres, rows, scale)
        x = (rows.estimate - location) / scale
        if has_blanks:
            x[blank], noise[blank] = 0, np.inf
        return [x[None], noise[None], location[None], scale[None], shape, design]

    def joined_columns(self, member: int) -> tuple[int, Ints]:
        """Where one of several centres has its origin, and its own columns, in the joined design.

        The joined design starts with a column of ones, which is every centre's intercept. Each
        centre then has a column for its origin, whose coefficient is known to be 1, and its slopes.
        """
        widths = [1 + centre.width - centre.has_intercept for centre in self.centres]
        origin = 1 + sum(widths[:member])
        intercept = np.zeros(int(self.centres[member].has_intercept), dtype=np.intp)
        return origin, np.append(intercept, origin + np.arange(1, widths[member]))

    @property
    def joined_width(self) -> int:
        return 1 + sum(1 + centre.width - centre.has_intercept for centre in self.centres)

    def _joined(
        self, centres: list[tuple[Floats, Floats]], rows: Estimates, scale: Floats
    ) -> tuple[Floats, Floats]:
        origins = np.array([origin for _, origin in centres])
        # Measuring from the nearest centre keeps the digits that a distant one would cost.
        nearest = np.abs(origins - np.nan_to_num(rows.estimate)).argmin(axis=0)
        location = np.take_along_axis(origins, nearest[None], axis=0)[0]
        joined = np.ones((self.joined_width, location.size))
        for member, (design, origin) in enumerate(centres):
            origin_column, columns = self.joined_columns(member)
            joined[origin_column], joined[columns] = (origin - location) / scale, design
        return joined, location

    def with_intercept_only(self) -> Design:
        """The design of rows whose covariates have been accounted for in their locations."""
        return replace(self, centres=(self.centre.intercept(),))

    def of_member(self, member: int) -> Design:
        """The design with only one of its centres."""
        return replace(self, centres=self.centres[member : member + 1])

    def rows_of_member(self, member: int, rows: StandardisedRows) -> StandardisedRows:
        """Rows in the joined design, as `of_member` would have standardised them."""
        origin_column, columns = self.joined_columns(member)
        origin = rows.design[origin_column]
        location = rows.location + rows.scale * origin
        return replace(rows, x=rows.x - origin, location=location, design=rows.design[columns])


def _census(rows: Estimates) -> tuple[Ints, Ints, int, bool]:
    sized = rows.size is not None
    return rows.groups.sizes, rows.measured_groups.sizes, len(rows.covariates), sized


def _check_targets(targets: Sequence[Target], rows: int, has_regressors: bool) -> None:
    if has_regressors and all(target is not None for target in targets):
        raise InputError("this prior sets its own centre, so it cannot use covariates or a trend")
    for target in targets:
        if isinstance(target, Subspace) and len(target.basis) != rows:
            raise InputError(f"toward has {len(target.basis)} rows, but the table has {rows}")


def _medians(table: Chunks[Estimates], count: Ints, column: str) -> Floats:
    """Over each group's measured rows; 1 if it has none."""
    values = table.map(lambda rows: (rows.measured_groups, getattr(rows, column)[rows.measured]))
    return np.where(count > 0, medians(values, count), 1.0)


def _runs(rows: Estimates) -> Iterator[Estimates]:
    for run, groups in rows.groups.runs():
        if groups is rows.groups:
            yield rows
            return
        size = None if rows.size is None else rows.size[run]
        columns = rows.estimate[run], rows.se[run], rows.se_next[run], size
        yield Estimates(groups, rows.covariates[:, run], rows.first_row + run.start, *columns)


def _summarise(
    median_se: Floats, regressors: Regressors, targets: Sequence[Target], rows: Estimates
) -> tuple[list[Floats], Floats, Floats]:
    """Each target's Gram matrix; the guard's sums; and its maxima, then those of each x and −x."""
    groups, scaled = rows.measured_groups, regressors(rows)
    raw = [raw_columns(target, rows, scaled) for target in targets]
    grams = [np.zeros((groups.count, len(own) + 1, len(own) + 1)) for _, own in raw]
    sums = np.zeros((GUARD_SUMS, groups.count))
    maxima = np.full((GUARD_MAXIMA + 2 * len(targets), groups.count), -np.inf)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        for which in groups.batches(1, rows.se.size):
            block = groups.block(which)
            if groups is not rows.groups:
                block = block._replace(rows=block.take(np.flatnonzero(rows.measured)))
            scale, se = median_se[which, None], block.take(rows.se)
            noise, ratio = (se / scale) ** 2, 1 + (block.take(rows.se_next) / se) ** 2
            sums[:, which], ends = Guard.summarise(noise, ratio, block.real)
            for gram, (offset, columns) in zip(grams, raw, strict=True):
                x = block.take(rows.estimate - offset) / scale
                ends += [x.max(axis=1), -x.min(axis=1)]
                columns = np.concatenate([block.take(columns), x[:, None]], axis=1)
                gram[which] = (columns * (block.real / (1 + noise))[:, None]) @ columns.mT
            maxima[:, which] = ends
    if not (maxima[:4].max() <= WIDEST_RATIO**2 and maxima[GUARD_MAXIMA:].max() <= WIDEST_RATIO):
        raise _out_of_range()
    return grams, sums, maxima


def _check_range(rows: Estimates, scale: Floats) -> None:
    """The limit that `_summarise` applies to the rows in the fit. Blanks pass."""
    sizes = np.array([rows.se, rows.se_next, np.abs(rows.estimate)])
    if (sizes / WIDEST_RATIO > scale).any() or (sizes[:2] < scale / WIDEST_RATIO).any():
        raise _out_of_range()


def _out_of_range() -> InputError:
    return InputError(
        f"an estimate or standard error differs from the median standard error by a "
        f"factor of over {WIDEST_RATIO:.0e}; look for a coded blank or a wrong column"
    )
