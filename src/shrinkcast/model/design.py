"""The facts about each group that put its rows, and any new ones, on a standard scale."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.model.centre import Centre, raw_columns
from shrinkcast.model.guard import Guard, GuardKind
from shrinkcast.model.regressors import Regressors, Trend
from shrinkcast.model.rows import Estimates
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.model.targets import Subspace, Target
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks, fieldwise
from shrinkcast.numerics.median import medians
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
        merge = fieldwise(lambda a, b: list(map(np.add, a, b)), np.add, np.maximum, np.maximum)
        grams, sums, maxima, spans = table.reduce(
            lambda chunk: reduce(merge, in_threads(summarise, _runs(chunk))), merge
        )
        if spans.sum(axis=1).max() > WIDEST_SPAN:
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

    @property
    def centre(self) -> Centre:
        """The centre, or the one with the fewest columns."""
        return min(self.centres, key=lambda centre: centre.rank.sum())

    @property
    def residual_df(self) -> Ints:
        """The paper's p − q: the dimensions that are left to shrink."""
        return self.count - self.centre.rank

    @property
    def has_intercept(self) -> bool:
        """Whether the first column of the standardised rows is all ones."""
        return len(self.centres) > 1 or self.centre.has_intercept

    def standardise(self, rows: Estimates, fitted: Bools) -> StandardisedRows:
        """`fitted` marks the rows that the prior is fitted to."""
        groups, blank = rows.groups, ~rows.measured
        scale = self.scale.take(groups.code)
        if not fitted.all():
            _check_range(rows, np.where(groups.broadcast(self.count) > 0, scale, np.nan))
        noise = (rows.se / scale) ** 2
        if blank.any():
            # A blank row's se sets its prior, within the range that the fit has seen.
            seen = np.nan_to_num(noise, nan=1).clip(*map(groups.broadcast, self.guard.noise_range))
            noise = np.where(blank, seen, noise)
        regressors = self.regressors(rows)
        shape = self.guard.shape(groups, noise, (rows.se_next / scale) ** 2, fitted, regressors)
        centres = [centre.at(rows, regressors, scale) for centre in self.centres]
        design, location = centres[0] if len(centres) == 1 else self._joined(centres, rows, scale)
        x = (rows.estimate - location) / scale
        x[blank], noise[blank] = 0, np.inf
        return StandardisedRows(groups, x, noise, location, scale, shape, design, *[shape[:0]] * 2)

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
    measured = rows.groups.take(rows.measured)
    return rows.groups.sizes, measured.sizes, len(rows.covariates), rows.size is not None


def _check_targets(targets: Sequence[Target], rows: int, has_regressors: bool) -> None:
    if has_regressors and all(target is not None for target in targets):
        raise InputError("this prior sets its own centre, so it cannot use covariates or a trend")
    for target in targets:
        if isinstance(target, Subspace) and len(target.basis) != rows:
            raise InputError(f"toward has {len(target.basis)} rows, but the table has {rows}")


def _medians(table: Chunks[Estimates], count: Ints, column: str) -> Floats:
    """Over each group's measured rows; 1 if it has none."""
    values = table.map(
        lambda rows: (rows.groups.take(rows.measured), getattr(rows, column)[rows.measured])
    )
    return np.where(count > 0, medians(values, count), 1.0)


def _runs(rows: Estimates) -> Iterator[Estimates]:
    for run, groups in rows.groups.runs():
        size = None if rows.size is None else rows.size[run]
        columns = rows.estimate[run], rows.se[run], rows.se_next[run], size
        yield Estimates(groups, rows.covariates[:, run], rows.first_row + run.start, *columns)


def _summarise(
    median_se: Floats, regressors: Regressors, targets: Sequence[Target], rows: Estimates
) -> tuple[list[Floats], Floats, Floats, Floats]:
    """One chunk's Gram matrix for each target, the guard's summaries, and the range of x."""
    measured = slice(None) if rows.measured.all() else np.flatnonzero(rows.measured)
    groups = rows.groups.take(rows.measured)
    scale, se, scaled = groups.broadcast(median_se), rows.se[measured], regressors(rows)
    grams, spans = [], []
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        noise, ratio = (se / scale) ** 2, 1 + (rows.se_next[measured] / se) ** 2
        sums, maxima = Guard.summarise(groups, noise, ratio)
        for target in targets:
            offset, columns = raw_columns(target, rows, scaled)
            x = (rows.estimate - offset)[measured] / scale
            spans.append([groups.max(x), groups.max(-x)])
            grams.append(groups.gram(np.vstack([columns[:, measured], x]), 1 / (1 + noise)))
    if not (maxima[:4].max() <= WIDEST_RATIO**2 and np.max(spans) <= WIDEST_RATIO):
        raise _out_of_range()
    return grams, sums, maxima, np.array(spans)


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
