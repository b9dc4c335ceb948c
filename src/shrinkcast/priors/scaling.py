"""The facts about each group that put its rows on a standard scale.

Apart from the pilot fit, which only moves the origin, nothing here looks at the estimates.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from shrinkcast.distributions.nodes import Units
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks, fieldwise
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.median import medians
from shrinkcast.priors.base import Estimates
from shrinkcast.priors.stretch import Stretch
from shrinkcast.priors.targets import Subspace
from shrinkcast.priors.whitening import Whitening, apply_by_group

WIDEST_RATIO = 1e30
WIDEST_SPAN = 1e14
"""Of the estimates, in median se. An outlier further out would cost the other rows their digits."""


class Scaling:
    """Per-group arrays that describe the rows in the fit, in units of their median se."""

    recasts: tuple[Callable[..., Any], ...] = ()
    """(likelihood, prior, table, scaling) → that for correlated errors or an unknown scale."""
    stretch = Stretch()

    def __init__(
        self, table: Chunks[Estimates], target: Subspace | float | None, noise_limit: float
    ) -> None:
        self.target = target
        self.rows, self.measured, width = table.reduce(_count, fieldwise(np.add, np.add, max))
        self._check_target()
        self.count = self.measured
        self.se_limit = np.full(self.count.size, np.inf)
        self.scale = self._median_se(table)
        if noise_limit < np.inf:
            # The margin keeps a row exactly at the limit inside it, in any units.
            self.se_limit = noise_limit * (1 + 1e-12) * self.scale
            self.count = table.reduce(lambda rows: self._chosen(rows)[1].sizes)
            if (self.count < self.measured).any():
                self.scale = self._median_se(table)
        if width and self.count.min() < self.rows.sum():
            self.stretch = Stretch.of(table, self.within_limit)

        gram, log_ratio, extremes = table.reduce(self._sums, fieldwise(np.add, np.add, np.maximum))
        extremes = np.where(self.count > 0, extremes, 1)
        if (extremes[5] + extremes[6]).max() > WIDEST_SPAN:
            raise InputError(
                f"the estimates span over {WIDEST_SPAN:.0e} median standard errors; "
                "look for a coded blank or a wrong column"
            )
        self.largest_gap: Floats = extremes[0]
        """max D, where D = v²/(v + u)."""
        self.noise_range: Floats = np.array([1 / extremes[1], extremes[2]])
        self.ratio_range: Floats = np.array([1 / extremes[3], extremes[4]])
        """The least and greatest v/D, which is 1 + u/v."""
        typical_gap = np.exp(-log_ratio / np.maximum(self.count, 1))
        self.typical_d: Floats = np.minimum(typical_gap / self.largest_gap, 1)
        """d for a unit of median precision."""
        gram /= np.where(self.count > 0, gram[:, 0, 0], 1)[:, None, None]
        first = int(target is not None)
        self.whitening = Whitening.of(gram[:, first:-1, first:-1], intercept=target is None)
        self.pilot: Floats = (self.whitening.transform @ gram[:, first:-1, -1:]).swapaxes(1, 2)
        """(groups, 1, q): weighted least-squares coefficients, taken off x."""

    def changed(self, **facts: Any) -> Self:
        """A copy in which some of the attributes differ."""
        twin = copy(self)
        vars(twin).update(facts)
        return twin

    @cached_property
    def free(self) -> Ints:
        """p − q, the dimensions left to shrink."""
        return self.count - self.whitening.rank

    @property
    def proportional(self) -> bool:
        """Whether se_next is one multiple of se within each group."""
        return bool(np.all(self.ratio_range[1] <= self.ratio_range[0] * (1 + 1e-9)))

    def within_limit(self, rows: Estimates) -> Bools:
        return rows.se <= rows.groups.broadcast(self.se_limit)

    def standardise(self, rows: Estimates, fitted: Bools) -> Units:
        """Rows that are not `fitted` get the prior of a unit of median precision."""
        spread = rows.groups.broadcast
        scale = self.scale.take(rows.groups.code)
        if not fitted.all():
            _check_range(rows, np.where(spread(self.count) > 0, scale, np.nan))
        noise = (rows.se / scale) ** 2
        shape = np.empty((2, noise.size))
        np.divide(noise / spread(self.largest_gap), 1 + (rows.se_next / rows.se) ** 2, out=shape[0])
        np.copyto(shape[0], spread(self.typical_d), where=~fitted)
        np.maximum(1 - shape[0], 0, out=shape[1])
        offset, columns = self._centre(rows, slice(None), self._within_range(rows, noise))
        design = self.whitening(rows.groups, columns[int(self.target is not None) :])
        location = offset + scale * apply_by_group(self.pilot, rows.groups, design)[0]
        x = (rows.estimate - location) / scale
        blank = np.isnan(x)
        x[blank], noise[blank] = 0, np.inf
        return Units(rows.groups, x, noise, shape, design, location, scale)

    def _within_range(self, rows: Estimates, noise: Floats) -> Floats:
        """A trend with precision is not extrapolated."""
        if not rows.precision_trend:
            return noise
        return noise.clip(*map(rows.groups.broadcast, self.noise_range))

    def _centre(
        self, rows: Estimates, chosen: slice | Bools, noise: Floats
    ) -> tuple[Floats | float, Floats]:
        """The target's offset, and a row of ones followed by the target's other directions."""
        ones = np.ones((1, noise.size))
        if self.target is None:
            trend = [np.log(np.nan_to_num(noise, nan=1))[None]] if rows.precision_trend else []
            return 0.0, np.concatenate([ones, _of_rows(self.stretch(rows), chosen), *trend])
        if len(rows.covariates) or rows.precision_trend:
            raise InputError(
                "this prior sets its own centre, so it cannot use covariates or precision_trend"
            )
        if not isinstance(self.target, Subspace):
            return self.target, ones
        here = slice(rows.first_row, rows.first_row + rows.se.size)
        basis = self.target.basis
        size = np.abs(basis).max(axis=0)
        offset = np.broadcast_to(self.target.offset, len(basis))[here][chosen]
        return offset, np.vstack([ones, (basis[here][chosen] / np.where(size, size, 1)).T])

    def _check_target(self) -> None:
        if isinstance(self.target, Subspace) and len(self.target.basis) != self.rows.sum():
            raise InputError(
                f"toward has {len(self.target.basis)} rows, but the table has {self.rows.sum()}"
            )

    def _chosen(self, rows: Estimates) -> tuple[slice | Bools, Groups]:
        inside = self.within_limit(rows)
        return (slice(None), rows.groups) if inside.all() else (inside, rows.groups.take(inside))

    def _median_se(self, table: Chunks[Estimates]) -> Floats:
        def values(rows: Estimates) -> tuple[Groups, Floats]:
            chosen, groups = self._chosen(rows)
            return groups, rows.se[chosen]

        return np.where(self.count > 0, medians(table.map(values), self.count), 1.0)

    def _sums(self, rows: Estimates) -> tuple[Floats, Floats, Floats]:
        chosen, groups = self._chosen(rows)
        scale, se = groups.broadcast(self.scale), rows.se[chosen]
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            noise, ratio = (se / scale) ** 2, 1 + (rows.se_next[chosen] / se) ** 2
            offset, columns = self._centre(rows, chosen, noise)
            x = (rows.estimate[chosen] - offset) / scale
            least = [1 / groups.min(values) for values in (noise, ratio)]
            most = [groups.max(values) for values in (noise / ratio, noise, ratio, x, -x)]
        extremes = np.array([most[0], least[0], most[1], least[1], *most[2:]])
        if not (extremes[:5].max() <= WIDEST_RATIO**2 and extremes[5:].max() <= WIDEST_RATIO):
            raise _out_of_range()
        gram = groups.gram(np.concatenate([columns, x[None]]), 1 / (1 + noise))
        return gram, groups.sum(np.log(ratio)), extremes


def _check_range(rows: Estimates, scale: Floats) -> None:
    """The limit that `_sums` applies to the rows in the fit. Blanks pass."""
    sizes = np.array([rows.se, rows.se_next, np.abs(rows.estimate)])
    if (sizes / WIDEST_RATIO > scale).any() or (sizes[:2] < scale / WIDEST_RATIO).any():
        raise _out_of_range()


def _out_of_range() -> InputError:
    return InputError(
        f"an estimate or standard error differs from the median standard error by a "
        f"factor of over {WIDEST_RATIO:.0e}; look for a coded blank or a wrong column"
    )


def _count(rows: Estimates) -> tuple[Ints, Ints, int]:
    return rows.groups.sizes, rows.groups.take(rows.measured).sizes, len(rows.covariates)


def _of_rows(columns: Floats, chosen: slice | Bools) -> Floats:
    # Indexing the last axis with a mask is several times slower, and transposes the layout.
    return columns if isinstance(chosen, slice) else columns.compress(chosen, axis=1)
