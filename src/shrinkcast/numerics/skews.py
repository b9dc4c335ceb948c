"""A change of coordinates that makes a density with one long tail nearly symmetric."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.modes import Modes

BEND = 3.0
"""The width over which the slope changes. A density much narrower than this is left as it is."""


class Skew(NamedTuple):
    """y = pivot + u − b (√(BEND² + u²) − BEND), the skew of Jones and Pewsey (2009).

    Its slope falls from 1 + b to 1 − b. So it evens out exponential tails whose rates are in the
    ratio (1 − b) : (1 + b), such as those of the log of a variance that may be almost zero.
    """

    pivot: Floats
    """(problems, n, 1)."""
    amount: Floats
    """b, as (n, 1)."""

    def original(self, problems: Ints, u: Floats) -> tuple[Floats, Floats]:
        """y at (problems, n, k) points u, and the log of the Jacobian."""
        b, root = self.amount.astype(u.dtype), np.sqrt(BEND**2 + u * u)
        origin = (self.pivot[problems] + self.amount * BEND).astype(u.dtype)
        return origin + u - b * root, np.log(1 - b * u / root).sum(axis=1)

    def of_modes(self, modes: Modes) -> Modes:
        """The modes in u, after a last Newton step that allows for the Jacobian."""
        b = self.amount.T
        y = modes.point - self.pivot.mT - b * BEND
        u = (y + b * np.sqrt(y * y + (1 - b * b) * BEND**2)) / (1 - b * b)
        root = np.sqrt(BEND**2 + u * u)
        slope = 1 - b * u / root
        curvature = modes.curvature * slope[..., None] * slope[..., None, :]
        gradient = modes.gradient * slope - b * BEND**2 / (root**3 * slope)
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        u += step / np.maximum(np.sqrt(np.vecdot(step, gradient)), 1)[..., None]
        height = modes.height + np.log(slope).sum(axis=2)
        return Modes(u.astype(modes.point.dtype), height, 0 * gradient, curvature)
