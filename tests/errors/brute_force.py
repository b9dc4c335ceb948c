"""Posteriors by dense linear algebra on a plain grid, sharing no code with the package."""

import numpy as np
from scipy import special, stats


class Grid:
    """μ = offset + Z β + N(0, A), over a list of (log prior weight, A, λ), with x ~ N(μ, λ V)."""

    def __init__(self, x, cov, design, nodes, offset=0):
        log_prior, spread, self.factor = (np.array(part) for part in zip(*nodes, strict=True))
        noise = self.factor[:, None, None] * cov
        precision = np.linalg.inv(noise + spread)
        gram = design.T @ precision @ design
        projected = precision - precision @ design @ np.linalg.inv(gram) @ design.T @ precision
        pulled = projected @ (x - offset)
        dets = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(gram)[1]
        log_weight = log_prior + (dets - pulled @ (x - offset)) / 2
        self.log_marginal = special.logsumexp(log_weight)
        self.weight = np.exp(log_weight - self.log_marginal)
        self.means = x - (noise @ pulled[..., None])[..., 0]
        self.covs = noise - noise @ projected @ noise

    def moments(self, matrix, following=0):
        """The mean and sd of matrix · (μ + N(0, λ following))."""
        means, variances = self._given(matrix, following)
        mean = self.weight @ means
        return mean, np.sqrt(self.weight @ (variances + (means - mean) ** 2))

    def cdf(self, y, matrix, following=0):
        means, variances = self._given(matrix, following)
        return self.weight @ stats.norm.cdf(y, means, np.sqrt(np.maximum(variances, 1e-30)))

    def _given(self, matrix, following):
        covs = self.covs + self.factor[:, None, None] * following
        return self.means @ matrix.T, np.einsum("ra,kab,rb->kr", matrix, covs, matrix)

    def joint_logpdf(self, y, following):
        seen = ~np.isnan(y)
        covs = (self.covs + self.factor[:, None, None] * following)[:, seen][:, :, seen]
        gap = (y - self.means)[:, seen, None]
        misfit = (gap * np.linalg.solve(covs, gap)).sum(axis=(1, 2))
        logs = -(np.linalg.slogdet(2 * np.pi * covs)[1] + misfit) / 2
        return special.logsumexp(logs, b=self.weight)


def gap_of(cov, following):
    return cov @ np.linalg.inv(cov + following) @ cov


def spherical(cov, following, log_mixing=lambda t: 0, scales=((0, 1),), step=0.25):
    """The paper's priors, with each (log weight, λ) of `scales`."""
    gap = gap_of(cov, following)
    metric = gap * np.linalg.eigvals(np.linalg.solve(gap, cov)).real.max()
    return [
        (log_mixing(t) + np.log(t) + log_weight, t * factor * metric, factor)
        for t in np.exp(np.arange(-22, 40, step))
        for log_weight, factor in scales
    ]


def guarded(cov, following, scales=((0, 1),), step=0.5):
    gap = gap_of(cov, following)
    d = gap / np.linalg.eigvalsh(gap)[-1]
    c, unit = np.eye(len(d)) - d, np.median(np.sqrt(np.diag(cov))) ** 2
    return [
        (np.log(a * np.sqrt(b) / (1 + b)) + log_weight, factor * unit * (a * d + b * c), factor)
        for a in np.exp(np.arange(-14, 16, step))
        for b in np.exp(np.arange(-26, 12, step))
        for log_weight, factor in scales
    ]


def capped(cov, step=1.0):
    """The default prior's guard around a normal bulk, with its spike and slab for a."""
    unit = np.median(np.sqrt(np.diag(cov))) ** 2
    v = np.diag(cov) / unit
    d, chance = np.minimum(v, 1), 0.05 / np.sqrt(v.max())
    slab = [
        (chance * step * np.sqrt(a) / (1 + a) / np.pi, a) for a in np.exp(np.arange(-12, 12, step))
    ]
    return [
        (
            np.log(s * np.sqrt(b) / (1 + b) * mass),
            unit * np.diag(s * d + b * (1 - d) + a * (v - d)),
            1,
        )
        for s in np.exp(np.arange(-10, 10, step / 2))
        for b in np.exp(np.arange(-14, 10, step))
        for mass, a in [(1 - chance, 0), *slab]
    ]


def unknown_scale(df, power=0, step=0.25):
    """λ = df/χ² on a grid, with its density multiplied by λ to some power."""
    factors = np.exp(np.arange(-4, 9, step))
    log_density = stats.invgamma.logpdf(factors, df / 2, scale=df / 2)
    return list(zip(log_density + (1 + power) * np.log(factors), factors, strict=True))
