"""Binomial and Poisson counts, with their exact likelihoods."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkcast.distributions.base import tails
from shrinkcast.distributions.counts.families import Family
from shrinkcast.distributions.counts.marginals import RateMixture, possible_counts
from shrinkcast.distributions.independent import Independent
from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.marginals import NormalMixture, Pair
from shrinkcast.errors import counted
from shrinkcast.model.claims import Claim
from shrinkcast.model.design import Design
from shrinkcast.model.likelihood import Likelihood, Pooled, PriorFacts, Scores
from shrinkcast.model.rows import Estimates, Rows
from shrinkcast.model.standardised import RowBlock, StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks

FEWEST_TO_LEARN = 4
LINK_RANGE, VARIANCE_RANGE = 130.0, (1e-16, 1e12)
"""Beyond these on the link scale, a beta's or a gamma's shapes could overflow."""


@dataclass(frozen=True)
class Counts(Rows):
    """`count` successes or events in `size` trials or exposure."""

    family: Family
    count: Floats
    """0 for a blank row."""
    size: Floats
    """0 if it is not known. A blank row may have one, which a trend with size then uses."""
    size_next: Floats
    """NaN only for a blank row, which then takes its group's median size."""

    @property
    def data(self) -> Floats:
        """(2, rows): the counts, and the sizes that they were counted in."""
        return np.array([self.count, self.size * self.measured])

    def raw_interval(self, level: float) -> Floats:
        """(2, rows): Clopper and Pearson's exact interval, or Garwood's for Poisson counts."""
        family, (low, high) = self.family, tails(level)
        count, size = self.count, np.where(self.measured, self.size, 1)
        rest = size - count if family.top == 1 else size
        extra = float(family.top == 1)
        lower = family.quantile(np.maximum(count, 1), rest + extra, low)
        upper = family.quantile(count + 1, np.where(rest > 0, rest, 1), high)
        ends = np.array([np.where(count > 0, lower, 0), np.where(rest > 0, upper, 1)])
        return np.where(self.measured, ends, np.nan)

    def rates(self, prior: Pair | None = None) -> RateMixture:
        """Each rate's posterior under a fixed prior.

        The default is Jeffreys's, which is flat on the scale where a count's variance is constant.
        """
        prior = prior or (np.array(0.5), np.array(0.5 / self.family.top))
        a, b = np.array(self.family.updated(*prior, *self.data))[:, None]
        return RateMixture(self.family, np.ones_like(a), a, b)

    def next_size(self, design: Design) -> Floats:
        """The next trials or exposure."""
        assert design.median_size is not None
        usual = np.ceil(design.median_size) if self.family.top == 1 else design.median_size
        return np.where(np.isnan(self.size_next), self.groups.broadcast(usual), self.size_next)

    def next_unit(self, design: Design) -> Floats:
        """The same, but blank where there are none, since there is no next rate either."""
        size = self.next_size(design)
        return np.where(size > 0, size, np.nan)


@dataclass(frozen=True, eq=False)
class CountLikelihood(Likelihood):
    """Counts from one `Family`. The conjugate pair is the shapes of a beta or a gamma.

    The prior's centre and variance are on the link scale: the logit or the log of the rate.
    """

    family: Family

    signed = False
    stratum_width = 0.6
    """A beta's or a gamma's skewness changes with its variance, so fewer of them can be merged."""

    def as_estimates(self, rows: Counts) -> Estimates:
        return rows.once(self, lambda: self._on_link_scale(rows))

    def _on_link_scale(self, rows: Counts) -> Estimates:
        size = np.where(rows.measured, rows.size, np.nan)
        link, variance = self.family.link_estimate(rows.count, size)
        se = np.sqrt(variance)
        return Estimates(rows.groups, rows.covariates, rows.first_row, link, se, se, rows.size)

    def standardise(self, design: Design, rows: Counts, fitted: Bools) -> StandardisedRows:
        return replace(super().standardise(design, rows, fitted), counts=rows.data)

    def conjugate(self, rows: RowBlock, centre: Floats, variance: Floats) -> Pair:
        scale = rows.scale[..., :1]
        location, centre, variance = map(_one_column_if_constant, (rows.location, centre, variance))
        link = (location + scale * centre).clip(-LINK_RANGE, LINK_RANGE)
        if rows.location_variance.size:
            doubt = scale**2 * rows.location_variance
            link = link + self._rise_of_mean(self.family.rate(link), doubt)
        return self.family.shapes(link, (scale**2 * variance).clip(*VARIANCE_RANGE))

    def _rise_of_mean(self, rate: Floats, variance: Floats) -> Floats:
        """How far the link of a rate's mean is above the mean of its link, which has this variance.

        The leading term is held back for a large variance, where it no longer applies.
        """
        return (0.5 - rate / self.family.top) * variance / (1 + variance / 4)

    def working_estimate(self, rows: RowBlock, prior: Pair, variance: Floats) -> Pair:
        """The working response of a generalised linear model, at the posterior mean of the rate."""
        count, size = _count_and_size(rows)
        rate = np.maximum(self.family.moments(*self.updated(rows, prior))[0], 1e-300)
        rest = np.maximum(1 - rate / self.family.top, 1e-16)
        information, variance = size * rate * rest + 1e-100, rows.scale**2 * variance
        link = np.log(rate / rest) + (count - size * rate) / information
        own = variance - rows.scale**2 * rows.location_variance
        link += self._rise_of_mean(rate, own) - self._rise_of_mean(
            rate, 1 / (1 / variance + information)
        )
        return (link - rows.location) / rows.scale, 1 / (information * rows.scale**2)

    def log_marginal(self, rows: RowBlock, prior: Pair) -> Floats:
        return self.family.log_kernel(*prior, *_count_and_size(rows))

    def scores(self, rows: RowBlock, prior: Pair, variance: Floats) -> Scores:
        count, size = _count_and_size(rows)
        by_link, by_log_variance = self.family.scores(*prior, count, size)
        information = self.family.information(*prior, size)[0]
        return Scores(rows.scale * by_link, by_log_variance / variance, rows.scale**2 * information)

    def updated(self, rows: RowBlock, prior: Pair) -> Pair:
        return self.family.updated(*prior, *_count_and_size(rows))

    def moments(self, pair: Pair) -> Pair:
        return self.family.moments(*pair)

    def matching(self, mean: Floats, variance: Floats) -> Pair:
        return self.family.matching(mean, variance)

    def marginals(self, weight: Floats, pair: Pair, location: Floats, scale: Floats) -> RateMixture:
        return RateMixture(self.family, np.broadcast_to(weight, pair[0].shape), *pair)

    def cell_coordinates(self, rows: StandardisedRows) -> Pair:
        """The noise and, for a proportion, where it lies. Exposure matters only through x."""
        return np.log(rows.noise * rows.scale**2), rows.location * (self.family.top == 1)

    def cell_rows(self, averaged: StandardisedRows) -> StandardisedRows:
        count, size = averaged.counts
        if self.family.top == 1:
            counts = np.array([count.clip(0, size), size])
            if len(averaged.design) == 1 and not averaged.location_variance.size:
                return replace(averaged, counts=counts)
        else:
            counts = np.array([np.maximum(count, 0), np.ones(size.size)])
        location = self.family.link_estimate(*counts)[0] - averaged.scale * averaged.x
        return replace(averaged, counts=counts, location=location)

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
        later, one = np.where(np.isnan(y), 0, [y, size]), np.ones(y.size)
        counts = rows.counts + later
        link, variance = self.family.link_estimate(*counts)
        x, noise = (link - rows.location) / rows.scale, variance / rows.scale**2
        constants = self.family.logpmf(one, one, *later) - self.family.log_kernel(one, one, *later)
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
        measured, events = design.count, table.reduce(lambda rows: rows.groups.sum(rows.count))
        few = f"fewer than {FEWEST_TO_LEARN} units with counts, so the spread rests on the prior"
        notes = {
            "no counts, and so no results": measured == 0,
            few: (measured > 0) & (measured < FEWEST_TO_LEARN),
            "only zeros, so trust the upper ends of the intervals more than the estimates": (
                (measured > 0) & (events == 0)
            ),
        }
        return [
            f"{counted(int(groups.sum()), 'group') if groups.size > 1 else 'The table'} had {note}."
            for note, groups in notes.items()
            if groups.any()
        ]


def _one_column_if_constant(values: Floats) -> Floats:
    """A single column, if all the rows have the same values, as they do without covariates.

    The prior's gamma functions, which are half the work, are then evaluated once a node.
    """
    first = values[..., :1]
    return first if (np.abs(values - first) <= 1e-9 * np.abs(first)).all() else values


def _count_and_size(rows: RowBlock) -> Pair:
    return rows.counts[:, :1], rows.counts[:, 1:]
