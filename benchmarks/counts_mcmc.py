"""The model for counts, written afresh from docs/models.md, and a sampler that shares no code.

A population of Metropolis chains starts from the prior. The likelihood is switched on by degrees,
with resampling, so the chains find the modes and weigh them without any help from the package.
Two clusters can trade the roles of bulk and slab, so the last stage also jumps between the two.
"""

import numpy as np
from scipy import optimize, special, stats

STEPS_A_STAGE, LAST_STEPS, KEPT_EVERY = 5, 60, 6


def trend_of(size):
    """Log size on [−1, 1], and held at each end as the manual says."""
    offset = np.log(size) - np.median(np.log(size))
    reach = 3 * stats.median_abs_deviation(offset, scale="normal") + 1e-9
    down, up = (
        side[side > reach].mean() if (side > reach).sum() >= 3 else side[side <= reach].max()
        for side in (-offset, offset)
    )
    return 2 * (offset.clip(-down, up) + down) / (up + down) - 1


class Model:
    """A point is α, the slopes, logit w, m, log √T, log √K, log σ and, with a trend, log √a."""

    def __init__(self, binomial, count, size, covariates=None, size_trend=False):
        self.binomial, self.k, self.n = binomial, count, size
        z = np.empty((0, count.size)) if covariates is None else covariates.T
        z, self.shape = 2 * z / np.ptp(z, axis=1, keepdims=True), np.ones((1, count.size))
        if size_trend:
            z = np.vstack([z, trend_of(size)])
            self.shape = np.vstack([self.shape, (1 - z[-1]) ** 2 / 4])
        variance = 1 / (count + 0.5) + (1 / (size - count + 0.5) if binomial else 0)
        weight = 1 / (1 + variance / np.median(np.sqrt(variance)) ** 2)
        self.z = np.vstack([np.ones(count.size), z - (z @ weight / weight.sum())[:, None]])

    def from_prior(self, chains, rng):
        return np.column_stack(
            [
                special.logit(rng.beta(0.5, 0.5, chains)),
                rng.normal(0, 1.5, (chains, len(self.z) - 1)),
                rng.normal([-3.5, 0], [2, 1.5], (chains, 2)),
                np.log(np.abs(rng.standard_t(4, (chains, 2))) * [0.5, 4]),
                np.log(rng.exponential(0.5, (chains, len(self.shape)))),
            ]
        )

    def log_prior(self, t):
        q = len(self.z)
        normal = np.c_[t[:, 1:q] / 1.5, (t[:, q] + 3.5) / 2, t[:, q + 1] / 1.5]
        student = np.exp(t[:, q + 2 : q + 4]) / [0.5, 4]
        logs = t[:, q + 2 :].sum(axis=1) - 2 * np.exp(t[:, q + 4 :]).sum(axis=1)
        logs -= (normal**2).sum(axis=1) / 2 + 2.5 * np.log1p(student**2 / 4).sum(axis=1)
        return logs - np.log(np.cosh(t[:, 0] / 2))

    def components(self, t, rows=slice(None)):
        """(3, points, rows): log of share × likelihood, and the posterior's two shapes."""
        q, k, n = len(self.z), self.k[rows], self.n[rows]
        w, shift = special.expit(t[:, [q]]), t[:, [q + 1]]
        slab, far = np.exp(2 * t[:, [q + 2]]), 1 + np.exp(2 * t[:, [q + 3]])
        share = np.array([1 - w, w * (1 - 0.75 / np.sqrt(far)), w * 0.75 / np.sqrt(far)])
        mean = np.exp(t[:, :q] @ self.z[:, rows]) * np.exp([0 * shift, shift, shift])
        variance = np.exp(2 * t[:, q + 4 :]) @ self.shape[:, rows] + [0 * slab, slab, slab * far]
        if self.binomial:
            a = (1 + mean) / variance
            b = a / mean
            logs = log_rising(a, k) + log_rising(b, n - k) - log_rising(a + b, n)
        else:
            a, b = 1 / variance, np.median(self.n) / (mean * variance)
            logs = log_rising(a, k) - a * np.log1p(n / b) - k * np.log(b + n)
        return np.log(share) + logs, a + k, b + n - k * self.binomial

    def log_likelihood(self, t):
        parts = np.array_split(t, 1 + len(t) * self.k.size // 10_000)
        logs = [log_sum(self.components(part)[0]).sum(axis=1) for part in parts]
        return np.nan_to_num(np.concatenate(logs), nan=-1e300, posinf=-1e300, neginf=-1e300)

    def posterior(self, t, rows):
        """The components' probabilities, which sum to 1 for each row, and their distributions."""
        logs, a, b = self.components(t, rows)
        rates = stats.beta(a, b) if self.binomial else stats.gamma(a, scale=1 / b)
        return special.softmax(logs, axis=0) / len(t), rates


def log_sum(logs):
    most = logs.max(axis=0)
    return most + np.log(np.exp(logs - most).sum(axis=0))


def log_rising(a, k):
    """log Γ(a + k)/Γ(a). Stirling's formula takes over where the difference would lose digits."""
    logs, huge = special.gammaln(a + k) - special.gammaln(a), a > 1e8
    a, k = a[huge], np.broadcast_to(k, a.shape)[huge]
    logs[huge] = (a - 0.5) * np.log1p(k / a) + k * (np.log(a + k) - 1)
    return logs


def proposals(t, step, rng):
    """Trial points and their log Hastings ratios: a fitted t, or a difference of two chains."""
    if step % 2:
        mean, root = t.mean(axis=0), np.linalg.cholesky(np.cov(t.T) + 1e-14 * np.eye(t.shape[1]))
        fitted = stats.multivariate_t(np.zeros(t.shape[1]), df=8)
        white = fitted.rvs(len(t), rng)
        ratio = fitted.logpdf(np.linalg.solve(root, (t - mean).T).T) - fitted.logpdf(white)
        return mean + white @ root.T, ratio
    stride = rng.choice([0.2, 0.5, 1], (len(t), 1)) * (rng.random(t.shape) < 0.6)
    return t + stride * (rng.permutation(t) - rng.permutation(t)), 0


def around_mode(model, start):
    """A t distribution at the mode that is uphill from `start`."""
    steps = 1e-3 * np.vstack([np.eye(start.size), -np.eye(start.size)])

    def depth(t):
        return -model.log_likelihood(t) - model.log_prior(t)

    def gradient(point):
        return np.subtract(*depth(point + steps).reshape(2, -1)) / 2e-3

    found = optimize.minimize(lambda t: depth(t[None])[0], start, jac=gradient, method="L-BFGS-B")
    hessian = np.subtract(*np.split(np.array([gradient(found.x + step) for step in steps]), 2))
    values, axes = np.linalg.eigh(hessian / 2e-3)
    return stats.multivariate_t(found.x, axes / values.clip(0.1, 1e7) @ axes.T, df=5)


def both_ways_round(model, point):
    traded, q = point.copy(), len(model.z)
    traded[0] += point[q + 1]
    traded[q : q + 2] *= -1
    traded[q + 2 : q + 4] = -1.5, 0
    return [around_mode(model, start) for start in (point, traded)]


def jumps(t, modes, rng):
    """Trial points from near either mode, and their log Hastings ratios."""
    trial = np.where(rng.random((len(t), 1)) < 0.5, *(mode.rvs(len(t), rng) for mode in modes))
    here, there = (np.logaddexp(*(mode.logpdf(at) for mode in modes)) for at in (t, trial))
    return trial, here - there


def surplus_size(log_step, height):
    """How far the effective sample size is above half, after this step in the power."""
    return 1 / np.sum(special.softmax(np.exp(log_step) * height) ** 2) - height.size / 2


@np.errstate(all="ignore")
def sample(model, chains, rng):
    """Draws from the posterior of the hyperparameters."""
    t, power, kept = model.from_prior(chains, rng), 0.0, []
    height = model.log_likelihood(t)
    while power < 1:
        log_step = np.log(1 - power)
        last = surplus_size(log_step, height) > 0
        if not last:
            log_step = optimize.brentq(surplus_size, -50, log_step, args=(height,))
        power = 1.0 if last else power + np.exp(log_step)
        edges = special.softmax(np.exp(log_step) * height).cumsum()
        chosen = np.searchsorted(edges, (np.arange(chains) + rng.random()) / chains)
        t, height = t[chosen], height[chosen]
        modes = last and both_ways_round(model, t[np.argmax(height + model.log_prior(t))])
        for step in range(LAST_STEPS if last else STEPS_A_STAGE):
            jumping = last and step % 3 == 0
            trial, ratio = jumps(t, modes, rng) if jumping else proposals(t, step, rng)
            found = model.log_likelihood(trial)
            ratio += power * (found - height) + model.log_prior(trial) - model.log_prior(t)
            moves = np.log(rng.random(chains)) < ratio
            t, height = np.where(moves[:, None], trial, t), np.where(moves, found, height)
            if last and step >= 2 * KEPT_EVERY and (step + 1) % KEPT_EVERY == 0:
                kept.append(t)
    return np.vstack(kept)
