"""Counts as normal estimates, on a scale where their variance does not depend on the rate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkcast.distributions.counts.transformed import Transform, Transformed
from shrinkcast.distributions.joint import Joint
from shrinkcast.errors import counted
from shrinkcast.likelihoods.count_rows import Counts
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.claims import Claim, approximate
from shrinkcast.model.design import Design
from shrinkcast.model.likelihood import PriorFacts
from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chunks import Chunks

NEARLY_NORMAL = (
    "The prior is minimax on the variance-stabilised scale, where counts are only nearly normal."
)
SMALL_COUNT = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class StabilisedLikelihood(NormalLikelihood):
    """The arcsine or the square root of each rate, with se = 1/(2√size) (Brown, 2008)."""

    top: float
    """The greatest possible rate."""

    signed = False

    def as_estimates(self, rows: Counts) -> Estimates:  # type: ignore[override]
        return rows.once(self, lambda: self._stabilised(rows))

    def _stabilised(self, rows: Counts) -> Estimates:
        size = np.where(rows.size > 0, rows.size, np.nan)
        estimate = Transform.of_counts(self.top, np.where(rows.measured, size, np.nan)).forward(
            rows.count
        )
        se, se_next = 0.5 / np.sqrt([size, np.where(rows.size_next > 0, rows.size_next, size)])
        return Estimates(
            rows.groups, rows.covariates, rows.first_row, estimate, se, se_next, rows.size
        )

    def restored(
        self, posterior: Joint, rows: Any, earlier: Any = None, new: bool = False
    ) -> Transformed:
        return Transformed(posterior, Transform.of_rates(self.top, len(posterior)))

    def next_size(self, design: Design, rows: Counts) -> Floats:  # type: ignore[override]
        return rows.next_size(design)

    def next_unit(self, design: Design, rows: Counts) -> Floats:
        return rows.next_unit(design)

    def claim(self, prior: PriorFacts) -> Claim:
        return approximate(NEARLY_NORMAL, prior.claim)

    def name(self, prior_name: str) -> str:
        return f"stabilised {prior_name}"

    def notes(self, table: Chunks[Counts], design: Design) -> list[str]:
        small = table.reduce(_small_counts)
        return [
            f"{counted(small, 'row')} had a count under {SMALL_COUNT}, where the stabilised "
            "scale is biased. The exact model, without stabilize=True, is right for those."
        ] * (small > 0)

    def error_saved(self, rows: Estimates, posterior: Joint) -> Floats:
        return np.zeros(2)


def _small_counts(rows: Counts) -> int:
    fewer = np.minimum(rows.count, rows.family.most(rows.size) - rows.count)
    return int(np.sum(rows.measured & (fewer < SMALL_COUNT)))
