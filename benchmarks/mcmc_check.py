"""Check `Adaptive` against a long MCMC run of the same model.

    python benchmarks/mcmc_check.py [--steps 1000] [CASE:ROWS ...]

The sampler shares no code with the package. It is written from the model's definition, uses
every row as it is, and keeps every component of every draw. Its chains are annealed from a
broad start, so that they find separate modes, and then move by differential evolution
and by trading the labels of clusters.

In units of the median se, with v = se², the bulk's variance is s d + τ² c + a h, where
d = min(v, 1), c = 1 − d and h = max(v − 1, 0). s is flat and τ is half-Cauchy. With probability
η = 0.05/max se, √a is half-Cauchy too, and otherwise a = 0. docs/adaptive.md gives the rest.

The chains never have to jump between a = 0 and a > 0. Each carries a positive a, and its
likelihood is the sum over both cases. Which case holds is drawn afterwards, for each kept draw.
"""

import argparse
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, log_expit, logsumexp, ndtr

import shrinkcast as sc

EFFECTS = {
    "none": lambda rng, p: np.zeros(p),
    "normal": lambda rng, p: 1.5 * rng.normal(size=p),
    "sparse": lambda rng, p: (rng.random(p) < 0.1) * 4 * rng.normal(size=p),
    "heavy": lambda rng, p: rng.standard_t(2, p),
    "ab-tests": lambda rng, p: (rng.random(p) < 0.3) * 3 * rng.standard_t(3, p),
    "skewed": lambda rng, p: 3 * rng.exponential(size=p),
    "two-clusters": lambda rng, p: rng.choice([-3, 3], p) + 0.5 * rng.normal(size=p),
    "far-clusters": lambda rng, p: rng.choice([-25, 25], p) + 0.5 * rng.normal(size=p),
    "outlier": lambda rng, p: np.append(500, 0.5 * rng.normal(size=p - 1)),
}
COVARIATES = {
    "rare-dummy": lambda rng, p: (np.arange(p) < 3)[:, None].astype(float),
    "3-covariates": lambda rng, p: rng.normal(size=(p, 3)),
}


def one_noisy_row(noise, distance, rng, p):
    """Rows with se 1 and true sd 1, and a last one that is `distance` of its se from them."""
    x = np.append(np.sqrt(2) * rng.normal(size=p - 1), distance * noise)
    return x, np.append(np.ones(p - 1), noise)


def many_noisy_rows(rng, p):
    """30% of the rows have se 10 and the rest se 1. Each true value has an sd of 3 se."""
    se = np.where(np.arange(p) < 0.3 * p, 10.0, 1.0)
    return se * np.sqrt(10) * rng.normal(size=p), se


def proportional_errors(rng, p):
    """Each se is 10% of a log-normal true value."""
    truth = np.exp(2 * rng.normal(size=p))
    return truth * (1 + 0.1 * rng.normal(size=p)), 0.1 * truth


def widely_unequal_errors(rng, p):
    """The true values have sd 1.5, and the standard errors span four powers of ten."""
    se = 10 ** rng.uniform(-2, 2, p)
    return np.hypot(1.5, se) * rng.normal(size=p), se


# Each gives the estimates and their standard errors.
UNEQUAL_ERRORS = {
    "noisy-row-2se": partial(one_noisy_row, 1000, 2),
    "noisy-row-8se": partial(one_noisy_row, 1000, 8),
    # Here the data leave it open whether a = 0.
    "noisy-row-4se": partial(one_noisy_row, 10, 4),
    "many-noisy": many_noisy_rows,
    "proportional-se": proportional_errors,
    "widely-unequal": widely_unequal_errors,
}
CASES = [f"{name}:{p}" for name in EFFECTS for p in (6, 20, 200, 3000)]
CASES += [f"{name}:{p}" for name in UNEQUAL_ERRORS for p in (6, 20, 200)] + ["many-noisy:3000"]
CASES += ["rare-dummy:3000", "3-covariates:30", "3-covariates:3000"]

# The columns of a draw. The intercept is followed by the covariates' coefficients.
LOG_S, LOG_TAU2, LOGIT_W, LEAN, LOG_T, LOG_K, LOG_A, INTERCEPT = range(8)


def log_half_cauchy(log_variance):
    """The log density, up to a constant, of a log variance whose root is half-Cauchy."""
    return log_variance / 2 + log_expit(-log_variance)


@dataclass
class Table:
    """Estimates in units of their median standard error, with se_next = se."""

    x: np.ndarray
    se: np.ndarray
    covariates: np.ndarray

    @classmethod
    def simulate(cls, case, seed=0):
        name, p = case.split(":")
        rng, p = np.random.default_rng(seed), int(p)
        if name in UNEQUAL_ERRORS:
            x, se = UNEQUAL_ERRORS[name](rng, p)
            return cls(x / np.median(se), se / np.median(se), np.empty((p, 0)))
        se = np.exp(0.4 * rng.normal(size=p)).clip(0.25, 4)
        se /= np.median(se)
        covariates = COVARIATES[name](rng, p) if name in COVARIATES else np.empty((p, 0))
        truth = EFFECTS.get(name, EFFECTS["ab-tests"])(rng, p) + covariates.sum(axis=1)
        return cls(truth + se * rng.normal(size=p), se, covariates)

    def components(self, draws, dtype=float):
        """Residuals, variances and log densities of x, as (3, draws, rows)."""
        logit, lean, log_slab, log_far = draws[:, [LOGIT_W, LEAN, LOG_T, LOG_K]].T
        slab, far, w = np.exp(log_slab), np.exp(log_far), expit(logit)
        shift, ratio = lean * np.sqrt(1 + slab), np.sqrt(1 + far)
        share, shift, extra = np.array(
            [
                [1 - w, w - w * 0.75 / ratio, w * 0.75 / ratio],
                [0 * w, shift, shift * ratio],
                [0 * w, slab, slab * (1 + far)],
            ],
            dtype,
        )[..., None]
        v = self.se**2
        d, h = np.minimum(v, 1), np.maximum(v - 1, 0)
        bulk = v + np.exp(draws[:, [LOG_S, LOG_TAU2, LOG_A]]) @ [d, 1 - d, h]
        design = np.c_[np.ones(v.size), self.covariates]
        centred = self.x - draws[:, INTERCEPT:] @ design.T
        residual, variance = centred.astype(dtype) - shift, bulk.astype(dtype) + extra
        return residual, variance, np.log(share) - (np.log(variance) + residual**2 / variance) / 2

    def log_likelihood(self, draws):
        parts = []
        for part in np.array_split(draws, 1 + len(draws) * self.x.size // 15_000):
            logs = self.components(part, np.float32)[2]
            top = logs.max(axis=0)
            parts.append((top + np.log(np.exp(logs - top).sum(axis=0))).sum(axis=1, dtype=float))
        return np.concatenate(parts)

    def log_cases(self, draws):
        """The log of prior probability × likelihood, for a = 0 and for each draw's own a."""
        eta = 0.05 / self.se.max()
        return np.array(
            [
                np.log1p(-eta) + self.log_likelihood(without_a(draws)),
                np.log(eta) + self.log_likelihood(draws),
            ]
        )

    def log_posterior(self, draws):
        # Beyond these bounds the posterior has no mass to speak of, and float32 would overflow.
        inside = np.abs(draws[:, [LOG_S, LOG_TAU2, LOG_T, LOG_K, LOG_A]]).max(axis=1) < 35
        inside &= np.abs(draws[:, LOGIT_W]) < 25
        total = np.full(len(draws), -np.inf)
        total[inside] = log_prior(draws[inside]) + np.logaddexp(*self.log_cases(draws[inside]))
        return total


def log_prior(draws):
    log_s, log_tau2, logit, lean, log_slab, log_far, log_a = draws[:, :INTERCEPT].T
    variances = log_s + log_half_cauchy(log_tau2) + log_half_cauchy(log_a)
    squares = np.array([(lean / 1.5) ** 2, np.exp(log_slab) / 4, np.exp(log_far) / 16])
    students = (log_slab + log_far) / 2 - 2.5 * np.log1p(squares / 4).sum(axis=0)
    return variances + students - ((logit + 2.5) / 2) ** 2 / 2


def without_a(draws):
    return np.where(np.arange(draws.shape[1]) == LOG_A, -np.inf, draws)


def traded(draws):
    """The bulk and the slab change places. This is its own inverse, and it keeps volumes."""
    slab, far = np.exp(draws[:, [LOG_T, LOG_K]].T)
    other = draws.copy()
    other[:, [LOGIT_W, LEAN]] *= -1
    other[:, INTERCEPT] += draws[:, LEAN] * np.sqrt(1 + slab) * (1.75 - 0.75 / np.sqrt(1 + far))
    return other


def sample(table, steps, kept=4000, chains=200, seed=1):
    """Draws of (log s, log τ², logit w, m/√(1 + T), log T, log K, log a, β), in the order made."""
    rng = np.random.default_rng(seed)
    gaps = np.abs(table.x - np.median(table.x))
    spread = 1 + (np.median(gaps) if gaps.size > 10 else gaps.mean())
    centre = np.r_[1, 0, -1, 0, 2, 2, 0, np.median(table.x), np.zeros(table.covariates.shape[1])]
    width = np.r_[3, 3, 2, 3, 4, 3, 3, np.full(centre.size - INTERCEPT, 2 * spread)]

    def logs_at(points):
        start = -4 * np.log1p(((points - centre) / width) ** 2 / 7).sum(axis=1)
        return np.array([start, table.log_posterior(points) - start])

    def offer(points, logs, heat, chosen, trial, log_jacobian=0):
        trial_logs = logs_at(trial)
        odds = [1, heat] @ (trial_logs - logs[:, chosen]) + log_jacobian
        accept = odds > -rng.exponential(size=chosen.size)
        points[chosen[accept]], logs[:, chosen[accept]] = trial[accept], trial_logs[:, accept]

    def move(points, logs, heat):
        # Each half moves by differences within the other, in a random set of coordinates.
        for mine, others in np.arange(chains).reshape(2, -1)[[[0, 1], [1, 0]]]:
            first, second = points[rng.choice(others, (2, mine.size))]
            used = rng.random(first.shape) < rng.choice([0.2, 0.5, 1, 1], (mine.size, 1))
            length = rng.choice([0.03, 0.1, 0.3, 0.3, 0.6, 1], (mine.size, 1))
            offer(points, logs, heat, mine, points[mine] + used * length * (first - second))
        chosen = rng.choice(chains, chains // 8, replace=False)
        offer(points, logs, heat, chosen, traded(points[chosen]))

    def slide(points, logs):
        # A distant cluster fixes m, so T can only move with m held where it is.
        chosen = np.flatnonzero(np.abs(points[:, LEAN]) > 20)
        trial = points[chosen]
        trial[:, LOG_T] += rng.normal(size=chosen.size)
        factor = np.sqrt(expit(-trial[:, LOG_T]) / expit(-points[chosen, LOG_T]))
        trial[:, LEAN] *= factor
        stays = np.abs(trial[:, LEAN]) > 20
        offer(points, logs, 1, chosen[stays], trial[stays], np.log(factor[stays]))

    points = centre + width * rng.standard_t(7, (chains, centre.size))
    logs, heat = logs_at(points), 0.0
    while heat < 1:
        rise = 1 - heat
        while (
            weight := np.exp(rise * logs[1] - logsumexp(rise * logs[1]))
        ) @ weight > 1.3 / chains:
            rise *= 0.8
        chosen = rng.choice(chains, chains, p=weight)
        points, logs, heat = points[chosen], logs[:, chosen], min(heat + rise + 1e-12, 1)
        for _ in range(15):
            move(points, logs, heat)
    draws = []
    for step in range(-steps // 4, steps):
        move(points, logs, 1)
        slide(points, logs)
        if step >= 0 and step % max(steps * chains // kept, 1) == 0:
            draws.append(points.copy())
    draws = np.vstack(draws)
    zero, positive = table.log_cases(draws)
    is_zero = rng.random(len(draws)) < expit(zero - positive)
    return np.where(is_zero[:, None], without_a(draws), draws)


def long_run(table, steps):
    """A short table has the most modes, whose weights only many chains can settle.

    In a long table each step is costly, and each row depends little on the draw.
    """
    if table.x.size > 1000:
        return sample(table, steps // 4)
    if table.x.size > 100:
        return sample(table, steps)
    return sample(table, steps // 4, kept=40_000, chains=4000)


def summarise(table, draws, ends, next_ends):
    """Each unit's posterior mean and sd, and the probabilities below the four interval ends."""
    v, sums = table.se**2, np.zeros((2 + len(ends) + len(next_ends), table.x.size))
    for part in np.array_split(draws, 1 + len(draws) * table.x.size // 15_000):
        residual, variance, logs = table.components(part)
        share = np.exp(logs - logs.max(axis=0))
        share /= share.sum(axis=0) * len(draws)
        mean, left = table.x - residual * v / variance, v * (1 - v / variance)
        below = [ndtr((end - mean) / np.sqrt(left)) for end in ends]
        below += [ndtr((end - mean) / np.sqrt(left + v)) for end in next_ends]
        sums += [(share * f).sum(axis=(0, 1)) for f in (mean, left + mean**2, *below)]
    return sums[0], np.sqrt(sums[1] - sums[0] ** 2), sums[2:]


def compare(table, draws):
    """The package's errors: in the means and sds (in se), and in the two kinds of tail."""
    fit = sc.shrink(
        table.x,
        table.se,
        covariates=table.covariates if table.covariates.size else None,
        prior=sc.priors.Adaptive(),
    )
    ends = fit.posterior.interval(0.95), fit.predictive.interval(0.95)
    mean, sd, below = summarise(table, draws, *ends)
    missed = below - np.array([[0.025], [0.975]] * 2)
    return {
        "mean": (fit.posterior.mean() - mean) / table.se,
        "sd": (fit.posterior.std() - sd) / table.se,
        "tail": missed[:2],
        "next tail": missed[2:],
    }


def rms(values):
    return np.sqrt(np.mean(values**2))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=CASES, metavar="CASE:ROWS")
    parser.add_argument("--steps", type=int, default=1000, help="for each of 200 chains")
    options = parser.parse_args()
    print("Errors as rms and largest. `noise` is the chains' own rms error in the means.")
    print(f"{'':20}{'mean':>14}{'sd':>14}{'tail':>14}{'next tail':>14}{'noise':>8}{'a > 0':>8}")
    for case in options.cases:
        table = Table.simulate(case)
        draws = long_run(table, options.steps)
        early, late = (summarise(table, half, (), ())[0] for half in np.array_split(draws, 2))
        errors = compare(table, draws).values()
        cells = "".join(f"{rms(error):8.4f}{np.abs(error).max():6.3f}" for error in errors)
        noise, positive = rms((early - late) / table.se) / 2, np.isfinite(draws[:, LOG_A]).mean()
        print(f"{case:20}{cells}{noise:8.4f}{positive:8.3f}", flush=True)


if __name__ == "__main__":
    main()
