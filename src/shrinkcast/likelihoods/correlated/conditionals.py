"""The multivariate normal that correlated units follow at each node.

In coordinates θ, with μ = T θ, let N be the noise and A the prior's variance. With
the shrinkage matrix P = N (N + A)⁻¹, θ has the mean x − P (x − Z β̂) and the covariance
P A + P Z Σ Z′ P′.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from shrinkcast.model.nodes import Nodes, square_roots
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Floats, Ints


class Conditionals(ABC):
    """Results are for θ, or for rows of a matrix times θ."""

    def __init__(self, nodes: Nodes, rows: StandardisedRows) -> None:
        self.weight, self.x, self.design = nodes.weight, rows.x, rows.design
        values, count = nodes.values, nodes.weight.size
        self.factor = np.ones(count) if values.noise_factor is None else values.noise_factor[0]
        self.variance = values.variances.T @ rows.shape
        self.residual = rows.x - values.coefficients.T @ rows.design
        self.roots = np.zeros((count, len(rows.design), 0))
        """Square roots of Σ, the covariance of the coefficients."""
        if values.covariance is not None:
            roots = square_roots(values.covariance_matrices())
            self.roots = roots[:, :, roots.any(axis=(0, 1))]

    @abstractmethod
    def moments(self, matrix: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of each row of matrix · θ, as (nodes, rows)."""

    @abstractmethod
    def covariance(self, nodes: Ints) -> Floats:
        """Σ weight · Cov(θ | node), over some nodes."""

    @abstractmethod
    def draw(self, node: int, count: int, generator: np.random.Generator) -> Floats:
        """(count, units) draws of θ."""


class DiagonalConditionals(Conditionals):
    """N is diagonal, so a node costs no more than multiplying by the matrix."""

    def __init__(self, nodes: Nodes, rows: StandardisedRows) -> None:
        super().__init__(nodes, rows)
        self.shrinkage = 1 / (1 + self.variance / np.outer(self.factor, rows.noise))
        self.mean, self.own = (
            self.x - self.shrinkage * self.residual,
            self.shrinkage * self.variance,
        )

    def _loadings(self, nodes: Ints | slice) -> Iterator[Floats]:
        """The columns of P Z √Σ, each as (nodes, rows)."""
        for column in self.roots[nodes].transpose(2, 0, 1):
            yield self.shrinkage[nodes] * (column @ self.design)

    def moments(self, matrix: Floats) -> tuple[Floats, Floats]:
        variance = self.own @ (matrix**2).T
        for loading in self._loadings(slice(None)):
            variance += (loading @ matrix.T) ** 2
        return self.mean @ matrix.T, variance

    def covariance(self, nodes: Ints) -> Floats:
        total = np.diag(self.weight[nodes] @ self.own[nodes])
        for loading in self._loadings(nodes):
            total += (loading.T * self.weight[nodes]) @ loading
        return total

    def draw(self, node: int, count: int, generator: np.random.Generator) -> Floats:
        error = generator.standard_normal((count, self.roots.shape[2])) @ self.roots[node].T
        own = np.sqrt(self.own[node]) * generator.standard_normal((count, self.x.size))
        return self.mean[node] + own + self.shrinkage[node] * (error @ self.design)


class DenseConditionals(Conditionals):
    """N is a full matrix, so every node needs a solve of its own."""

    def __init__(self, nodes: Nodes, rows: StandardisedRows) -> None:
        super().__init__(nodes, rows)
        assert rows.covariance is not None
        self.noise = rows.covariance

    def _times_shrinkage(self, node: int, matrix: Floats) -> Floats:
        """matrix · P."""
        from scipy.linalg import cho_factor, cho_solve

        total = self.noise + np.diag(self.variance[node] / self.factor[node])
        root = cho_factor(total, overwrite_a=True, check_finite=False)
        return cho_solve(root, matrix.T, check_finite=False).T

    def _normal(self, node: int) -> tuple[Floats, Floats]:
        shrinkage = self._times_shrinkage(node, self.noise)
        loading = shrinkage @ self.design.T @ self.roots[node]
        return self.x - shrinkage @ self.residual[node], shrinkage * self.variance[
            node
        ] + loading @ loading.T

    def moments(self, matrix: Floats) -> tuple[Floats, Floats]:
        mean, variance = np.empty((2, self.weight.size, len(matrix)))
        noisy, raw = matrix @ self.noise, matrix @ self.x
        for node in range(self.weight.size):
            shrinkage = self._times_shrinkage(node, noisy)
            loading = shrinkage @ self.design.T @ self.roots[node]
            mean[node] = raw - shrinkage @ self.residual[node]
            variance[node] = (shrinkage * matrix) @ self.variance[node] + (loading**2).sum(axis=1)
        return mean, variance

    def covariance(self, nodes: Ints) -> Floats:
        return sum((self.weight[k] * self._normal(k)[1] for k in nodes), 0 * self.noise)

    def draw(self, node: int, count: int, generator: np.random.Generator) -> Floats:
        return generator.multivariate_normal(
            *self._normal(node), count, check_valid="ignore", method="eigh"
        )
