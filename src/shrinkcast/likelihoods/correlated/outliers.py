"""Which of some correlated estimates are too far from the rest for any normal prior.

A heavy-tailed prior has a term for every set of outliers, and each term costs a dense solve. Nearly
all the posterior is on the set that stands out clearly, so only that one is given a wider prior.
"""

import numpy as np
from scipy.special import ndtri, stdtrit

from shrinkcast.numerics.arrays import Floats

FALSE_OUTLIERS = 0.002
EFFICIENCY = 0.37
"""That of a median absolute residual, as an estimate of a normal's scale."""
WIDEST = 100
"""The most that a row's loading can be, over its squared residual."""


def outlier_loadings(x: Floats, covariance: Floats, covariates: Floats) -> Floats:
    """A variance for each row. It is 0 up to Bonferroni's limit, and rises smoothly past that."""
    loadings, kept = np.zeros(x.size), np.arange(x.size)
    design = np.vstack([np.ones(x.size), covariates]).T
    # One outlier can hide a smaller one, so the search is repeated without it.
    while (df := EFFICIENCY * (kept.size - design.shape[1])) >= 1:
        z, variance = _residuals(x[kept], covariance[np.ix_(kept, kept)], design[kept])
        beyond = z**2 - stdtrit(df, FALSE_OUTLIERS / 2 / x.size) ** 2
        if not (beyond > 0).any():
            break
        loadings[kept] = np.minimum(beyond.clip(0) ** 2, WIDEST * z**2) * variance
        kept = kept[beyond <= 0]
    return loadings


def _residuals(x: Floats, covariance: Floats, design: Floats) -> tuple[Floats, Floats]:
    """Each row's z-score and variance given the others, if the true values have the least
    variance that leaves the median |z| no larger than a standard normal's."""
    noise, vectors = np.linalg.eigh(covariance)
    noise, squares = noise.clip(1e-14 * noise[-1]), vectors**2
    design = vectors.T @ (design / (np.abs(design).max(axis=0) + 1e-300))
    x, spread = vectors.T @ (x - np.median(x)), 0.0
    while True:
        root = (noise + spread) ** -0.5
        basis, sizes, _ = np.linalg.svd(design * root[:, None], full_matrices=False)
        basis = basis[:, sizes > 1e-10 * sizes[0]] * root[:, None]
        whole = squares @ root**2
        precision = whole - ((vectors @ basis) ** 2).sum(axis=1)
        # A row with a category of its own has nothing to be compared with.
        precision = np.where(precision > 1e-9 * whole, precision, np.inf)
        z = vectors @ (root**2 * x - basis @ (basis.T @ x)) / np.sqrt(precision)
        if (excess := np.median(np.abs(z)) / ndtri(0.75)) <= 1.001:
            return z, 1 / precision
        spread = (spread + np.median(noise)) * max(excess**2, 1.02) - np.median(noise)
