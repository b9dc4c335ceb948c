"""Check `Adaptive` against a long MCMC run of the same model.

    python benchmarks/mcmc_check.py [--steps 1000] [CASE:ROWS ...]

The sampler shares no code with the package. It is written from the model's definition, uses
every row as it is, and keeps every component of every draw. Its chains are annealed from a
broad start, so that they find separate modes, and then move by differential evolution
and by trading the labels of clusters.
"""

import argparse
from dataclasses import dataclass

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
CASES = [f"{name}:{p}" for name in EFFECTS for p in (6, 20, 200, 3000)]
CASES += ["rare-dummy:3000", "3-covariates:30", "3-covariates:3000"]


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
        se = np.exp(0.4 * rng.normal(size=p)).clip(0.25, 4)
        se /= np.median(se)
        covariates = COVARIATES[name](rng, p) if name in COVARIATES else np.empty((p, 0))
        truth = EFFECTS.get(name, EFFECTS["ab-tests"])(rng, p) + covariates.sum(axis=1)
        return cls(truth + se * rng.normal(size=p), se, covariates)

    def components(self, draws, dtype=float):
        """Residuals, variances and log densities of x, as (3, draws, rows)."""
        logit, lean, log_slab, log_far = draws[:, 2:6].T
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
        bulk = v + np.exp(draws[:, :2]) @ [v / v.max(), 1 - v / v.max()]
        centred = self.x - draws[:, 6:7] - draws[:, 7:] @ self.covariates.T
        residual, variance = centred.astype(dtype) - shift, bulk.astype(dtype) + extra
        return residual, variance, np.log(share) - (np.log(variance) + residual**2 / variance) / 2

    def log_posterior(self, draws):
        inside = (np.abs(draws[:, [0, 1, 4, 5]]).max(axis=1) < 35) & (np.abs(draws[:, 2]) < 25)
        total = np.full(len(draws), -np.inf)
        for part in np.array_split(np.flatnonzero(inside), 1 + len(draws) * self.x.size // 15_000):
            logs = self.components(draws[part], np.float32)[2]
            top = logs.max(axis=0)
            total[part] = (top + np.log(np.exp(logs - top).sum(axis=0))).sum(axis=1, dtype=float)
        log_a, log_b, logit, lean, log_slab, log_far = draws[:, :6].T
        total += log_a + log_b / 2 + log_expit(-log_b) - ((logit + 2.5) / 2) ** 2 / 2
        squares = np.array([(lean / 1.5) ** 2, *np.exp(draws[:, 4:6].T.clip(max=99)) / [[4], [16]]])
        return total + (log_slab + log_far) / 2 - 2.5 * np.log1p(squares / 4).sum(axis=0)


def traded(draws):
    """The bulk and the slab change places. This is its own inverse, and it keeps volumes."""
    slab, far = np.exp(draws[:, 4:6].T)
    other = draws.copy()
    other[:, 2:4] *= -1
    other[:, 6] += draws[:, 3] * np.sqrt(1 + slab) * (1.75 - 0.75 / np.sqrt(1 + far))
    return other


def sample(table, steps, kept=4000, chains=200, seed=1):
    """Draws of (log a, log b, logit w, m/√(1 + T), log T, log K, β), in the order made."""
    rng = np.random.default_rng(seed)
    gaps = np.abs(table.x - np.median(table.x))
    spread = 1 + (np.median(gaps) if gaps.size > 10 else gaps.mean())
    centre = np.r_[1, 0, -1, 0, 2, 2, np.median(table.x), np.zeros(table.covariates.shape[1])]
    width = np.r_[3, 3, 2, 3, 4, 3, np.full(centre.size - 6, 2 * spread)]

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
        chosen = np.flatnonzero(np.abs(points[:, 3]) > 20)
        trial = points[chosen]
        trial[:, 4] += rng.normal(size=chosen.size)
        factor = np.sqrt(expit(-trial[:, 4]) / expit(-points[chosen, 4]))
        trial[:, 3] *= factor
        stays = np.abs(trial[:, 3]) > 20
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
    return np.vstack(draws)


def long_run(table, steps):
    """A short table has the most modes, whose weights only many chains can settle."""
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
    print(f"{'':20}{'mean':>14}{'sd':>14}{'tail':>14}{'next tail':>14}{'noise':>8}")
    for case in options.cases:
        table = Table.simulate(case)
        draws = long_run(table, options.steps)
        early, late = (summarise(table, half, (), ())[0] for half in np.array_split(draws, 2))
        errors = compare(table, draws).values()
        cells = "".join(f"{rms(error):8.4f}{np.abs(error).max():6.3f}" for error in errors)
        print(f"{case:20}{cells}{rms((early - late) / table.se) / 2:8.4f}", flush=True)


if __name__ == "__main__":
    main()
