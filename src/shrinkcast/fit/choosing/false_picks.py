"""The chance that a pick is false, when true values may lie exactly at the threshold.

The fitted prior has no point mass. Where many true values are at the threshold it imitates one
with a narrow component, and takes half of those values to be beyond it. So each group's true
values are given a wider prior, a mixture of

    a point mass at the threshold,    the fitted prior,    and fixed smooth slabs around it,

whose weights are fitted to the rows. The slabs let the point mass in when the fitted prior has
absorbed it, and the fitted prior brings what covariates and levels know. As in Stephens (2017),
doubt about the weights is settled in favour of the point mass.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import chdtri, ndtr

from shrinkcast.distributions.marginals import average
from shrinkcast.fit.choosing.candidates import Candidates
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.fitted import FittedPrior
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.standardised import RowBlock
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.groups import Block, Groups
from shrinkcast.numerics.mixture_weights import mixture_weights
from shrinkcast.numerics.normal import bell, cdf
from shrinkcast.numerics.threads import in_threads

_SHIFTS = 2 ** np.arange(1, 3.1, 0.5)
_WIDTHS = 2 ** np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
CENTRES = np.concatenate([[0], 0 * _WIDTHS, _SHIFTS, -_SHIFTS])
SDS = np.concatenate([[0], _WIDTHS, 0.4 * _SHIFTS, 0.4 * _SHIFTS])
"""The point mass and the slabs, in median standard errors from the threshold. None is narrow
enough to pass for the point mass."""
PEAKS = np.array([0.0, 1.0, 2.0])
"""The fitted prior comes in versions, in which any peak at the threshold that is narrower than this
is made a point mass. The wider ones suit whole levels or units that have no effect."""
RESOLUTION = 3.0
"""n rows cannot tell a peak from a point if it is under this times n^(−1/4) wide."""
REWARD = 6.0 * np.eye(CENTRES.size + PEAKS.size)[0]
"""The log likelihood that the weights will give up to put everything on the point mass."""
ROWS_FOR_TWO_MOMENTS = 20
"""A normal prior learns nothing of a point mass, so its table stands for no more rows than this."""
ROWS_AT_ONCE = 2000
POINTS, WEIGHTS = hermegauss(15)


class Cells(NamedTuple):
    """Sets of like rows, each with the likelihoods of its first row. The last axis is of cells."""

    key: Ints
    """Its first row is the group."""
    rows: Floats
    likelihoods: Floats

    def followed_by(self, other: Cells) -> Cells:
        return Cells._make(np.hstack(pair) for pair in zip(self, other, strict=True))

    def merge(self, other: Cells) -> Cells:
        key, count, likelihoods = self.followed_by(other)
        first, count = _alike(key, count)
        return Cells(key[:, first], count, likelihoods[:, first])


def _alike(key: Ints, count: Floats) -> tuple[Ints, Floats]:
    """The first column of each kind in `key`, and the total `count` of that kind."""
    packed = (key * (2**12) ** np.arange(len(key))[::-1, None]).sum(axis=0)
    _, first, cell = np.unique(packed, return_index=True, return_inverse=True)
    return first, np.bincount(cell, count).astype(float)


def fit_weights(model: FittedPrior, table: Chunks[list[Candidates]], new: bool) -> Floats:
    """(groups, components), for the point mass, the slabs and then the fitted prior.

    A few `new` rows say little of the weights, and the fit's own rows may be gone. So they are
    joined by as many rows as were fitted, spread as the fitted prior expects.
    """

    def cells(imagined: bool) -> tuple[Groups, Cells]:
        def of_chunk(sets: list[Candidates]) -> Cells:
            return reduce(Cells.merge, (_cells(model, each, new, imagined) for each in sets))

        found = table.reduce(of_chunk, Cells.merge)
        return Groups(found.key[0], model.shrunk.size), found

    groups, found = cells(imagined=False)
    if new and model.nodes is not None:
        groups, archive = cells(imagined=True)
        size = model.design.count * model.shrunk
        size = size if model.nodes.values.kinds > 1 else np.minimum(size, ROWS_FOR_TWO_MOMENTS)
        count = archive.rows * (size / (groups.sum(archive.rows) + 1e-300))[groups.code]
        found = found.followed_by(archive._replace(rows=count))
        groups = Groups(found.key[0], groups.count)
    return mixture_weights(groups, found.likelihoods, found.rows, REWARD)


def _cells(model: FittedPrior, own: Candidates, new: bool, imagined: bool) -> Cells:
    rows, likelihood = own.measurements[-1], model.likelihood
    z, log_noise = (rows.x - own.threshold) / np.sqrt(rows.noise), np.log(rows.noise)
    if imagined:
        z = log_noise = np.zeros(z.size)
    places = 40 * np.arcsinh(z), 2 * log_noise, 8 * np.arcsinh(own.prior[1, 0] - own.threshold)
    key = np.vstack([rows.groups.code, np.rint(places).clip(-2000, 2000).astype(np.intp)])
    first, count = _alike(key, np.ones(z.size))
    own, key = own.take(first), key[:, first]
    if imagined:
        share, centre, variance = own.prior[..., None]
        x = centre + np.sqrt(variance + 1) * POINTS
        cell, point = np.indices(x.shape).reshape(3, -1)[1], np.arange(x[:, 0].size)
        own, key, count = own.take(cell), key[:, cell], (share * WEIGHTS * count[:, None]).ravel()
        key[1] = np.broadcast_to(point.reshape(len(x), 1, -1), x.shape).ravel()
        rows = replace(own.measurements[0], x=x.ravel(), noise=np.ones(x.size))
        own, likelihood = replace(own, measurements=[rows]), NormalLikelihood()
    return Cells(key, count, _evidence(model, likelihood, own, new, side=0)[0])


def chance_false(
    model: FittedPrior, own: Candidates, new: bool, side: float, weights: Floats
) -> Floats:
    """The posterior probability that each true value is at its threshold or on the wrong side."""

    def of(rows: Ints) -> Floats:
        found = _evidence(model, model.likelihood, some := own.take(rows), new, side)
        weight = some.measurements[0].groups.broadcast(weights).T
        total, false = (average(weight, each) for each in found)
        return false / total

    runs = np.array_split(np.arange(own.places.size), 1 + own.places.size // (5 * ROWS_AT_ONCE))
    return np.concatenate(list(in_threads(of, runs)))


def _evidence(
    model: FittedPrior, likelihood: Likelihood, own: Candidates, new: bool, side: float
) -> Floats:
    """(2, components, rows): each component's likelihood, and the part of it from false picks.

    The second is left out if `side` is 0.
    """
    result = np.empty((1 + bool(side), REWARD.size, own.places.size))
    code, fixed = own.measurements[0].groups.code, CENTRES.size
    widths = np.maximum(PEAKS[:, None, None], RESOLUTION * model.design.count.clip(1) ** -0.25)
    for begin in range(0, code.size, ROWS_AT_ONCE):
        at = np.arange(begin, min(begin + ROWS_AT_ONCE, code.size))
        # Each row is a group of its own, since the rows of a block may differ in their scales.
        blocks = [each.block(Block(code[at], at[:, None], 1.0)) for each in own.measurements]
        blocks = [_with_cautious_noise(likelihood, block) for block in blocks]
        (share, centre, variance), threshold = own.prior.take(at, axis=2), own.threshold[at]
        direction = np.sign(blocks[0].scale.ravel())
        at_threshold = share * _peak(centre - threshold, variance, widths.take(code[at], axis=2))
        share = np.hstack([at_threshold.sum(axis=1, keepdims=True), share - at_threshold])
        centre = np.vstack([threshold + direction * CENTRES[:, None], centre])
        variance = np.vstack([(SDS**2)[:, None].repeat(at.size, axis=1), variance])
        pair = likelihood.conjugate(blocks[0], centre[..., None, None], variance[..., None, None])
        logs = np.zeros(centre.shape)
        for block in blocks:
            logs += _log_marginals(likelihood, block, pair)
            pair = likelihood.updated(block, pair) if side or len(blocks) > 1 else pair
        logs -= logs[:fixed].max(axis=0)
        values = np.exp(logs.clip(-300, 300))
        found = result[..., begin : begin + ROWS_AT_ONCE]
        found[0] = _combined(values, share)
        if side:
            mean, spread = (each[..., 0, 0] for each in likelihood.moments(pair))
            z = side * direction * (mean[0] - mean[1:]) / np.sqrt(spread[1:])
            values[1:] *= cdf(z.clip(-12, 12).astype(np.float32))
            found[1] = _combined(values, share)
        if likelihood.reporting is not None and not new:
            reported = _log_reported(likelihood.reporting, blocks[0], centre, variance)
            scale = np.log(_combined(np.exp(reported.clip(-600)), share) + 1e-280)
            found *= np.exp(scale[:fixed].min(axis=0) - scale).clip(max=1e100)
    return result


def _log_marginals(likelihood: Likelihood, block: RowBlock, pair: tuple[Floats, Floats]) -> Floats:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(np.isinf(block.noise), 0, likelihood.log_marginal(block, pair))[..., 0, 0]


def _log_reported(
    reporting: Likelihood, block: RowBlock, centre: Floats, variance: Floats
) -> Floats:
    """That likelihood takes a prior to be centred on the row's location."""
    moved = block._replace(location=block.location + block.scale * centre[..., None, None])
    return _log_marginals(reporting, moved, (centre, variance[..., None, None])).reshape(
        centre.shape
    )


def _combined(values: Floats, share: Floats) -> Floats:
    """With the fitted prior's kinds, and its part at the threshold, summed for each version."""
    fixed = CENTRES.size
    versions = share[:, 0] * values[0] + np.einsum("vkn,kn->vn", share[:, 1:], values[fixed:])
    return np.vstack([values[:fixed], versions])


def _peak(centre: Floats, variance: Floats, width: Floats) -> Floats:
    """How much of a normal stands in a peak at 0 that is narrower than `width`.

    It is the mass under a bell of that width, less what the surroundings account for: 1 for a
    point mass at 0, and nearly 0 for a normal that is much wider or is elsewhere.
    """

    def under_bell(sd: Floats) -> Floats:
        steepness = 1 / np.sqrt(sd**2 + variance)
        return sd * steepness * bell(centre * steepness)

    return np.maximum(2 * under_bell(width) - under_bell(2 * width), 0)


def _with_cautious_noise(likelihood: Likelihood, block: RowBlock) -> RowBlock:
    """An estimated scale that is too small would look like effects in every row, so it is taken
    one standard error above its estimate."""
    if (scale := likelihood.unknown_scale) is None:
        return block
    return block._replace(noise=block.noise * scale.df[0] / chdtri(scale.df[0], ndtr(1)))
