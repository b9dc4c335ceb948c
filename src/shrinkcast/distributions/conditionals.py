"""The multivariate normal that correlated units follow at each node.

In coordinates θ, with μ = T θ, let N be the noise and A = a d + b c the prior's variance. With
the pull P = N (N + A)⁻¹, θ has the mean x − P (x − Z β̂) and the covariance P A + P Z Σ Z′ P′.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from shrinkcast.distributions.nodes import Nodes, Units, square_roots
from shrinkcast.numerics.arrays import Floats, Ints


class Conditionals(ABC):
    """Results are for θ, or for rows of a matrix times θ."""

    def __init__(self, nodes: Nodes, units: Units) -> None:
        self.weight, self.x, self.design = nodes.weight, units.x, units.design
        self.factor = np.ones(self.weight.size) if nodes.noise is None else nodes.noise
        self.spread = nodes.spread @ units.shape
        self.residual = units.x - nodes.coefficients @ units.design
        self.roots = np.zeros((self.weight.size, len(units.design), 0))
        """Square roots of Σ, the covariance of the coefficients."""
        if nodes.covariance is not None and nodes.covariance.size:
            roots = square_roots(nodes.covariance)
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

    def __init__(self, nodes: Nodes, units: Units) -> None:
        super().__init__(nodes, units)
        self.pull = 1 / (1 + self.spread / np.outer(self.factor, units.noise))
        self.mean, self.own = self.x - self.pull * self.residual, self.pull * self.spread

    def _loadings(self, nodes: Ints | slice) -> Iterator[Floats]:
        """The columns of P Z √Σ, each as (nodes, units)."""
        for column in self.roots[nodes].transpose(2, 0, 1):
            yield self.pull[nodes] * (column @ self.design)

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
        return self.mean[node] + own + self.pull[node] * (error @ self.design)


class DenseConditionals(Conditionals):
    """N is a full matrix, so every node needs a solve of its own."""

    def __init__(self, nodes: Nodes, units: Units, noise: Floats) -> None:
        super().__init__(nodes, units)
        self.noise = noise

    def _pulled(self, node: int, matrix: Floats) -> Floats:
        """matrix · P."""
        from scipy.linalg import cho_factor, cho_solve

        total = self.noise + np.diag(self.spread[node] / self.factor[node])
        root = cho_factor(total, overwrite_a=True, check_finite=False)
        return cho_solve(root, matrix.T, check_finite=False).T

    def _normal(self, node: int) -> tuple[Floats, Floats]:
        pull = self._pulled(node, self.noise)
        loading = pull @ self.design.T @ self.roots[node]
        return self.x - pull @ self.residual[node], pull * self.spread[node] + loading @ loading.T

    def moments(self, matrix: Floats) -> tuple[Floats, Floats]:
        mean, variance = np.empty((2, self.weight.size, len(matrix)))
        noisy, raw = matrix @ self.noise, matrix @ self.x
        for node in range(self.weight.size):
            pull = self._pulled(node, noisy)
            loading = pull @ self.design.T @ self.roots[node]
            mean[node] = raw - pull @ self.residual[node]
            variance[node] = (pull * matrix) @ self.spread[node] + (loading**2).sum(axis=1)
        return mean, variance

    def covariance(self, nodes: Ints) -> Floats:
        return sum((self.weight[k] * self._normal(k)[1] for k in nodes), 0 * self.noise)

    def draw(self, node: int, count: int, generator: np.random.Generator) -> Floats:
        return generator.multivariate_normal(
            *self._normal(node), count, check_valid="ignore", method="eigh"
        )
