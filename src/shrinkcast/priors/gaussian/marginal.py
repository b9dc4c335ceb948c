"""The marginal likelihood when the true values are normal given their variances, and β is flat."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shrinkcast.model.design import Design
from shrinkcast.model.nodes import Hyperparameters, Nodes, over_scales
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Floats, Ints, triangle
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.memo import cached
from shrinkcast.numerics.quadrature import Rule
from shrinkcast.numerics.scales import UnknownScale, log_moment

ELEMENTS_AT_ONCE = 100_000
LOG_TWO_PI = np.log(2 * np.pi)


@dataclass(frozen=True)
class GaussianMarginal:
    """The `Sums` of some groups of like size, with a leading axis of groups."""

    groups: Ints
    variances: Floats
    terms: Floats
    zero_columns: Floats
    correlated: StandardisedRows | None = None
    """Then the sums only guide the integration, and the full covariance gives the marginal."""
    scale: UnknownScale | None = None
    """An unknown λ multiplies the prior's variances too, and so has a closed form."""
    added_df: Floats | None = None
    """What the estimates add to its degrees of freedom."""

    def __call__(self, which: Ints, *variances: Floats) -> tuple[Floats, Floats]:
        """log m of the groups `which`, at a grid of the prior's variances, and values for `nodes`.

        With t the noise plus the prior variance of a row, and G = Σ z z′/t,
        −2 log m = Σ log 2πt + min_β Σ (x − z′β)²/t + log det G − q log 2π.
        """
        log_height, rss, values = self.parts(which, *variances)
        if self.scale is None or self.added_df is None:
            return (log_height - rss / 2).reshape(variances[0].shape), values
        df, squares, added = (each[which] for each in (*self.scale, self.added_df))
        log_marginal = log_height + log_moment(df, squares, added, rss)
        estimate = (squares + rss) / (df + added)
        return log_marginal.reshape(variances[0].shape), np.dstack([values, estimate])

    def parts(self, which: Ints, *variances: Floats) -> tuple[Floats, Floats, Floats]:
        """With λ = 1: log m but for the residual sum of squares, that sum, and the values."""
        nodes = np.empty((which.size, 1 + len(variances), variances[0].size // which.size))
        nodes[:, 0] = 1
        for place, variance in enumerate(variances, 1):
            nodes[:, place] = variance.reshape(which.size, -1)
        log_variances, sums = self._weighted_sums(which, nodes)
        coefficients, covariance, log_det, rss = self._regress(which, sums)
        log_height = (log_variances + log_det + self._log_constant[which]) * -0.5
        return log_height, rss, np.concatenate([nodes[:, 1:], coefficients, covariance], axis=1).mT

    @cached
    def _log_constant(self) -> Floats:
        rank = (1 - self.zero_columns).sum(axis=1, keepdims=True)
        return LOG_TWO_PI * (self.terms[:, :1].sum(axis=2) - rank)

    def _weighted_sums(self, which: Ints, nodes: Floats) -> tuple[Floats, Floats]:
        """Σ log t, and the sums of products of z and x over t, with a last axis of nodes."""
        if self.correlated is not None:
            return _correlated_sums(self.correlated, nodes)
        variances, terms = self.variances[which].mT, self.terms[which]
        sums = np.empty((*terms.shape[:2], nodes.shape[2]))
        step = max(ELEMENTS_AT_ONCE // (which.size * terms.shape[2]), 1)
        for begin in range(0, nodes.shape[2], step):
            part = np.s_[..., begin : begin + step]
            total, own = variances @ nodes[part], sums[part]
            np.matmul(terms[:, 1:], 1 / total, out=own[:, 1:])
            np.matmul(terms[:, :1], np.log(total, out=total), out=own[:, :1])
        return sums[:, 0], sums[:, 1:]

    def _regress(self, which: Ints, sums: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """β, its flattened covariance, log det G and the residual sum, from weighted products."""
        q = self.zero_columns.shape[1]
        if q == 1 and not self.zero_columns.any():
            # LAPACK's overhead on so many 1 × 1 matrices would be a third of a small fit.
            covariance = 1 / sums[:, :1]
            coefficients, log_det = covariance * sums[:, 1:2], np.log(sums[:, 0])
            explained = coefficients[:, 0] * sums[:, 1]
        else:
            place = triangle(q + 1)[2]
            gram, moments = sums.mT[:, :, place[:q, :q]], sums.mT[:, :, place[q, :q]]
            gram[:, :, range(q), range(q)] *= 1 + 1e-14
            gram[:, :, range(q), range(q)] += self.zero_columns[which, None]
            inverse, log_det = np.linalg.inv(gram), np.linalg.slogdet(gram)[1]
            beta = np.einsum("gkab,gkb->gka", inverse, moments)
            # The sum of squares at this β, so that the inverse's rounding enters only squared.
            explained = np.vecdot(beta, 2 * moments - np.einsum("gkab,gkb->gka", gram, beta))
            covariance = np.asarray(inverse, float).reshape(*log_det.shape, q * q).mT
            coefficients = beta.mT
        return coefficients, covariance, log_det, np.maximum(sums[:, -1] - explained, 0)

    def rough_variance(self) -> tuple[Floats, Floats]:
        """A moment estimate of a common prior variance, and the sd of its log."""
        noise, count = self.variances[:, 0], self.terms[:, 0]
        weight = 1 / (noise + 1) ** 2
        information = np.vecdot(weight, count)
        excess = np.vecdot(weight, self.terms[:, -1] - count * noise) / information
        floor = np.sqrt(2 / information)
        variance = np.hypot(np.maximum(excess, 0), floor)
        return variance, np.minimum(floor * (1 + 1 / variance), 1)

    def nodes(self, rule: Rule, design: Design) -> Nodes:
        """With an unknown scale, these are in units of λ, whose estimate they hold."""
        k, q = self.variances.shape[1] - 1, self.zero_columns.shape[1]
        flat, ends = rule.values.T.copy(), (0, k, k + q, k + q + q * q, None)
        variances, beta, covariance, factor = (flat[a:b] for a, b in pairwise(ends))
        values = Hyperparameters(
            variances, beta, covariance=covariance, noise_factor=factor if factor.size else None
        )
        groups = Groups(self.groups[rule.problem], design.count.size)
        return Nodes.of(groups, rule.weight, values, design.has_intercept)

    def over_scales(self, nodes: Nodes) -> Nodes:
        """With an unknown scale, each node becomes several, one for each value of λ given it."""
        if self.scale is None or self.added_df is None:
            return nodes
        df = np.zeros(nodes.groups.count)
        df[self.groups] = (self.scale.df + self.added_df)[:, 0]
        df = df[nodes.groups.code]
        return Nodes.join(
            [over_scales(nodes.take(np.flatnonzero(df == each)), each) for each in np.unique(df)]
        )


def _correlated_sums(rows: StandardisedRows, nodes: Floats) -> tuple[Floats, Floats]:
    from scipy.linalg import cholesky, solve_triangular

    assert rows.covariance is not None
    columns, diagonal = np.vstack([rows.design, rows.x]).T, np.diag_indices(rows.x.size)
    first, second, _ = triangle(columns.shape[1])
    nodes = nodes.mT
    log_det, sums = np.empty(nodes.shape[:2]), np.empty((*nodes.shape[:2], first.size))
    for node in np.ndindex(log_det.shape):
        total = rows.covariance.copy()
        total[diagonal] += nodes[node][1:] @ rows.shape
        root = cholesky(total.T, lower=True, overwrite_a=True, check_finite=False)
        white = solve_triangular(root, columns, lower=True, check_finite=False)
        log_det[node], sums[node] = (
            2 * np.log(root.diagonal()).sum(),
            (white.T @ white)[first, second],
        )
    return log_det, sums.mT
