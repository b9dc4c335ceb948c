"""The regressors of the mean and the spread, in units that give their priors a meaning."""

import numpy as np

from shrinkcast.distributions.counts.families import Family
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chunks import Chunks, fieldwise
from shrinkcast.numerics.median import SD_PER_MAD, Values, medians
from shrinkcast.priors.counts.rows import Counts, median_sizes
from shrinkcast.priors.stretch import Stretch
from shrinkcast.priors.whitening import apply_by_group

BULK_SDS = 1.5
FEWEST_FOR_TREND = 8


class Layout:
    """For each group: 1, the covariates' independent combinations, and standardised log size."""

    def __init__(self, table: Chunks[Counts], size_trend: bool) -> None:
        sums, covariates = table.reduce(
            lambda rows: (totals(rows), len(rows.covariates)), fieldwise(np.add, max)
        )
        self.measured, self.events, self.exposure = sums
        self.stretch = Stretch.of(table, lambda rows: rows.measured) if covariates else Stretch()
        self.typical_size = median_sizes(table)
        self.middle = np.log(self.typical_size)
        self.size_sd = np.full(self.middle.size, np.inf)
        if size_trend:
            sd = SD_PER_MAD * medians(table.map(self._deviations), self.measured.astype(np.intp))
            usable = (self.measured >= FEWEST_FOR_TREND) & (sd > 0)
            self.size_sd = np.where(usable, sd, np.inf)
        gram, low, high = table.reduce(self._survey, fieldwise(np.add, np.minimum, np.maximum))
        count = np.maximum(self.measured, 1)[:, None]
        self.centre = gram[:, 0, 1:] / count
        covariance = (
            gram[:, 1:, 1:] / count[:, None] - self.centre[:, None] * self.centre[..., None]
        )
        self.reach = np.nan_to_num(np.array([low[:, -1], high[:, -1]]), posinf=0, neginf=0)
        self.rotation = _rotation(covariance[:, :-1, :-1], (high - low)[:, :-1])
        self.trended = bool(np.isfinite(self.size_sd).any())

    @property
    def width(self) -> int:
        return 1 + self.rotation.shape[1] + self.trended

    def pooled_centre(self, family: Family) -> Floats:
        """The logit or log of each group's overall rate, which half a count keeps finite."""
        rest = self.exposure - (self.events - 0.5) / family.top
        return np.log((self.events + 0.5) / np.where(rest > 0, rest, 1))

    def _log_size(self, rows: Counts) -> Floats:
        """Relative to the group's median, where unseen units are put."""
        typical = rows.groups.broadcast(self.typical_size)
        return np.log(np.where(rows.measured, rows.size / typical, 1))

    def _deviations(self, rows: Counts) -> Values:
        return rows.groups.take(rows.measured), np.abs(self._log_size(rows)[rows.measured])

    def _standard_size(self, rows: Counts) -> Floats:
        sd = rows.groups.broadcast(self.size_sd)
        return np.clip(self._log_size(rows) / sd, -BULK_SDS, BULK_SDS)

    def _survey(self, rows: Counts) -> tuple[Floats, Floats, Floats]:
        columns = np.vstack(
            [np.ones(rows.size.size), self.stretch(rows), self._standard_size(rows)]
        )
        groups, seen = rows.groups.take(rows.measured), columns[1:, rows.measured]
        low, high = (np.array([end(c) for c in seen]).T for end in (groups.min, groups.max))
        return rows.groups.gram(columns, rows.measured.astype(float)), low, high

    def __call__(self, rows: Counts) -> Floats:
        """(width, rows)."""
        return rows.once(self, lambda: self._regressors(rows))

    def _regressors(self, rows: Counts) -> Floats:
        groups, rank = rows.groups, self.rotation.shape[1]
        regressors = np.ones((self.width, rows.size.size))
        if rank:
            centred = self.stretch(rows) - groups.broadcast(self.centre[:, :-1]).T
            regressors[1 : 1 + rank] = apply_by_group(self.rotation, groups, centred)
        if self.trended:
            size = np.clip(self._standard_size(rows), *map(groups.broadcast, self.reach))
            regressors[-1] = size - groups.broadcast(self.centre[:, -1])
            # Slopes are per sd of log size, or per unit of it where sizes differ less than that.
            regressors[-1] *= groups.broadcast(np.minimum(self.size_sd, 1))
        return regressors


def totals(rows: Counts) -> Floats:
    """Each group's measured units, and the sums of their counts and of their sizes."""
    return np.array(
        [rows.groups.sum(x) for x in (rows.measured.astype(float), rows.count, rows.size)]
    )


def _rotation(covariance: Floats, extent: Floats) -> Floats:
    """(groups, rank, covariates): independent combinations of covariates scaled to their ranges.

    Covariates that repeat each other share one covariate's worth of prior variance, so that a
    copy changes nothing. Combinations that do not vary are dropped.
    """

    def axes(scale: Floats) -> Floats:
        variances, vectors = np.linalg.eigh(covariance * scale[:, None] * scale[:, :, None])
        return (vectors * (variances > 1e-11)[:, None]).mT[:, ::-1]

    scale = 1 / np.where(extent > 1e-6, extent, np.inf)
    scale = scale * np.sqrt((axes(scale) ** 2).sum(axis=1))
    rotation = axes(scale)
    rotation *= np.where(rotation @ 0.7 ** np.arange(scale.shape[1]) < 0, -1, 1)[:, :, None]
    return rotation[:, rotation.any(axis=(0, 2))] * scale[:, None]
