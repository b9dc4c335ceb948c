"""A few weighted rows with the likelihood of a whole table.

A small group is kept whole. From a large one, each pass draws a sample that favours the rows
with most influence, and weights it so that its score at the current peak is exactly that of all
the rows. When the peak stops moving it is the exact one. The sample supplies only the shape
around it and, being a likelihood itself, does so for all-zero counts or no spread as well.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chunks import Chunks, fieldwise
from shrinkcast.numerics.hashing import hash_uniform
from shrinkcast.numerics.modes import Modes, find_modes
from shrinkcast.priors.counts.hyper import Evidence, Hyperprior
from shrinkcast.priors.counts.layout import Layout
from shrinkcast.priors.counts.rows import Counts

MOST_KEPT_WHOLE = 1500
SAMPLED, SAMPLED_PER_DIMENSION = 400, 60
MOST_PASSES = 40
MOST_RAKES = 60
SETTLED = 0.3
"""In posterior sds. What is left after a move is a small part of that move."""
MATCHED = 0.05
"""How near the sample's score must be to the table's, in sds."""
STARTING_SPREADS = (1.0, 0.05)

Drawn = list[tuple[Ints, Floats, Floats]]


class Sketcher:
    """Finds the `Evidence` of a table, and its peaks."""

    def __init__(self, prior: Hyperprior, layout: Layout) -> None:
        self.prior, self.layout = prior, layout
        self.sampled = SAMPLED + SAMPLED_PER_DIMENSION * prior.precision.size
        self.large = layout.measured > max(MOST_KEPT_WHOLE, 2 * self.sampled)
        self.chance = np.where(self.large, self.sampled / np.maximum(layout.measured, 1), 1)

    def settle(self, table: Chunks[Counts]) -> tuple[Evidence, Modes]:
        evidence = self._gathered(table.reduce(lambda rows: self._draw(rows, 0.0)))
        peaks = self._climbed(evidence, self._starts(), 0.01)
        if not self.large.any():
            return evidence, peaks
        for _ in range(MOST_PASSES):
            best = np.arange(self.large.size), peaks.height.argmax(axis=1)
            point, root = peaks.point[best], np.linalg.cholesky(peaks.curvature[best])
            whitener = np.linalg.inv(root)
            drawn, sums = table.reduce(
                partial(self._pass, point, whitener), fieldwise(list.__add__, np.add)
            )
            evidence, miss = self._calibrated(self._gathered(drawn), point, whitener, sums)
            peaks = self._climbed(evidence, peaks.point, 1e-4)
            move = np.linalg.norm((peaks.highest() - point)[:, None] @ root, axis=(1, 2))
            if move[self.large].max() < SETTLED and miss < MATCHED:
                return evidence, peaks
        raise AccuracyError("the fit to the counts did not settle")

    def _starts(self) -> Floats:
        prior = self.prior
        level = self.layout.pooled_centre(prior.family) - prior.offset
        starts = np.zeros((level.size, len(STARTING_SPREADS), prior.precision.size))
        starts[:, :, 0], starts[:, :, prior.width] = level[:, None], np.log(STARTING_SPREADS)
        return starts

    def _climbed(self, evidence: Evidence, starts: Floats, tolerance: float) -> Modes:
        flat = np.tile(np.eye(starts.shape[2]), (*starts.shape[:2], 1, 1))
        peaks = Modes(starts.copy(), np.zeros(starts.shape[:2]), flat)
        for batch in evidence.groups.batches(starts.shape[2]):
            slope = partial(_slope_of_batch, evidence, batch)
            found = find_modes(slope, starts[batch], tolerance)
            for kept, new in zip(peaks, found, strict=True):
                kept[batch] = new
        return peaks

    def _columns(self, rows: Counts) -> Floats:
        return rows.once(self, lambda: np.vstack([rows.count, rows.size, self.layout(rows)]))

    def _draw(self, rows: Counts, influence: Floats | float) -> Drawn:
        uniform = rows.once(
            "tickets", lambda: hash_uniform(rows.first_row + np.arange(rows.size.size))
        )
        chance = np.broadcast_to(rows.groups.broadcast(self.chance) + influence, uniform.shape)
        kept = np.flatnonzero((uniform < chance) & rows.measured)
        weight = 1 / np.minimum(chance[kept], 1)
        return [(rows.groups.code[kept], self._columns(rows)[:, kept], weight)]

    def _gathered(self, drawn: Drawn) -> Evidence:
        return Evidence.of(self.prior, *(np.hstack(part) for part in zip(*drawn, strict=True)))

    def _pass(self, point: Floats, whitener: Floats, rows: Counts) -> tuple[Drawn, Floats]:
        """A sample of the rows, and each group's exact sums of `_controls`."""
        sums, influence = np.zeros((len(point), 2 * point.shape[1])), np.empty(rows.size.size)
        for block in rows.groups.blocks(3):
            groups = block.groups
            scores = self.prior.scores(groups, point[groups], block.take(self._columns(rows)))
            controls = _controls(whitener[groups] @ scores)
            influence[block.flat] = controls[:, point.shape[1] :].mean(axis=1).ravel()
            real = np.broadcast_to(block.real, scores[:, 0].shape)
            sums[groups] += (controls @ real[:, :, None])[:, :, 0]
        return self._draw(rows, self.sampled * influence), sums

    def _calibrated(
        self, evidence: Evidence, point: Floats, whitener: Floats, sums: Floats
    ) -> tuple[Evidence, float]:
        """With the weights of large groups raked, and the worst miss in a score."""
        weight, n, miss = evidence.weight.copy(), point.shape[1], 0.0
        for group in np.flatnonzero(self.large)[:, None]:
            rows, count = evidence.groups.block(group).flat, self.layout.measured[group[0]]
            scores = self.prior.scores(group, point[group], evidence.rows[None, :, rows])
            controls = np.vstack([_controls(whitener[group] @ scores)[0], np.ones(scores.shape[2])])
            totals = np.append(sums[group], count)
            # Squares have long tails, which a sample cannot always match, so they get more slack.
            slack = np.repeat([1e-3 / count, 0.3 / count, 1e-5 * count], [n, n, 1])
            weight[rows] = _raked(weight[rows], controls, totals, slack)
            miss = max(miss, np.abs(controls @ weight[rows] - totals)[:n].max())
        return replace(evidence, weight=weight), miss


def _slope_of_batch(
    evidence: Evidence, batch: Ints, problems: Ints, point: Floats
) -> tuple[Floats, Floats, Floats]:
    return evidence.slope(batch[problems], point)


def _controls(scores: Floats) -> Floats:
    """The scores, whose sums place the peak, and their squares, whose sums set its width."""
    return np.concatenate([scores, scores * scores], axis=1)


def _raked(weight: Floats, controls: Floats, totals: Floats, slack: Floats) -> Floats:
    """Positive weights near these that all but give the totals (Deville and Särndal, 1992).

    A row of weight 1 stands for itself alone, and is left as it is. `slack` is a ridge.
    """
    missing, extra = totals - controls.sum(axis=1), weight - 1
    tilt = np.zeros(totals.size)
    for _ in range(MOST_RAKES):
        squares = (controls * extra) @ controls.T
        squares += np.diag(slack + 1e-10 * squares.diagonal())
        step = np.linalg.solve(squares, missing - controls @ extra - slack * tilt)
        change = step @ controls * (extra > 0)
        # Weights that are already negligible may fall as far as they like.
        largest = max(change.max(), -change[extra > 1e-6].min(initial=0), 1e-300)
        length = min(1, 1.5 / largest)
        tilt, extra = tilt + length * step, extra * np.exp(length * change)
        if largest < 1e-8:
            break
    return extra + 1
