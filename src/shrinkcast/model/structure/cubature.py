"""A few values of θ that stand for its posterior.

The posterior is approximated by a normal, which starts at the mode. It is then moved and scaled to
raise the variational bound (Opper and Archambeau, 2009), so that it follows a variance's long tail
where the mode does not. The values are one standard deviation out along every axis at once.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import hadamard

from shrinkcast.model.structure.layout import Layout
from shrinkcast.model.structure.sites import Cavities, Sites
from shrinkcast.model.structure.solver import Solver
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.modes import find_modes

MOST_POINTS = 8
MOST_STEPS = 3
TOLERANCE = 0.01
"""In nats for each coordinate."""
WIDEST_SPREAD, LONGEST_STEP = 1.5, 1.0


class Cubature(NamedTuple):
    centre: Floats
    root: Floats
    """A square root of the normal's covariance. With no rows, the centre is the only point."""

    @property
    def signs(self) -> Floats:
        """(points, coordinates). The columns sum to 0, and are orthogonal until they run out."""
        size = len(self.root)
        count = min(1 << size.bit_length(), MOST_POINTS)
        return hadamard(count)[:, 1 + np.arange(size) % (count - 1)].astype(float)

    @property
    def points(self) -> Floats:
        return self.centre + self.signs @ self.root

    def cavities(self, layout: Layout, sites: Sites) -> Cavities:
        return Cavities.mixed([Solver(layout, at, sites).cavities() for at in self.points])


def at_mode(layout: Layout, sites: Sites, start: Floats) -> tuple[Cubature, Solver]:
    """Laplace's approximation, and the model at its centre."""
    best: tuple[float, Solver] | None = None

    def derivatives(_: Ints, points: Floats) -> tuple[Floats, Floats, Floats]:
        nonlocal best
        solver = Solver(layout, points[0], sites)
        height, gradient, curvature = _log_posterior(solver)
        if best is None or height > best[0]:
            best = height, solver
        return np.array([height]), gradient[None], (np.diag(curvature) + solver.information())[None]

    mode = find_modes(derivatives, start[None, None], TOLERANCE * start.size)
    values, axes = np.linalg.eigh(mode.curvature[0, 0])
    assert best is not None
    # The symmetric root does not depend on the signs or the order of the eigenvectors.
    return Cubature(mode.point[0, 0], axes / np.sqrt(np.maximum(values, 0.01)) @ axes.T), best[1]


def refined(laplace: Cubature, layout: Layout, sites: Sites) -> tuple[Cubature, Cavities]:
    """The best of a few Newton steps from there, and the cavities averaged over its points."""
    rule, spread, size, tried = laplace, 1.0, laplace.centre.size, []
    for _ in range(MOST_STEPS):
        heights, gradients, cavities = zip(
            *(_at(layout, sites, at) for at in rule.points), strict=True
        )
        tried.append((np.mean(heights) + size * np.log(spread), rule, Cavities.mixed(cavities)))
        slopes = np.array(gradients) @ rule.root
        mean, curvature = slopes.mean(axis=0), max(-(slopes * rule.signs).mean(), 0.5)
        if mean @ mean / 2 + size * (curvature - 1 - np.log(curvature)) / 2 < TOLERANCE * size:
            break
        move = rule.root @ mean / max(curvature, 1, np.abs(mean).max() / LONGEST_STEP)
        # A steep slope means that the points have left a thin curved ridge, such as that of two
        # variances of which only the sum is known. They are then drawn in, and not moved.
        spread = min(spread / np.sqrt(curvature), WIDEST_SPREAD)
        rule = Cubature(rule.centre + move * (curvature < 2), laplace.root * spread)
    return max(tried, key=lambda each: each[0])[1:]


def _at(layout: Layout, sites: Sites, theta: Floats) -> tuple[float, Floats, Cavities]:
    solver = Solver(layout, theta, sites)
    return *_log_posterior(solver)[:2], solver.cavities()


def _log_posterior(solver: Solver) -> tuple[float, Floats, Floats]:
    """Its value and gradient, and the diagonal of the prior's curvature."""
    height, gradient, curvature = solver.layout.variances.log_prior(solver.theta)
    return height + solver.log_likelihood(), gradient + solver.gradient(), curvature
