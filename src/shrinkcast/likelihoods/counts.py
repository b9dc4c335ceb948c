"""Binomial and Poisson counts, with their exact likelihoods."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkcast.distributions.counts.censored import (
    CHANCE,
    ENDLESS,
    MOMENTS,
    SLOPES,
    Observed,
    Updating,
    above_floor,
    stand_in,
)
from shrinkcast.distributions.counts.families import LINK_RANGE, Family
from shrinkcast.distributions.counts.marginals import RateMixture, possible_counts
from shrinkcast.distributions.independent import Independent
from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.marginals import NormalMixture, Pair
from shrinkcast.likelihoods.count_notes import notes_on_counts
from shrinkcast.likelihoods.count_rows import Counts
from shrinkcast.model.claims import Claim
from shrinkcast.model.components import centres_and_variances
from shrinkcast.model.design import Design
from shrinkcast.model.likelihood import Likelihood, Pooled, PriorFacts, Scores
from shrinkcast.model.nodes import Hyperparameters
from shrinkcast.model.rows import Estimates, Rows
from shrinkcast.model.standardised import RowBlock, StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.hashing import hash_pairs

MODERATE_LOG, EXACT_COUNT = 20.0, 2.0**24
"""The most that single precision allows of the log of a rate or of a size, and of a count."""
UNRESOLVED = 0.03
"""About the variance of x within a cell, as a share of that of the true values."""


@dataclass(frozen=True, eq=False)
class CountLikelihood(Likelihood):
    """Counts from one `Family`. The conjugate pair is the shapes of a beta or a gamma.

    The prior's centre and variance are on the link scale: the logit or the log of the rate.
    """

    family: Family
    censored: bool = False
    """Whether the fitted table has censored counts, so that all its chunks need room for ranges."""

    signed = False
    stratum_width = 0.6
    """A beta's or a gamma's skewness changes with its variance, so fewer of them can be merged."""
    level_width = 2.0
    """One gamma for rates that are several times apart would have too long a lower tail."""

    def rounding(self, rows: StandardisedRows) -> Floats:
        """It is about the count. Near a rate of 1 it is far more, since the few failures that
        hold the information are then a difference of two large numbers."""
        information, size = 1 / (rows.noise * rows.scale**2), rows.counts[1]
        logs = np.maximum(np.abs(rows.location), np.abs(np.log(size + rows.blank)))
        error = np.maximum(information, rows.counts[0] ** 2 / (1 + information))
        return np.where((logs < MODERATE_LOG) & (error < EXACT_COUNT), 1 + error, np.inf)

    def as_estimates(self, rows: Counts) -> Estimates:
        return rows.once(self, lambda: self._on_link_scale(rows))

    def _on_link_scale(self, rows: Counts) -> Estimates:
        size = np.where(rows.measured, rows.size, np.nan)
        link, variance = self.family.link_estimate(rows.count, size)
        se = np.sqrt(variance)
        return Estimates(rows.groups, rows.covariates, rows.first_row, link, se, se, rows.size)

    def standardise(self, design: Design, rows: Counts, fitted: Bools) -> StandardisedRows:
        own = rows.observed
        ranges = own.ranges or ([np.zeros(own.size.size)] * 3 if self.censored else [])
        counts = np.array([own.count, own.size, *ranges])
        return replace(super().standardise(design, rows, fitted), counts=counts)

    def _updating(self, rows: RowBlock, prior: Pair, wanted: int) -> Updating:
        count, size, *ranges = rows.counts[:, :, None].swapaxes(0, 1)
        return Updating(Observed(self.family, count, size, ranges), *prior, wanted)

    def terms(
        self, values: Hyperparameters, rows: RowBlock, scored: bool = False
    ) -> tuple[Floats, Scores | None]:
        centre, variance = centres_and_variances(values, rows := _narrowed(rows))
        prior = self.conjugate(rows, centre, variance)
        updating = self._updating(rows, prior, SLOPES if scored else CHANCE)
        if not scored:
            return updating.log_kernel(), None
        information = self.family.information(*prior, updating.equivalent()[1])
        scores = Scores(*updating.scores(), information)
        for each, factor in zip(scores, (rows.scale, 1 / variance, rows.scale**2), strict=True):
            each *= factor
        return updating.log_kernel(), scores

    def given(
        self, values: Hyperparameters, rows: RowBlock, weighed: bool
    ) -> tuple[Floats | None, Pair, Floats | None]:
        prior = self.conjugate(rows := _narrowed(rows), *centres_and_variances(values, rows))
        updating = self._updating(rows, prior, MOMENTS)
        return updating.log_kernel() if weighed else None, updating.updated(), None

    def conjugate(self, rows: RowBlock, centre: Floats, variance: Floats) -> Pair:
        scale = rows.scale[..., :1]
        link = rows.location + scale * centre
        if rows.location_variance.size:
            doubt, reach = scale**2 * rows.location_variance, LINK_RANGE[link.dtype]
            link = link.clip(-reach, reach)
            link = link + self._rise_of_mean(self.family.rate(link), doubt)
        return self.family.bounded_shapes(link, scale**2 * variance)

    def _rise_of_mean(self, rate: Floats, variance: Floats) -> Floats:
        """How far the link of a rate's mean is above the mean of its link, which has this variance.

        The leading term is held back for a large variance, where it no longer applies.
        """
        return (0.5 - rate / self.family.top) * variance / (1 + variance / 4)

    def working_estimate(self, rows: RowBlock, prior: Pair, variance: Floats) -> Pair:
        """The working response of a generalised linear model, at the posterior mean of the rate."""
        count, size = self._updating(rows, prior, MOMENTS).equivalent()
        rate = np.maximum(self.family.moments(*self.family.updated(*prior, count, size))[0], 1e-300)
        rest = np.maximum(1 - rate / self.family.top, 1e-16)
        information, variance = size * rate * rest + 1e-100, rows.scale**2 * variance
        link = np.log(rate / rest) + (count - size * rate) / information
        own = variance - rows.scale**2 * rows.location_variance
        link += self._rise_of_mean(rate, own) - self._rise_of_mean(
            rate, 1 / (1 / variance + information)
        )
        return (link - rows.location) / rows.scale, 1 / (information * rows.scale**2)

    def log_marginal(self, rows: RowBlock, prior: Pair) -> Floats:
        return self._updating(rows, prior, CHANCE).log_kernel()

    def updated(self, rows: RowBlock, prior: Pair) -> Pair:
        return self._updating(rows, prior, MOMENTS).updated()

    def moments(self, pair: Pair) -> Pair:
        """They are in double precision, since a rate may be very near 1."""
        return self.family.moments(*(each.astype(float, copy=False) for each in pair))

    def matching(self, mean: Floats, variance: Floats) -> Pair:
        return self.family.matching(mean, variance)

    def marginals(self, weight: Floats, pair: Pair, location: Floats, scale: Floats) -> RateMixture:
        return RateMixture(self.family, np.broadcast_to(weight, pair[0].shape), *pair)

    def refined(self, weight: Floats, pair: Pair, counts: Floats) -> tuple[Floats, Pair]:
        if len(counts) == 2 or not (endless := counts[3] >= ENDLESS).any():
            return weight, pair
        moments = self.moments((pair[0][:, endless], pair[1][:, endless]))
        low, size = counts[2, endless], counts[4, endless]
        share, mean, variance = above_floor(self.family, (weight[:, endless], *moments), low, size)
        copies = len(share) // len(weight)
        parts = np.tile([weight / copies, *pair], (1, copies, 1))
        parts[:, :, endless] = share, *self.matching(mean, variance)
        return parts[0], (parts[1], parts[2])

    def evidence(self, rows: RowBlock) -> Floats:
        """A long table of rare events knows no more than its few events tell it."""
        count, size = rows.counts[:, :1], rows.counts[:, 1:2]
        return np.minimum(count, self.family.most(size) - count)

    def cell_coordinates(self, rows: StandardisedRows, variance: Floats) -> Pair:
        """The noise, and the 1 − 2p that sets a count's skewness. Given those, the size and the
        rate matter only through x."""
        skew = 1 - 2 * self.family.rate(rows.location * (self.family.top == 1)) / self.family.top
        noise = rows.noise * rows.scale**2
        # Noise that is finer than a cell's width in x needs only a quarter of the resolution.
        return np.log(noise) + 0.75 * np.log1p(UNRESOLVED * variance / rows.noise), skew

    def cell_class(self, rows: StandardisedRows) -> Floats | float:
        """Each range of counts is a class of its own."""
        return hash_pairs(*rows.counts[2:4]) if len(rows.counts) > 2 else 0.0

    def cell_rows(self, averaged: StandardisedRows) -> StandardisedRows:
        """If the rows of a cell have different centres, their sizes can be far apart. The scarcer
        outcome then keeps its average, and the size is the one that reproduces x."""
        (count, size, *ranges), top = averaged.counts, self.family.top
        low, high, hidden = ranges or np.zeros((3, 1))
        low, high = np.rint(low), np.where(high > ENDLESS / 2, ENDLESS, np.rint(high))
        # A censored row may also hold an exact count, such as its next one.
        shown, share = stand_in(low, high), (hidden / size).clip(0, 1)
        count = np.maximum(count, shown)
        if top > 1 or len(averaged.design) > 1 or averaged.location_variance.size:
            odds = np.exp(averaged.location + averaged.scale * averaged.x)
            from_failures = (((size - count).clip(0) + 0.5) * odds - 0.5).clip(0)
            count = np.where((odds > top) & (high == 0), from_failures, count)
            size = ((count + 0.5) / odds - 0.5 / top).clip(0) + count / top
        hidden, rest = share * size, (1 - share) * size
        if top == 1:
            # The trials must allow every count of the range, and be whole if they end it.
            hidden = np.where(high < ENDLESS, hidden.clip(high), np.rint(hidden).clip(low))
            count = np.minimum(count, shown + rest)
        counts = np.array([count, hidden + rest, *([low, high, hidden] if ranges else [])])
        return replace(averaged, counts=counts)

    def next_size(self, design: Design, rows: Counts) -> Floats:
        return rows.next_size(design)

    def next_unit(self, design: Design, rows: Counts) -> Floats:
        return rows.next_unit(design)

    def greatest(self, size: Floats | None) -> Floats | float:
        return self.family.top if size is None else self.family.most(size)

    def pooled(self, rows: StandardisedRows, y: Floats, size: Floats) -> Pooled:
        possible = possible_counts(self.family, y, size) | np.isnan(y)
        return self._added(rows, y, size) if possible.all() else Pooled(self, rows, -np.inf)

    def nearly_exact(self, rows: StandardisedRows, value: Floats, precision: float) -> Pooled:
        if ((value <= 0) | (value >= self.family.top)).any():
            return Pooled(self, rows, -np.inf)
        scarcer = np.minimum(value, self.family.top - value)
        size = precision * np.maximum(rows.counts[1], 1 / scarcer)
        pooled = self._added(rows, value * size, size)
        return pooled._replace(log_constant=pooled.log_constant + np.nansum(np.log(size)))

    def _added(self, rows: StandardisedRows, y: Floats, size: Floats) -> Pooled:
        """Two counts from one rate have the likelihood of their sum."""
        later = np.where(np.isnan(y), 0, [y, size])
        counts = np.vstack([rows.counts[:2] + later, rows.counts[2:]])
        link, variance = self.family.link_estimate(*counts[:2])
        x, noise = (link - rows.location) / rows.scale, variance / rows.scale**2
        earlier = Observed(self.family, rows.counts[0], rows.counts[1], list(rows.counts[2:]))
        constants = self.family.log_split((earlier.least, earlier.size), later)
        return Pooled(self, replace(rows, x=x, noise=noise, counts=counts), float(constants.sum()))

    def unshrunk(self, rows: Rows, earlier: Rows | None, chosen: Bools) -> Joint:
        """Only a group with no counts at all is not fitted, and it has no results."""
        blank = np.full(chosen.sum(), np.nan)
        return Independent(rows.groups.take(chosen), NormalMixture.single(blank, blank), blank)

    def claim(self, prior: PriorFacts) -> Claim:
        return prior.claim

    def name(self, prior_name: str) -> str:
        return self.family.name

    def notes(self, table: Chunks[Counts], design: Design) -> list[str]:
        return notes_on_counts(table, design, self.censored)


def _narrowed(rows: RowBlock) -> RowBlock:
    """With one column for the prior's centre, and for its variance, if all the rows share them.

    The prior's gamma functions, which are half the work, are then evaluated once a node.
    """
    rows = rows._replace(scale=rows.scale[..., :1])
    for names in [("shape",), ("design", "location")] * (not rows.location_variance.size):
        arrays = {name: getattr(rows, name) for name in names}
        if all(np.abs(each - each[..., :1]).max() < 1e-9 for each in arrays.values()):
            rows = rows._replace(**{name: each[..., :1] for name, each in arrays.items()})
    return rows
