"""Estimates that were reported only if they lay far enough from zero.

If a row is reported when |x| > t · se, its density given the hyperparameters is its usual marginal
divided by its chance of being reported. Given the hyperparameters, the selection says nothing more
about the row's true value, so the row's own update is as usual.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.marginals import ROOT_TWO_PI, Pair
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.claims import Claim, unproved
from shrinkcast.model.components import centres_and_variances
from shrinkcast.model.design import Design
from shrinkcast.model.likelihood import Likelihood, PriorFacts, Scores
from shrinkcast.model.nodes import Hyperparameters
from shrinkcast.model.rows import Estimates
from shrinkcast.model.standardised import RowBlock, StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.hashing import hash_pairs
from shrinkcast.numerics.normal import log_cdf

ROUNDING = 0.1
"""The share of the threshold by which a row may fall short of it, as published figures do."""
CELL_WIDTH = 0.5
NOT_COVERED = unproved(
    "These are Bayes estimates that allow for selection, and the minimax theorem is about "
    "estimates that were not selected."
)
ALLOWED_FOR = (
    "The fit allows for rows having been reported only if they lay over {threshold:g} standard "
    "errors from no effect (two-sided p < {p:.2g}). What it says of the whole population, or of an "
    "unseen unit, includes the unreported rows, and rests largely on the prior's shape."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class SelectedLikelihood(NormalLikelihood):
    """The rows of the fit have |x| > `threshold` · se. New rows and next measurements need not."""

    threshold: float

    stratum_width = 0.6
    """A selected row is far out, so its mean moves a long way with the prior's variance."""

    @property
    def reporting(self) -> Likelihood:
        return _Reporting()

    def standardise(self, design: Design, rows: Estimates, fitted: Bools) -> StandardisedRows:
        """Selection stays with the first measurement when a row is pooled with its next, so the
        noise of that measurement and its threshold are kept apart."""
        own = super().standardise(design, rows, fitted)
        noise = np.where(own.blank, 0, own.noise)
        return replace(own, counts=np.array([noise, np.full(noise.size, self.threshold)]))

    def cell_class(self, rows: StandardisedRows) -> Floats:
        """Finer cells. What a row says lies in its excess over the threshold t, which can be as
        small as 1/t, and its chance of being reported changes t² times as fast with log v."""
        z = np.abs(rows.x + rows.location / rows.scale) / np.sqrt(rows.noise)
        excess = np.arcsinh((z - self.threshold) * self.threshold)
        steps = np.array([excess, np.log(rows.noise) * self.threshold]) / CELL_WIDTH
        return hash_pairs(*np.ceil(steps - 1e-6))

    def claim(self, prior: PriorFacts) -> Claim:
        return NOT_COVERED

    def notes(self, table: Chunks[Estimates], design: Design) -> list[str]:
        return [ALLOWED_FOR.format(threshold=self.threshold, p=2 * ndtr(-self.threshold))]

    def error_saved(self, rows: Estimates, posterior: Joint) -> Floats:
        """Stein's estimate is biased by selection."""
        return np.zeros(2)


class _Reporting(NormalLikelihood):
    """A row's data are only that it was reported. That chance is kept in logs, since at a
    genome-wide threshold it can underflow."""

    def log_marginal(self, rows: RowBlock, prior: Pair) -> Floats:
        return _log_chance(_sides(rows, prior)[0])

    def terms(
        self, values: Hyperparameters, rows: RowBlock, scored: bool = False
    ) -> tuple[Floats, Scores | None]:
        """No prior for selected rows has a centre to fit, so only the variance has a score."""
        sides, total = _sides(rows, centres_and_variances(values, rows))
        logs = _log_chance(sides)
        if not scored:
            return logs, None
        density = np.exp(-(sides**2) / 2 - logs) / ROOT_TWO_PI
        by_variance = -(density * sides).sum(axis=0) / (2 * total)
        return logs, Scores(0 * by_variance, by_variance, 0 * by_variance)


def _log_chance(sides: Floats) -> Floats:
    return np.logaddexp(*log_cdf(sides)) if len(sides) > 1 else log_cdf(sides[0])


def _sides(rows: RowBlock, prior: Pair) -> Pair:
    """How many sds the prior's centre is beyond each threshold, and the variance of x.

    About a centre of zero the two sides are alike, and one serves for both.
    """
    noise, threshold = rows.counts[:, :1], rows.counts[:, 1:]
    total, centre = prior[1] + noise, rows.location / rows.scale
    offsets = np.array([centre, -centre] if centre.any() else [centre])[:, None]
    return (offsets - threshold * np.sqrt(noise)) / np.sqrt(total), total
