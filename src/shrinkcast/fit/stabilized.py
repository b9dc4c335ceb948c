"""Counts as normal estimates, on a scale where their variance does not depend on the rate."""

from dataclasses import dataclass

import numpy as np

from shrinkcast.distributions.base import Distribution
from shrinkcast.distributions.counts.mapped import Mapped, MappedCounts, Scale
from shrinkcast.errors import counted
from shrinkcast.fit.default_prior import prior_or_default
from shrinkcast.fit.size_trend import learn_with_size_trend
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.priors.base import Claim, Estimates, Prior
from shrinkcast.priors.counts.model import RateModel
from shrinkcast.priors.counts.rows import Counts, median_sizes

STABILIZED = Claim(
    "approximate",
    "The prior is minimax on the variance-stabilised scale, where counts are only nearly normal.",
)
SMALL_COUNT = 3


@dataclass(frozen=True, eq=False)
class Stabilizer:
    """Rows of counts → normal estimates with se = 1/(2√size) (Brown, 2008)."""

    typical_size: Floats

    def __call__(self, rows: Counts) -> Estimates:
        return rows.once(self, lambda: self._estimates(rows))

    def _estimates(self, rows: Counts) -> Estimates:
        size = np.where(rows.measured, rows.size, np.nan)
        size_next = rows.next_size(self.typical_size)
        size_next = np.where(size_next > 0, size_next, rows.groups.broadcast(self.typical_size))
        estimate = Scale.of_counts(rows.family.top, size).forward(rows.count)
        errors = 0.5 / np.sqrt(size), 0.5 / np.sqrt(size_next)
        return Estimates(rows.groups, rows.covariates, rows.first_row, estimate, *errors)


class StabilizedModel(RateModel):
    """A prior for normal estimates, with its results mapped back to rates and counts."""

    def __init__(self, table: Chunks[Counts], size_trend: bool, prior: Prior | None) -> None:
        prior, self.typical_size = prior_or_default(prior), median_sizes(table)
        self.stabilized = Stabilizer(self.typical_size)
        estimates = table.map(self.stabilized)
        self.normal = (
            learn_with_size_trend(prior, estimates) if size_trend else prior.learn(estimates)
        )
        self.name, self.notes = f"stabilised {self.normal.name}", list(self.normal.notes)
        self.claim = self.normal.claim if self.normal.claim.status == "none" else STABILIZED
        if small := table.reduce(_small_counts):
            self.notes.append(
                f"{counted(small, 'row')} had a count under {SMALL_COUNT}, where the stabilised "
                "scale is biased. The exact model, without stabilize=True, is right for those."
            )

    def posterior(self, rows: Counts, new: bool) -> Mapped:
        truth = self.normal.posterior(self.stabilized(rows), new)
        return Mapped(truth, Scale.of_rates(rows.family.top, rows.size.size))

    def predictive(self, rows: Counts, posterior: Distribution) -> MappedCounts:
        assert isinstance(posterior, Mapped)
        forecast = self.normal.predictive(self.stabilized(rows), posterior.base)
        size = rows.next_size(self.typical_size)
        return MappedCounts(forecast, Scale.of_counts(rows.family.top, size))

    def covers(self, rows: Counts) -> Bools:
        return self.normal.covers(self.stabilized(rows))


def _small_counts(rows: Counts) -> int:
    fewer = np.minimum(rows.count, rows.family.most(rows.size) - rows.count)
    return int(np.sum(rows.measured & (fewer < SMALL_COUNT)))
