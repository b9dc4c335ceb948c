"""Tests for estimates that were reported only if they passed a threshold of z = x/se.

Whatever the true values, z has a mixture of unit normals for its density, so the chances of three
adjacent bins of unit width obey middle² ≤ e · lower · upper. A table of strong true effects obeys
that bound, however many of them are significant. Selection breaks it, by emptying the lower bin.

Discrete or bounded estimates, such as ratings and rates, break it too, since their noise is not
quite normal. So the pile must also have the shape that selection leaves: a jump at the threshold,
and a smooth fall beyond it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import exprel, log_ndtr, logsumexp, ndtr, xlogy

from shrinkcast.fit.diagnostics.sample import Sample
from shrinkcast.fit.diagnostics.signs import Finding, judge
from shrinkcast.numerics.arrays import Bools, Floats, Ints

SIGNIFICANT = 1.96
CELLS_A_BIN = 10
"""Thresholds are tried a tenth of a standard error apart."""
LARGEST_Z = 100
CUSTOMARY = np.array([1.96, 2.58, 3.29, 4.42, 5.45]) - 0.01
"""For p = 0.05, 0.01, 0.001, 1e-5 and 5e-8, with room for rounding."""
OTHER_EDGES = np.arange(1.52, 12, 0.05)
EDGE_WIDTH = 2
"""How far beyond an edge its shape is judged, in standard errors."""


def at_usual_threshold(sample: Sample) -> Finding:
    """A pile of estimates just past |z| = 1.96, even if many that fell short were reported."""

    def p_value(counts: Floats) -> Floats:
        cells = counts.T.reshape(-1, 3, CELLS_A_BIN)
        return np.where(_is_cliff(cells, jump=2), _pile_p_value(cells.sum(axis=-1).T), 1)

    z = np.abs(sample.estimate / sample.se)
    return judge(sample, _histogram(sample, z, SIGNIFICANT - 1, 3 * CELLS_A_BIN), p_value)


def at_any_threshold(sample: Sample) -> Finding:
    """A steeper pile past any threshold of |z|, z or −z, with Bonferroni's correction.

    The thresholds start at about 1, since an edge at zero is natural for prices, scores and rates.
    """
    z = sample.estimate / sample.se
    cells = int(min(np.abs(z).max(), LARGEST_Z) + 4) * CELLS_A_BIN
    # This start puts 1.96 on the edge of a cell, and keeps round values of z off the edges.
    counts = [_histogram(sample, side, SIGNIFICANT - 1.9, cells) for side in (np.abs(z), z, -z)]
    return judge(sample, np.vstack(counts), _scan_p_value)


def at_hard_edge(sample: Sample) -> Finding:
    """No |z| short of a threshold and a pile right at it, where noise would leave a normal tail.

    A floor is natural for a positive quantity, so the threshold must be a customary one, or have
    estimates beyond it on both sides of zero.
    """
    z, edges = sample.estimate / sample.se, np.append(CUSTOMARY, OTHER_EDGES)
    # An edge can only lie a little below the least |z| of some group.
    least = sample.groups.min(np.abs(z))
    gap, lowest = least - edges[:, None], np.abs(z) == sample.groups.broadcast(least)
    tried = np.flatnonzero(((gap >= 0) & (gap < 0.5)).any(axis=1))
    if not tried.size:
        return None
    customary = (tried < CUSTOMARY.size)[:, None]

    def sums_beyond(edge: float) -> Floats:
        y = np.minimum(np.abs(z) - edge, EDGE_WIDTH)
        near = sample.weight * (y < EDGE_WIDTH)
        return sample.sums(y < 0, near * lowest, near * (z > 0), near, near * y, near * y**2)

    def p_value(sums: Floats) -> Floats:
        short, at_floor, positive, *moments = sums.reshape(tried.size, 6, -1).swapaxes(0, 1)
        size = moments[0]
        both_sides = np.minimum(positive, size - positive) > size / 10
        # Discrete estimates pile up at their least value, and a handful of rows has no shape.
        possible = (short == 0) & (size > 5 * at_floor) & (customary | both_sides)
        evidence = np.full(size.shape, -np.inf)
        evidence[possible] = _edge_evidence(*(each[possible] for each in moments))
        # Only one customary edge can be near the least |z|, and a gap about zero is seldom natural.
        choices = np.where(customary, np.where(both_sides, 1, CUSTOMARY.size), OTHER_EDGES.size)
        return ndtr(-np.sqrt(2 * np.maximum(logsumexp(evidence - np.log(choices), axis=0), 0)))

    return judge(sample, np.vstack([sums_beyond(edge) for edge in edges[tried]]), p_value)


def likeliest_threshold(sample: Sample, groups: Ints) -> tuple[float, float]:
    """Where the density of |z| jumps most in some groups, or in all if none is named; and the
    least |z| there. A customary threshold is preferred, if rounding or chance could hide it."""
    chosen = np.isin(sample.origin, groups if groups.size else sample.origin)
    z = np.sort(np.abs(sample.estimate / sample.se)[chosen[sample.groups.code]])
    before, at, after = np.searchsorted(z, z + np.array([[-1], [0], [1]]))
    # Chance makes gaps among widely spread values, so the least value has a head start.
    jump = np.sqrt(after - at) - np.sqrt(at - before) + (at == 0)
    best = np.argmax(np.where(z >= 1, jump, -np.inf))
    edge, density = z[best], (after - at)[best]
    customary = (CUSTOMARY + 0.01).round(2)
    # Stray rows can pull a soft edge down, and chance leaves a gap of a few rows above any edge.
    below, above = 0.25 if best else 0.05 * edge, min(5 / density, 0.5)
    near = customary[(customary - below < edge) & (edge < customary + above)]
    return float(near[-1] if near.size else max(np.floor(10 * edge) / 10, 1)), float(z[0])


def _edge_evidence(size: Floats, total: Floats, squares: Floats) -> Floats:
    """The log likelihood ratio of an exponential fall from the edge to the best unit normal.

    Both are cut off at `EDGE_WIDTH`. A spread of true values only softens the normal's tail. A pile
    that a narrower normal fits better is no evidence, since overstated standard errors make one.
    """
    rate = np.geomspace(0.05, 12, 24)[:, None]
    fall = -rate * total - size * np.log(EDGE_WIDTH * exprel(-rate * EDGE_WIDTH))
    mean = total / size
    variance = np.maximum(squares / size - mean**2, 1e-6)
    sd = np.minimum(np.sqrt(variance) * np.r_[1:2:11j, np.inf][:, None, None], 1)
    shift = np.linspace(0, 3, 31)[:, None] * sd
    kept = log_ndtr((EDGE_WIDTH - mean - shift) / sd)
    curve = -(variance + shift**2) / (2 * sd**2) - np.log(np.sqrt(2 * np.pi) * sd) - kept
    ratios = fall.max(axis=0) - size * curve.max(axis=1)
    return np.where(ratios.min(axis=0) > 0, ratios[-1], -np.inf)


def _histogram(sample: Sample, z: Floats, start: float, cells: int) -> Floats:
    """(cells, groups): the counts of z in cells from `start` up."""
    cell, groups = np.floor((z - start) * CELLS_A_BIN), sample.groups
    inside = (cell >= 0) & (cell < cells)
    index = cell[inside].astype(np.intp) * groups.count + groups.code[inside]
    counts = np.bincount(index, sample.weight[inside], minlength=cells * groups.count)
    return counts.reshape(cells, -1).astype(float)


def _scan_p_value(sums: Floats) -> Floats:
    """From each group's histograms of |z|, z and −z, one after another."""
    counts = sums.reshape(3, -1, sums.shape[1])
    windows = sliding_window_view(counts, 3 * CELLS_A_BIN, axis=1)
    tried = windows[..., CELLS_A_BIN : 2 * CELLS_A_BIN].any(axis=-1)
    # Standard errors that are too large make a pile too, but a symmetric one.
    size, skewness = (values[:, : tried.shape[1]] for values in _upper_skewness(counts))
    skewed = tried & (skewness > np.maximum(0.5, 2 * np.sqrt(6 / size)))
    cells = windows[skewed].reshape(-1, 3, CELLS_A_BIN)
    p_value = np.ones(tried.shape)
    p_value[skewed] = np.where(_is_cliff(cells, jump=4), _pile_p_value(cells.sum(axis=-1).T), 1)
    return p_value.min(axis=(0, 1)) * np.maximum(tried.sum(axis=(0, 1)), 1)


def _is_cliff(cells: Floats, jump: float) -> Bools:
    """Whether counts (piles, 3 bins, cells) rise `jump`-fold at the middle bin, then fall smoothly.

    The margins in square roots allow for Poisson noise in the counts.
    """
    halves = cells.reshape(-1, 6, CELLS_A_BIN // 2).sum(axis=-1)
    before, first, second = halves[:, 1:4].T
    middle = first + second
    rises_further = second - first > middle / 10 + np.sqrt(middle)
    # A normal tail, even at z = 10, falls less than threefold from one cell to the next. What a
    # cell holds beyond that is a point mass: a value of a discrete estimate, or its floor.
    following = np.hstack([cells[:, 1, 1:], cells[:, 2, :1]])
    point_mass = np.maximum(cells[:, 1] - 3 * following, 0).sum(axis=-1)
    discrete = point_mass > np.minimum(middle / 10 + 2 * np.sqrt(middle), 0.75 * middle)
    return (first > jump * before) & ~rises_further & ~discrete


def _upper_skewness(counts: Floats) -> tuple[Floats, Floats]:
    """The number and the skewness of the values in each cell and all those above it."""
    place = np.arange(counts.shape[1], dtype=float)[:, None]
    size, *sums = (np.cumsum((counts * place**k)[:, ::-1], axis=1)[:, ::-1] for k in range(4))
    mean, square, cube = sums / size
    return size, (cube - 3 * mean * square + 2 * mean**3) / (square - mean**2) ** 1.5


def _pile_p_value(bins: Floats) -> Floats:
    """The likelihood ratio test of the bound, from the counts of the three bins."""
    lower, middle, upper = bins
    # The nearest counts within the bound move `shift` from the middle to each side.
    excess = np.maximum(middle**2 - np.e * lower * upper, 0)
    slope = 4 * middle + np.e * (lower + upper)
    shift = 2 * excess / (slope + np.sqrt(slope**2 - 4 * (4 - np.e) * excess))
    deviance = 2 * xlogy(bins, bins / (bins + np.outer([1, -2, 1], shift))).sum(axis=0)
    large = (middle > 2 * lower) & (excess > middle**2 / 3)
    return np.where(large, ndtr(-np.sqrt(deviance)), 1)
