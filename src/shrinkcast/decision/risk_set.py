"""The risk set of a problem with two states."""

import numpy as np

from shrinkcast.numerics.arrays import Floats


def risk_polygon(likelihood: Floats, loss: Floats) -> Floats:
    """The corners of the set of all risk pairs, anticlockwise from the leftmost.

    Each outcome contributes the convex hull of the actions' losses, stretched by its two
    probabilities. The set is the sum of these hulls, so its edges are theirs, sorted by direction.
    """
    points = np.unique(loss.T, axis=0)
    start, sides = points[0], []
    for chain in (_lower_hull(points), _lower_hull(points[::-1])):
        edges = (likelihood.T[:, None, :] * np.diff(chain, axis=0)).reshape(-1, 2)
        sides.append(edges[edges.any(axis=1)])
    lower, upper = sides
    # The lower edges all point right, and the upper ones left.
    lower = lower[np.argsort(np.arctan2(lower[:, 1], np.abs(lower[:, 0])))]
    upper = upper[np.argsort(np.arctan2(-upper[:, 1], np.abs(upper[:, 0])))]
    return np.vstack([start, lower, upper[:-1]]).cumsum(axis=0)


def _lower_hull(ordered: Floats) -> Floats:
    """Andrew's monotone chain, which unlike Qhull accepts points on one line."""
    chain: list[complex] = []
    for point in (ordered @ [1, 1j]).tolist():
        while (
            len(chain) > 1 and ((chain[-1] - chain[-2]).conjugate() * (point - chain[-1])).imag <= 0
        ):
            chain.pop()
        chain.append(point)
    return np.c_[np.real(chain), np.imag(chain)]
