"""The hyperparameters' posterior, as weighted nodes."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from shrinkcast.distributions.counts.marginals import pooled_moments
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.climbing import Peaks
from shrinkcast.numerics.importance import LogDensity, Sample, integrate
from shrinkcast.numerics.thinning import thin
from shrinkcast.numerics.weights import calibrated, resample
from shrinkcast.priors.counts.hyper import Evidence

NODES = 256
EFFECTIVE, EFFECTIVE_OF_MANY = 500, 220
MANY_ROWS = 100
BATCH = 160
PROBES = 100
THINNING_TOLERANCE = 0.01


@dataclass
class Nodes:
    """Points in rising order of spread. A group with no measured unit has none."""

    evidence: Evidence
    peaks: Peaks
    points: Floats
    """(groups, n, NODES)."""
    weight: Floats
    log_integral: Floats
    thinned: dict[int, tuple[Ints, Floats]] = field(default_factory=dict)
    """For a large group, a few nodes and weights that keep each unit's mean and variance."""

    @classmethod
    def of(cls, evidence: Evidence, peaks: Peaks, measured: Floats, large: Bools) -> Nodes:
        count, _, n = peaks.point.shape
        weight = np.full((count, NODES), 1 / NODES)
        nodes = cls(evidence, peaks, np.zeros((count, n, NODES)), weight, np.zeros(count))
        # With many rows, less of each unit's uncertainty is that of the hyperparameters.
        effective = np.where(measured > MANY_ROWS, EFFECTIVE_OF_MANY, EFFECTIVE)
        for batch in evidence.groups.batches(1, 600):
            for sample in nodes.sample(evidence.log_density, batch, effective[batch]):
                nodes._keep(sample)
        nodes.thinned = {group: nodes._thin(group) for group in np.flatnonzero(large).tolist()}
        return nodes

    def sample(self, density: LogDensity, groups: Ints, effective: Floats | float) -> list[Sample]:
        """Integrate a density of some groups' hyperparameters, starting from the peaks."""
        peaks = Peaks(*(array[groups] for array in self.peaks))
        samples = integrate(lambda k, points: density(groups[k], points), peaks, effective, BATCH)
        return [sample._replace(problems=groups[sample.problems]) for sample in samples]

    def _keep(self, sample: Sample) -> None:
        """Resample, and reweight so as to keep the first two moments of every coordinate."""
        groups, points, weight, self.log_integral[sample.problems] = sample
        standard = points - points @ weight[:, :, None]
        standard /= np.sqrt(standard**2 @ weight[:, :, None])
        order = np.argsort(points[:, self.evidence.prior.width], axis=1)
        chosen = resample(np.take_along_axis(weight, order, axis=1), NODES)
        chosen = np.take_along_axis(order, chosen, axis=1)[:, None]
        standard = np.take_along_axis(standard, chosen, axis=2)
        controls = np.concatenate([standard, standard**2 - 1], axis=1)[:, : NODES // 5]
        self.points[groups] = np.take_along_axis(points, chosen, axis=2)
        self.weight[groups] = calibrated(self.weight[groups], controls)

    def _thin(self, group: int) -> tuple[Ints, Floats]:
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
        features = np.hstack([moved, (moved**2 + variance / total) / 2])
        return thin(weight, features, THINNING_TOLERANCE)
