"""A target as an affine subspace of x/se, where the noise is spherical."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkcast.model.targets import Subspace, Toward
from shrinkcast.numerics.arrays import Floats
from shrinkcast.paper.setting import Setting

RANK_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Target:
    offset: Floats
    basis: Floats
    """Orthonormal columns."""

    @classmethod
    def of(cls, toward: Toward, setting: Setting) -> Target:
        target, se = setting.target(toward), setting.se
        if isinstance(target, Subspace):
            return cls(target.offset / se, orthonormal(target.basis / se[:, None]))
        if target is None:
            return cls(0 * se, orthonormal(1 / se[:, None]))
        return cls(target / se, np.empty((se.size, 0)))

    @property
    def free(self) -> int:
        return len(self.basis) - self.basis.shape[1]

    @property
    def free_share(self) -> Floats:
        """How much of each coordinate's direction points away from the target."""
        return 1 - (self.basis**2).sum(axis=1)

    def across(self, directions: Floats) -> Floats:
        """The part of each direction that is perpendicular to the target."""
        return directions - directions @ self.basis @ self.basis.T

    def residual(self, z: Floats) -> Floats:
        """z − P z, as in equation (34)."""
        return self.across(z - self.offset)


def orthonormal(columns: Floats) -> Floats:
    """A basis of the columns' span."""
    size = np.abs(columns).max(axis=0)
    columns = columns[:, size > 0] / size[size > 0]
    if columns.shape[1] < 2:
        return columns / np.linalg.norm(columns, axis=0)
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, lengths > RANK_TOLERANCE * np.sqrt(len(columns))]
