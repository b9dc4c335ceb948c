"""Adjust observations for covariates that vary within their units.

The slopes b come from the regression with a fixed effect for each unit, so a case mix that is
related to the units' true values does not bias them. A value y with the covariates z becomes
y − b′(z − z̄), where z̄ is the mean over the observations of its group.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shrinkcast.errors import InputError, counted
from shrinkcast.fit.coding import Coding
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups

LEAST_WITHIN = 1e-10
"""A combination of covariates with a smaller share of its variance within units gets no slope."""
ROUNDING = 1e-14
"""A variance under this share of the squared mean may be only rounding."""
MOST_ADDED = 0.25
"""A note says when the slopes add more than this share to the variance of the average mean."""


class CrossProducts(NamedTuple):
    """Of the coded covariates and then the raw value, in a form that merges across chunks."""

    count: Floats  # type: ignore[assignment]
    means: Floats
    """(k + 1, samples)."""
    group: Ints
    within: Floats
    """(groups, k + 1, k + 1): the sums of products of deviations from the samples' means."""

    @property
    def groups(self) -> Groups:
        return Groups(self.group, len(self.within))

    def joined(self, other: CrossProducts) -> CrossProducts:
        count, group = np.append(self.count, other.count), np.append(self.group, other.group)
        means = np.hstack([self.means, other.means])
        return CrossProducts(count, means, group, self.within + other.within)

    def merged(self, units: Groups) -> CrossProducts:
        """With all the samples of each unit as one."""
        count, group = units.sum(self.count), np.zeros(units.count, dtype=np.intp)
        group[units.code] = self.group
        means = np.array([units.sum(self.count * row) for row in self.means]) / count.clip(1)
        between = self.groups.gram(self.means - means[:, units.code], self.count)
        return CrossProducts(count, means, group, self.within + between)


@dataclass(frozen=True, eq=False)
class CaseMix:
    """The regression in each group. It leaves the values as they are until it is `fitted`."""

    columns: list[Column]
    coding: Coding
    slopes: Floats
    """(groups, k), as is the centre z̄."""
    centre: Floats
    root: Floats
    """(groups, k, k): R, where the slopes have the covariance RR′."""
    inflation: Floats
    """The factor on the residual squares that makes up for the fitting of the slopes."""
    confounded: int = 0
    """How many units differ from their group in a way that has no slope."""

    @classmethod
    def unfitted(cls, columns: list[Column], coding: Coding, groups: int) -> CaseMix:
        zeros = np.zeros((groups, coding.width))
        return cls(columns, coding, zeros, zeros, zeros[..., None], np.ones(groups))

    def fitted(self, units: CrossProducts) -> CaseMix:
        """Least squares by the pseudo-inverse, so that collinear columns do no harm."""
        groups = units.groups
        overall = units.merged(groups)
        centre, total = overall.means[:-1].T, overall.within.diagonal(0, 1, 2)[:, :-1]
        scale = np.sqrt(total + ROUNDING * overall.count[:, None] * centre**2)[..., None]
        scale[scale == 0] = 1
        shares, axes = np.linalg.eigh(units.within[:, :-1, :-1] / scale / scale.swapaxes(1, 2))
        kept, axes = shares > LEAST_WITHIN, axes / scale
        root = axes / np.sqrt(np.where(kept, shares, np.inf))[:, None]
        explained = np.einsum("gij,gi->gj", root, units.within[:, :-1, -1])
        df = groups.sum((units.count - 1).clip(0))
        residual_df = np.where(df > kept.sum(axis=1), df - kept.sum(axis=1), np.inf)
        variance = (units.within[:, -1, -1] - np.sum(explained**2, axis=1)).clip(0) / residual_df
        model = replace(self, centre=centre, slopes=np.einsum("gij,gj->gi", root, explained))
        left = replace(model, root=axes * ~kept[:, None]).slope_se(units) ** 2 * units.count
        return replace(
            model,
            root=root * np.sqrt(variance)[:, None, None],
            inflation=df / residual_df,
            confounded=int(np.sum(left > 100 * LEAST_WITHIN)),
        )

    def adjusted(
        self, columns: list[Column], group_of: Callable[[Chunk], Groups], chunk: Chunk, y: Floats
    ) -> tuple[Floats, CrossProducts]:
        """The values `y` of a chunk whose covariates are in `columns`. A blank needs none."""
        seen, code = ~np.isnan(y), group_of(chunk).code
        z = np.zeros((self.coding.width, chunk.size))
        if seen.any():
            if len(columns) != len(self.columns):
                raise InputError(f"the fit adjusts each value for {self.names}, so give those too")
            z = self.coding(chunk, columns, needed=seen)
        k = len(z) + 1
        both, within = np.where(seen, np.vstack([z, y]), 0), np.zeros((len(self.slopes), k, k))
        shift = np.einsum("ik,ik->i", z.T - self.centre[code], self.slopes[code])
        return y - shift, CrossProducts(seen.astype(float), both, code, within)

    def slope_se(self, units: CrossProducts) -> Floats:
        """The standard error that the slopes give to each unit's adjusted mean."""
        gap = units.means[:-1].T - self.centre[units.group]
        parts = (np.sum(gap * axis[units.group], axis=1) for axis in np.moveaxis(self.root, 2, 0))
        return np.sqrt(sum(part**2 for part in parts))

    def terms(self, group: int) -> dict[str, tuple[float, float]]:
        """Each slope's estimate and standard error, by name. One that was not learned is NaN."""
        changes = self.coding.contrasts(self.columns)[1]
        errors = {term: np.hypot.reduce(z @ self.root[group]) for term, z in changes.items()}
        return {
            term: (changes[term] @ self.slopes[group], se or np.nan) for term, se in errors.items()
        }

    @property
    def names(self) -> str:
        return ", ".join(repr(column.name) for column in self.columns)

    def notes(self, units: CrossProducts, sd: Floats) -> list[str]:
        """For the fitted units, with this `sd` of one value."""
        seen = (units.count > 0) & (sd > 0)
        added = np.mean((self.slope_se(units)[seen] / sd[seen]) ** 2 * units.count[seen])
        notes = {
            f"The values were adjusted for {self.names}, with slopes learned within the units. "
            "The adjusted mean and the results are for a unit with the average case mix.": True,
            f"Part of the case mix of {counted(self.confounded, 'unit')} could not be adjusted "
            "for, since it never varies within a unit, as when a category is one unit's "
            "own.": self.confounded,
            f"The slopes are poorly known, and add {added:.0%} to the variance of a mean. The "
            "units share that error, so intervals may be too short. If a covariate hardly varies "
            "within units, give each unit its mean of it instead.": added > MOST_ADDED,
        }
        return [note for note, applies in notes.items() if applies]
