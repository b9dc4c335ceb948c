"""The usual empirical Bayes prior for counts, for a backtest to compare with."""

import numpy as np

from shrinkcast.distributions.counts.censored import SLOPES, Observed, Updating
from shrinkcast.distributions.marginals import Pair
from shrinkcast.likelihoods.count_rows import Counts
from shrinkcast.likelihoods.counts import CountLikelihood
from shrinkcast.model.design import Design
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.modes import find_modes

TOLERANCE = 1e-5
"""In log likelihood. It ends the search where the maximum is at infinity, as for all zeros."""
FIRST_LOG_VARIANCE = -2.0


def most_likely_shapes(rows: Counts) -> Pair:
    """Each row's beta or gamma prior, at its group's maximum-likelihood estimate.

    The mean is linear in the covariates on the logit or log scale, and the spread is common.
    """
    family, likelihood, observed = rows.family, CountLikelihood(rows.family), rows.observed
    scaling = Design.of(InMemory(likelihood.as_estimates(rows)), [None], "none", None)
    design = likelihood.standardise(scaling, rows, rows.measured).design

    def shapes(groups: Groups, points: Floats, design: Floats) -> Pair:
        *coefficients, log_variance = (groups.broadcast(values) for values in points.T)
        centre = sum(map(np.multiply, coefficients, design), np.zeros(groups.code.size))
        return family.shapes(centre, np.exp(log_variance) + 0 * centre)

    def derivatives(live: Ints, points: Floats) -> tuple[Floats, Floats, Floats]:
        place = np.full(rows.groups.count, -1)
        place[live] = np.arange(live.size)
        used = np.flatnonzero((place[rows.groups.code] >= 0) & rows.measured)
        groups, z = Groups(place[rows.groups.code[used]], live.size), design[:, used]
        prior, ranges = shapes(groups, points, z), [each[used] for each in observed.ranges]
        own = Observed(family, observed.count[used], observed.size[used], ranges)
        updating = Updating(own, *prior, SLOPES)
        (in_centre, in_spread), size = updating.scores(), updating.equivalent()[1]
        about_centre = family.information(*prior, size)
        about_spread = family.information_on_spread(*prior, size)
        gradient = np.array([groups.sum(terms) for terms in (*(z * in_centre), in_spread)]).T
        curvature = np.pad(groups.gram(z, about_centre), [(0, 0), (0, 1), (0, 1)])
        curvature[:, -1, -1] = groups.sum(about_spread)
        return groups.sum(updating.log_kernel()), gradient, curvature

    starts = np.zeros((rows.groups.count, 1, len(design) + 1))
    starts[:, 0, 0] = family.link_estimate(
        rows.groups.sum(rows.count), rows.groups.sum(observed.size) + 1e-30
    )[0]
    starts[:, 0, -1] = FIRST_LOG_VARIANCE
    return shapes(rows.groups, find_modes(derivatives, starts, TOLERANCE).highest(), design)
