"""The hyperparameters' posterior, as weighted nodes."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from shrinkcast.distributions.counts.marginals import pooled_moments
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.importance import LogDensity, Sample, integrate
from shrinkcast.numerics.modes import Modes
from shrinkcast.numerics.thinning import thin
from shrinkcast.numerics.weights import calibrated, resample
from shrinkcast.priors.counts.hyper import Evidence

NODES, NODES_OF_SHORT_TABLE = 256, 1024
SHORT_TABLE = 400
EFFECTIVE, EFFECTIVE_OF_MANY, MOST_EFFECTIVE = 500, 220, 4000
MANY_ROWS = 100
SPARE_WORK = 300_000
"""Rows × effective sample size that cost too little to save."""
BATCH = 160
ROWS_AT_ONCE = 600
PROBES = 100
THINNING_TOLERANCE = 0.01
ALIKE = 0.1
"""Nodes make one component if each unit's second moment varies this little among them."""
MOST_UNTHINNED = 20_000


def samples(
    density: LogDensity, peaks: Modes, groups: Ints, effective: Floats | float
) -> list[Sample]:
    """Integrate a density of some groups' hyperparameters, starting from their peaks."""
    peaks = Modes(*(array[groups] for array in peaks))
    found = integrate(lambda k, points: density(groups[k], points), peaks, effective, BATCH)
    return [sample._replace(problems=groups[sample.problems]) for sample in found]


@dataclass
class Nodes:
    """Points in rising order of spread. A group with no measured unit has none."""

    evidence: Evidence
    peaks: Modes
    points: Floats
    """(groups, n, nodes)."""
    weight: Floats
    log_integral: Floats
    thinned: dict[int, tuple[Ints, Floats]] = field(default_factory=dict)
    """Where one component will do, a few nodes and weights that keep its mean and variance."""

    @classmethod
    def of(cls, evidence: Evidence, peaks: Modes, measured: Floats) -> Nodes:
        """`measured` counts each group's units."""
        groups, _, n = peaks.point.shape
        count = NODES if measured.sum() > SHORT_TABLE else NODES_OF_SHORT_TABLE
        weight = np.full((groups, count), 1 / count)
        nodes = cls(evidence, peaks, np.zeros((groups, n, count)), weight, np.zeros(groups))
        # With many rows, less of each unit's uncertainty is that of the hyperparameters.
        effective = np.where(measured > MANY_ROWS, EFFECTIVE_OF_MANY, EFFECTIVE)
        effective = np.maximum(effective, min(SPARE_WORK / evidence.weight.size, MOST_EFFECTIVE))
        for batch in evidence.groups.batches(1, ROWS_AT_ONCE):
            for sample in samples(evidence.log_density, peaks, batch, effective[batch]):
                nodes._keep(sample)
        for group in np.flatnonzero(measured > MANY_ROWS).tolist():
            nodes._thin(group, always=measured[group] > MOST_UNTHINNED)
        return nodes

    @property
    def count(self) -> int:
        return self.weight.shape[1]

    def _keep(self, sample: Sample) -> None:
        """Resample, and reweight so as to keep the first two moments of every coordinate."""
        groups, points, weight, self.log_integral[sample.problems] = sample
        standard = points - points @ weight[:, :, None]
        standard /= np.sqrt(standard**2 @ weight[:, :, None])
        order = np.argsort(points[:, self.evidence.prior.width], axis=1)
        # Drawing by the root of the weight keeps points in the tails, where variances come from.
        root = np.sqrt(np.take_along_axis(weight, order, axis=1))
        chosen = resample(root / root.sum(axis=1, keepdims=True), self.count)
        kept = np.take_along_axis(root, chosen, axis=1)
        chosen = np.take_along_axis(order, chosen, axis=1)[:, None]
        standard = np.take_along_axis(standard, chosen, axis=2)
        controls = np.concatenate([standard, standard**2 - 1], axis=1)[:, : self.count // 5]
        self.points[groups] = np.take_along_axis(points, chosen, axis=2)
        self.weight[groups] = calibrated(kept / kept.sum(axis=1, keepdims=True), controls)

    def _thin(self, group: int, always: bool) -> None:
        """The probes are rows of the evidence, and unseen units with the same regressors."""
        evidence, one, weight = self.evidence, np.array([group]), self.weight[group]
        family, rows = evidence.prior.family, evidence.rows[:, evidence.groups.block(one).flat]
        outlying = np.append(rows.argmin(axis=1), rows.argmax(axis=1))
        rows = np.hstack([rows[:, :: 1 + rows.shape[1] // PROBES], rows[:, outlying]])
        (a,), (b,) = evidence.prior.shapes(one, self.points[one], rows[None, 2:])
        seen = family.moments(*family.updated(a, b, rows[0], rows[1]))
        mean, variance = (np.hstack(both) for both in zip(seen, family.moments(a, b), strict=True))
        centre, total = pooled_moments(weight[:, None], mean, variance)
        moved = (mean - centre) / np.sqrt(total)
        second = moved**2 + variance / total
        if always or (weight @ (second - 1) ** 2).max() < ALIKE:
            self.thinned[group] = thin(weight, np.hstack([moved, second / 2]), THINNING_TOLERANCE)
