"""Fewer nodes with the same expectations."""

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints


def recombine(weight: Floats, features: Floats, tolerance: float) -> tuple[Ints, Floats]:
    """Pick nodes, and positive weights for them, that keep the mean of every feature.

    `features` is (nodes, m). If they span r dimensions to within `tolerance`, then r + 1
    nodes are enough (Carathéodory), and non-negative least squares finds them. Should it
    miss the tolerance, all the nodes are kept.

    >>> t = np.linspace(-1, 1, 50)
    >>> kept, weight = recombine(np.full(50, 1 / 50), np.c_[t, t**2], 1e-9)
    >>> kept.size, bool(np.isclose(weight @ t[kept] ** 2, np.mean(t**2)))
    (3, True)
    """
    from scipy.optimize import nnls  # slow to import, and only large tables need it

    centred = features - weight @ features
    root = np.sqrt(weight)
    directions, sizes, _ = np.linalg.svd(centred * root[:, None], full_matrices=False)
    system = np.vstack([root, directions[:, sizes > tolerance].T])
    try:
        # Columns keep their factor √weight, which steers the choice to the bulk of the mass.
        thinned = nnls(system, np.eye(len(system))[0], maxiter=50 * weight.size)[0] * root
    except RuntimeError:
        thinned = weight
    thinned = thinned / thinned.sum()
    if not np.abs(thinned @ centred).max() <= 5 * tolerance:
        thinned = weight
    kept = np.flatnonzero(thinned)
    return kept, thinned[kept]
