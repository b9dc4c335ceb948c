"""The modes of many log densities, found together from several starts each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints

MOST_STEPS = 300
LONGEST_STEP = 2.0
DAMPING = 0.5
HOPELESS = 15.0

Derivatives = Callable[[Ints, Floats], tuple[Floats, Floats, Floats]]
"""(problems (m,), points (m, n)) → log density (m,), gradient (m, n), curvature (m, n, n).

The curvature is any positive definite stand-in for minus the Hessian, such as the Fisher
information plus the prior's. A problem may be listed more than once.
"""


class Modes(NamedTuple):
    """Places to start sampling from, with leading axes (problems, modes). Twins are harmless."""

    point: Floats
    height: Floats
    gradient: Floats
    curvature: Floats

    def highest(self) -> Floats:
        """Each problem's highest point."""
        return self.point[np.arange(len(self.point)), self.height.argmax(axis=1)]


def find_modes(derivatives: Derivatives, starts: Floats, tolerance: float = 0.1) -> Modes:
    """Take damped Newton steps from `starts`, of shape (problems, starts, n).

    A search stops when its next step promises under `tolerance` nats, when it has no prospect
    of nearing its problem's best, or when it is as near to a higher search as a typical draw
    from there would be. No coordinate moves by more than 2 in a step, so scale them to suit.
    Each problem's answer is independent of the others.

    >>> bowl = lambda problems, t: (-((t - 3) ** 2).sum(1) / 2, 3 - t, np.ones((len(t), 1, 1)))
    >>> find_modes(bowl, np.zeros((1, 1, 1)), 1e-6).highest().round(2).tolist()
    [[3.0]]
    """
    problems, each, n = starts.shape
    problem = np.arange(problems).repeat(each)
    point = starts.reshape(-1, n).copy()
    height, gradient, curvature = derivatives(problem, point)
    stride = np.ones(problem.size)
    live = np.arange(problem.size)
    searches = live.reshape(problems, each)
    identity = np.eye(n)
    for _ in range(MOST_STEPS):
        # Damping holds back the flat directions, where the curvature says least.
        caution = np.minimum(stride[live], 1)
        damping = (DAMPING / caution)[:, None, None] * identity
        newton = np.linalg.solve(curvature[live] + damping, gradient[live, :, None])[:, :, 0]
        rise, rivals = np.vecdot(newton, gradient[live]), searches[problem[live]]
        behind = height[rivals].max(axis=1) - height[live]
        going = (rise * np.maximum(caution, 0.3) > 2 * tolerance) & (behind < HOPELESS + 10 * rise)
        if not going.any():
            break
        gap = point[live, None] - point[rivals]
        near = np.vecdot(gap, (curvature[rivals] @ gap[..., None])[..., 0]) < n
        going &= ~(near & (height[rivals] > height[live, None])).any(axis=1)
        live, newton, rise = live[going], newton[going], rise[going]
        if live.size == 0:
            break
        length = np.minimum(stride[live], LONGEST_STEP / np.abs(newton).max(axis=1))
        trial = point[live] + length[:, None] * newton
        found = derivatives(problem[live], trial)
        achieved = (found[0] - height[live]) / (rise * length)
        stride[live] = length * np.where(achieved > 0.7, 2.5, np.where(achieved > 0.2, 1, 0.35))
        better = achieved > 0
        moved = live[better]
        for kept, new in zip((point, height, gradient, curvature), (trial, *found), strict=True):
            kept[moved] = new[better]
    ends = point, height, gradient, curvature
    return Modes(*(array.reshape(problems, each, *array.shape[1:]) for array in ends))
