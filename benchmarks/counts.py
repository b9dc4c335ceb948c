"""Speed and accuracy of `shrink_rates` and `shrink_counts`.

python benchmarks/counts.py speed     # beside a SciPy maximum-likelihood fit
python benchmarks/counts.py shapes    # awkward tables, from 20 rows to a million
python benchmarks/counts.py mcmc      # beside a long MCMC run of the same model
python benchmarks/counts.py tasks     # real two-period counts, beside the same fit
"""

import argparse
import time
from itertools import takewhile
from pathlib import Path

import numpy as np
from scipy import optimize, special, stats
from timing import compare, duration, heading, row

import shrinkcast as sc
from shrinkcast.fit.result import fitted_table

SHAPES = ("plain", "trials to 1e9", "rare", "no spread", "zeros", "covariates", "groups", "events")
CHAINS, STEPS = 200, 2400


def simulated(shape, p, seed=0):
    """A function, its counts and sizes, and its keywords."""
    rng = np.random.default_rng(seed)
    size, rate, keywords = np.ceil(rng.lognormal(5, 1, p)), rng.beta(20, 60, p), {}
    if shape == "events":
        exposure = rng.lognormal(1, 1.5, p)
        return sc.shrink_counts, rng.poisson(exposure * rng.gamma(3, 0.3, p)), exposure, {}
    if shape == "trials to 1e9":
        size = np.ceil(10 ** rng.uniform(1, 9, p))
    elif shape == "covariates":
        keywords["covariates"] = z = rng.normal(size=(p, min(20, p // 10)))
        rate = special.expit(special.logit(rate) + z.sum(axis=1) / 10)
    elif shape == "groups":
        keywords["by"] = np.arange(p) % min(1000, p // 20)
    rate = {"rare": rng.beta(2, 2000, p), "no spread": 0.25, "zeros": 0}.get(shape, rate)
    return sc.shrink_rates, rng.binomial(size.astype(int), rate), size, keywords


def cpu_time(job, budget=1.0):
    """The least processor time of as many runs as fit in the budget."""
    seconds = []
    while sum(seconds) < budget and len(seconds) < 10:
        start = time.process_time()
        job()
        seconds.append(time.process_time() - start)
    return min(seconds)


def plug_in(count, size, binomial=True):
    """Each unit's (a, b) after a maximum-likelihood fit with no trend, as people write it."""

    def misfit(logs):
        a, b = np.exp(logs)
        if binomial:
            return -np.mean(special.betaln(a + count, b + size - count) - special.betaln(a, b))
        return -np.mean(stats.nbinom.logpmf(count, a, b / (b + size)))

    rate = count.sum() / size.sum()
    start = np.log([10 * rate, 10 * (1 - rate)] if binomial else [1, 1 / rate])
    bounds = [(-10, 16)] * 2
    a, b = np.exp(optimize.minimize(misfit, start, method="L-BFGS-B", bounds=bounds).x)
    return a + count, b + size - count * binomial


def speed():
    heading("Means and 95% intervals of rates", "rows", "shrinkcast", "SciPy", "ratio")
    for p in (20, 10**3, 10**5, 10**6):
        _, count, size, _ = simulated("plain", p)

        def ours(count=count, size=size):
            posterior = sc.shrink_rates(count, size).posterior
            return posterior.mean(), posterior.interval()

        def peer(count=count, size=size):
            posterior = stats.beta(*plug_in(count, size))
            return posterior.mean(), posterior.interval(0.95)

        compare(f"{p:,}", cpu_time(ours), cpu_time(peer))


def shapes(largest):
    sizes = [p for p in (20, 10**3, 10**5, 10**6) if p <= largest]
    heading("A fit and its whole table", "shape", *(f"{p:,}" for p in sizes))
    for shape in SHAPES:
        jobs = (simulated(shape, p) for p in sizes)
        times = [cpu_time(lambda j=job: j[0](j[1], j[2], **j[3]).table(), 0.3) for job in jobs]
        row(shape, *map(duration, times))


def sampled_shapes(fit, count, size, binomial, rng):
    """Each unit's (a, b) at draws from Metropolis chains, with the model written out afresh.

    Only the regressors and the chains' starts come from the fit.
    """
    z, trended = fit.posterior.regressors, fitted_table(fit).model.layout.trended
    width, offset = len(z), 0 if binomial else -np.log(np.median(size))
    sd = np.array([np.inf] + [3] * (width - 1 - trended) + [0.25] * trended)

    def shapes_at(t):
        mean = t[:, :width] @ z + offset
        spread = np.exp(t[:, [width]] + trended * t[:, [-1]] * z[-1])
        if binomial:
            return (1 + np.exp(mean)) / spread**2, (1 + np.exp(-mean)) / spread**2
        return spread**-2, np.exp(-mean) / spread**2

    def log_density(t):
        a, b = shapes_at(t)
        if binomial:
            logs = special.betaln(a + count, b + size - count) - special.betaln(a, b)
        else:
            logs = -special.betaln(a, count + 1) - np.log(a + count)
            logs -= a * np.log1p(size / b) + count * np.log1p(b / size)
        prior = t[:, width] - np.exp(t[:, width]) - np.log(np.cosh(t[:, 0] / 2))
        prior -= ((t[:, :width] / sd) ** 2).sum(axis=1) / 2 + trended * (t[:, -1] / 0.75) ** 2 / 2
        # Past this, differences of log betas are rounding error. The prior puts 1e-5 there.
        return np.where(a.max(axis=1) < 1e11, logs.sum(axis=1) + prior, -np.inf)

    starts = fitted_table(fit).model.nodes.points[0].T
    chains = CHAINS if count.size < 100 else CHAINS // 10
    t, root = (
        starts[rng.choice(len(starts), chains, p=fitted_table(fit).model.nodes.weight[0])],
        np.linalg.cholesky(np.cov(starts.T)),
    )
    height, kept = log_density(t), []
    for step in range(STEPS):
        stride = rng.choice([0.7, 2.4], (chains, 1)) / np.sqrt(len(root))
        trial = t + stride * rng.normal(size=t.shape) @ root.T
        found = log_density(trial)
        moves = np.log(rng.random(chains)) < found - height
        t, height = np.where(moves[:, None], trial, t), np.where(moves, found, height)
        if step > STEPS // 6 and step % 25 == 0:
            kept.append(t)
    a, b = (x[:, :50] for x in shapes_at(np.vstack(kept)))
    return a + count[:50], b + size[:50] - binomial * count[:50]


def mcmc(largest):
    title = "The worst of up to 50 units, beside MCMC"
    heading(title, "shape", "rows", "mean, in sds", "MCMC's own error", "sd", "2.5% tails")
    for p in (p for p in (20, 300, 2000) if p <= largest):
        for shape in (s for s in SHAPES if s != "groups"):
            function, count, size, keywords = simulated(shape, p, seed=1)
            fit, binomial = function(count, size, **keywords), function is sc.shrink_rates
            with np.errstate(all="ignore"):
                a, b = sampled_shapes(fit, count, size, binomial, np.random.default_rng(0))
            exact = stats.beta(a, b) if binomial else stats.gamma(a, scale=1 / b)
            means = exact.mean()
            sd = np.sqrt(exact.var().mean(axis=0) + means.var(axis=0))
            chains = means.reshape(-1, CHAINS // 10, sd.size).mean(axis=0)
            low, high = (end[:50] for end in fit.posterior.interval())
            tails = np.array([exact.cdf(low).mean(axis=0), exact.sf(high).mean(axis=0)])
            errors = (
                (fit.posterior.mean()[:50] - means.mean(axis=0)) / sd,
                chains.std(axis=0) / np.sqrt(len(chains)) / sd,
                fit.posterior.std()[:50] / sd - 1,
            )
            worst = (f"{np.abs(error).max():.3f}" for error in errors)
            row(shape, p, *worst, f"{tails.min():.1%} to {tails.max():.1%}")


def arcsine_score(task, rate):
    """Brown's: squared error less the next noise, over the same for the raw estimates."""
    from accuracy_tasks import FEWEST_TRIALS, arcsine

    x = arcsine(task.successes, task.trials).x
    trials_next = task.trials_next.where(task.trials_next >= FEWEST_TRIALS)
    y, noise = arcsine(task.successes_next, trials_next)[["x", "se"]].to_numpy().T
    errors = [np.nansum((y - guess) ** 2 - noise**2) for guess in (np.arcsin(np.sqrt(rate)), x)]
    return errors[0] / errors[1]


def count_tasks(folder):
    """Frames with successes and trials, or events and exposure, and each with `_next`."""
    import pandas as pd
    from accuracy_tasks import built_in_tasks

    def has_counts(named):
        return {"successes_next", "events_next"} & set(named[1])

    yield from takewhile(has_counts, built_in_tasks())
    batting = pd.read_csv(Path(__file__).parents[1] / "examples/batting_2023.csv")
    names = {"hits": "successes", "at_bats": "trials"}
    names |= {f"{old}_2024": f"{new}_next" for old, new in names.items()}
    yield "batters of 2023", batting.rename(columns=names)
    paths = sorted(Path(folder).glob("*.csv")) if folder else []
    yield from filter(has_counts, ((path.stem, pd.read_csv(path)) for path in paths))


def tasks(folder):
    columns = "task", "shrinkcast", "no trend", "plug-in", "gain", "arcsine"
    heading("Mean log score of the next count", *columns)
    for name, task in count_tasks(folder):
        binomial = "successes" in task
        names = ("successes", "trials") if binomial else ("events", "exposure")
        count, size, later, size_next = (
            task[name + end].fillna(0).to_numpy() for end in ("", "_next") for name in names
        )
        shrink = sc.shrink_rates if binomial else sc.shrink_counts
        fit, level = (shrink(count, size, size_next, size_trend=flag) for flag in (True, False))
        a, b = plug_in(count, size, binomial)
        peer = (
            stats.betabinom(size_next, a, b) if binomial else stats.nbinom(a, b / (b + size_next))
        )
        forecasts = fit.predictive, level.predictive, peer
        logs = [forecast.logpmf(later)[size_next > 0].mean() for forecast in forecasts]
        scores = []
        if "pitcher" in task:
            informed = sc.shrink_rates(count, size, covariates=task["pitcher"])
            scores = [arcsine_score(task, f.posterior.mean()) for f in (fit, informed)]
        arcsine = ", with pitcher ".join(f"{score:.3f}" for score in scores)
        row(name, *(f"{log:.3f}" for log in logs), f"{logs[0] - logs[2]:+.3f}", arcsine)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "job", nargs="?", default="speed", choices=["speed", "shapes", "mcmc", "tasks"]
    )
    parser.add_argument("--folder", help="further tasks, as CSV files")
    parser.add_argument("--largest", type=int, default=10**6, help="the most rows in a table")
    options = parser.parse_args()
    {
        "speed": speed,
        "shapes": lambda: shapes(options.largest),
        "mcmc": lambda: mcmc(options.largest),
        "tasks": lambda: tasks(options.folder),
    }[options.job]()
