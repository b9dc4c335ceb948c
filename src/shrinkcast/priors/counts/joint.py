"""The joint probability of a fitted table's next counts, as a ratio of marginal likelihoods."""

from copy import copy
from dataclasses import replace

import numpy as np

from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.numerics.modes import Modes
from shrinkcast.priors.counts.hyper import Evidence
from shrinkcast.priors.counts.layout import Layout, totals
from shrinkcast.priors.counts.nodes import EFFECTIVE, ROWS_AT_ONCE, Nodes, samples
from shrinkcast.priors.counts.rows import Counts
from shrinkcast.priors.counts.sketch import Sketcher


def log_joint_of_next(nodes: Nodes, layout: Layout, rows: Counts, y: Floats, size: Floats) -> float:
    """log m(both periods) − log m(the first), for the whole table, without the units of NaN y.

    Two counts from one rate have the likelihood of their sum, so this costs one more fit.
    """
    seen = ~np.isnan(y)
    y, size, ones = np.where(seen, y, 0), size * seen, np.ones(y.size)
    both = replace(rows, count=rows.count + y, size=rows.size + size)
    both = replace(both, estimate=np.where(both.size > 0, 0.0, np.nan))
    pooled = copy(layout)
    pooled.measured, pooled.events, pooled.exposure = totals(both)
    regressors = both.once(pooled, lambda: layout(rows))  # the trend stays with the first sizes
    evidence, peaks = Sketcher(nodes.evidence.prior, pooled).settle(InMemory(both))

    log_ratio = _left_out(evidence, peaks, both, regressors) - nodes.log_integral
    log_ratio -= _left_out(nodes.evidence, nodes.peaks, rows, regressors)
    for batch in evidence.groups.batches(1, ROWS_AT_ONCE):
        for sample in samples(evidence.log_density, peaks, batch, EFFECTIVE):
            log_ratio[sample.problems] += sample.log_integral
    constants = rows.family.logpmf(ones, ones, y, size) - rows.family.log_kernel(
        ones, ones, y, size
    )
    return float(log_ratio[rows.groups.take(seen).sizes > 0].sum() + constants.sum())


def _left_out(evidence: Evidence, peaks: Modes, rows: Counts, regressors: Floats) -> Floats:
    """The log likelihood of all the rows less that of the evidence, at each group's peak."""
    point, prior = peaks.highest()[:, :, None], evidence.prior
    columns = np.vstack([rows.count, rows.size, regressors])
    whole = Evidence(prior, rows.groups, columns, np.ones(rows.size.size))
    difference = np.zeros(len(point))
    for sign, part in ((1, whole), (-1, evidence)):
        for batch in part.groups.batches(1):
            difference[batch] += sign * part.log_density(batch, point[batch])[:, 0]
    return difference
