"""Tests for estimates that were reported only if they passed a threshold of z = x/se.

Whatever the true values, z has a mixture of unit normals for its density, so the chances of three
adjacent bins of unit width obey middle² ≤ e · lower · upper. A table of strong true effects obeys
that bound, however many of them are significant. Selection breaks it, by emptying the lower bin.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr, xlogy

from shrinkcast.fit.diagnostics.sample import Sample
from shrinkcast.fit.diagnostics.signs import Finding, judge
from shrinkcast.numerics.arrays import Floats

SIGNIFICANT = 1.96
CELLS_A_BIN = 10
"""Thresholds are tried a tenth of a standard error apart."""
LARGEST_Z = 100
FEWEST_CELLS = 3
"""A bin whose rows all lie in fewer cells than this is a mark of rounding, not of selection."""


def at_usual_threshold(sample: Sample) -> Finding:
    """A pile of estimates just past |z| = 1.96, steeper than noise allows."""
    place = np.floor(np.abs(sample.estimate / sample.se) - SIGNIFICANT)
    return judge(sample, sample.sums(*(place == bin for bin in (-1, 0, 1))), _pile_p_value)


def at_any_threshold(sample: Sample) -> Finding:
    """The same pile past any threshold of |z|, z or −z, with Bonferroni's correction."""
    z, groups = sample.estimate / sample.se, sample.groups
    # The cells start just below −1, so that their edges avoid the z of round numbers.
    position = (np.array([np.abs(z), z, -z]) + 1.004) * CELLS_A_BIN
    cell = np.floor(np.clip(position, -1, LARGEST_Z * CELLS_A_BIN)).astype(np.intp)
    cells = cell.max() + 3 * CELLS_A_BIN
    index = (np.arange(3)[:, None] * cells + cell) * groups.count + groups.code
    histograms = np.bincount(index[cell >= 0], minlength=3 * cells * groups.count)
    return judge(sample, histograms.reshape(3 * cells, -1).astype(float), _scan_p_value)


def _scan_p_value(sums: Floats) -> Floats:
    """From each group's histograms of |z|, z and −z, one after another."""
    counts = sums.reshape(3, -1, sums.shape[1])
    starts = counts.shape[1] - 3 * CELLS_A_BIN + 1

    def three_bins(values: Floats) -> Floats:
        """(3, directions, thresholds, groups): the sums over the bins around each threshold."""
        bins = sliding_window_view(values, CELLS_A_BIN, axis=1).sum(axis=-1)
        return np.array([bins[:, k * CELLS_A_BIN :][:, :starts] for k in range(3)])

    bins = three_bins(counts)
    tried = three_bins(np.sign(counts))[1] >= FEWEST_CELLS
    # No |z| is negative, so the bound needs a lower bin that starts at 0 or later.
    tried[0, :CELLS_A_BIN] = False
    # Standard errors that are too large make a pile too, but a symmetric one with no sharp edge.
    size, skewness = (values[:, :starts] for values in _upper_skewness(counts))
    edged = tried & (skewness > np.maximum(0.5, 2 * np.sqrt(6 / size)))
    p_value = np.ones(tried.shape)
    p_value[edged] = _pile_p_value(bins[:, edged])
    return p_value.min(axis=(0, 1)) * np.maximum(tried.sum(axis=(0, 1)), 1)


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
