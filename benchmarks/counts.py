"""Speed and accuracy of `shrink_rates` and `shrink_counts`.

python benchmarks/counts.py speed     # beside a SciPy maximum-likelihood fit
python benchmarks/counts.py shapes    # awkward tables, from 20 rows to a million
python benchmarks/counts.py mcmc      # beside a long MCMC run of the same model
python benchmarks/counts.py tasks     # real two-period counts, beside the same fit
python benchmarks/counts.py truths    # simulated rates, beside the same fit and the true prior
"""

import argparse
import time
from itertools import product, takewhile
from pathlib import Path

import counts_mcmc
import numpy as np
from scipy import optimize, special, stats
from timing import compare, duration, heading, row

import shrinkcast as sc

SHAPES = ("plain", "trials to 1e9", "rare", "no spread", "zeros", "covariates", "groups", "events")
HARD_SHAPES = ("outliers", "clusters", "size trend", "events, outliers", "events, covariates")
CHAINS = {20: 2500, 300: 250, 2000: 100}
ROWS_CHECKED = 100


def simulated(shape, p, seed=0, most_covariates=20):
    """A function, its counts and sizes, and its keywords."""
    rng = np.random.default_rng(seed)
    size, rate, keywords = np.ceil(rng.lognormal(5, 1, p)), rng.beta(20, 60, p), {}
    if shape.startswith("events"):
        exposure, rate = rng.lognormal(1, 1.5, p), rng.gamma(3, 0.3, p)
        if shape == "events, outliers":
            rate[: 1 + p // 100] *= 30
        elif shape == "events, covariates":
            keywords["covariates"] = z = rng.normal(size=(p, 2))
            rate *= np.exp(z @ [0.5, -0.2])
        return sc.shrink_counts, rng.poisson(exposure * rate), exposure, keywords
    if shape == "outliers":
        rate[: 1 + p // 100] = 0.9
    elif shape == "clusters":
        rate = np.where(rng.random(p) < 0.3, rng.beta(120, 120, p), rng.beta(20, 180, p))
    elif shape == "size trend":
        rate = special.expit(special.logit(rate) + 0.3 * (np.log(size) - 5))
        keywords["size_trend"] = True
    elif shape == "trials to 1e9":
        size = np.ceil(10 ** rng.uniform(1, 9, p))
    elif shape == "covariates":
        keywords["covariates"] = z = rng.normal(size=(p, min(most_covariates, p // 10)))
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

    rate = max(count.sum(), 0.5) / size.sum()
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


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def beside_mcmc(shape, p):
    """One table's errors, against two independent runs of the sampler."""
    function, count, size, keywords = simulated(shape, p, seed=1, most_covariates=3)
    binomial, rows = function is sc.shrink_rates, slice(ROWS_CHECKED)
    fit, model = (
        function(count, size, **keywords).posterior,
        counts_mcmc.Model(binomial, count, size, **keywords),
    )
    low, high = (end[rows] for end in fit.interval())
    runs = []
    for seed in range(2):
        draws = counts_mcmc.sample(model, CHAINS[p], np.random.default_rng(seed))
        weight, rates = model.posterior(draws, rows)
        means = rates.mean()
        terms = means, rates.var() + means**2, rates.cdf(low), 1 - rates.cdf(high)
        runs.append([(weight * term).sum(axis=(0, 1)) for term in terms])
    (mean, square, *tails), own = np.mean(runs, axis=0), (runs[0][0] - runs[1][0]) / 2
    sd, error = np.sqrt(square - mean**2), fit.mean()[rows] - mean
    padded = (count + 0.5) / (size + binomial)
    se = np.sqrt(padded * (1 - binomial * padded) / size)[rows]
    errors = rms(error / se), rms(error / sd), np.abs(error / sd).max(), rms(own / sd)
    return (
        *(f"{each:.3f}" for each in errors),
        f"{np.abs(fit.std()[rows] / sd - 1).max():.0%}",
        f"{np.min(tails):.1%} to {np.max(tails):.1%}",
    )


def mcmc(sizes):
    means = "mean: rms, in se", "in sds", "worst, in sds", "MCMC's own rms, in sds"
    title = f"Up to {ROWS_CHECKED} units, beside MCMC"
    heading(title, "shape", "rows", *means, "worst sd", "2.5% tails")
    for p in sizes:
        for shape in (s for s in SHAPES + HARD_SHAPES if s != "groups"):
            row(shape, p, *beside_mcmc(shape, p))


def conjugate(binomial, a, b):
    return stats.beta(a, b) if binomial else stats.gamma(a, scale=1 / b)


def forecast(binomial, a, b, size):
    return stats.betabinom(size, a, b) if binomial else stats.nbinom(a, b / (b + size))


def pareto_as_gammas(index=1.5, least=0.3, parts=150):
    """Narrow gammas at Pareto-distributed means, so that the oracle is conjugate."""
    edges = np.geomspace(1, 1e4, parts + 1)
    share, mean = -np.diff(edges**-index), least * np.sqrt(edges[1:] * edges[:-1])
    return np.c_[share / share.sum(), np.full(parts, 200), 200 / mean]


TRUTHS = {
    "beta": (True, [(1, 20, 60)]),
    "wide beta": (True, [(1, 1, 3)]),
    "rare beta": (True, [(1, 2, 2000)]),
    "beta, 3% outliers": (True, [(0.97, 100, 300), (0.03, 2, 2)]),
    "two clusters": (True, [(0.7, 20, 180), (0.3, 120, 120)]),
    "gamma": (False, [(1, 3, 3)]),
    "wide gamma": (False, [(1, 0.5, 0.5)]),
    "gamma, 3% outliers": (False, [(0.97, 20, 20), (0.03, 2, 0.2)]),
    "Pareto": (False, pareto_as_gammas()),
}
"""Whether the counts are binomial, and each component's share and two shapes."""


def against_truth(binomial, components, p, rng):
    """One table's log scores less the oracle's, and its intervals' coverage of the true rates."""
    share, a, b = np.array(components, dtype=float).T[:, :, None]
    kind = rng.choice(len(share), p, p=share[:, 0])
    rate = conjugate(binomial, a[kind, 0], b[kind, 0]).rvs(random_state=rng)
    size = np.ceil(rng.lognormal(4.5, 1, p)).astype(int) if binomial else rng.lognormal(1, 1, p)
    count, later = (
        rng.binomial(size, rate, (2, p)) if binomial else rng.poisson(size * rate, (2, p))
    )
    logs = special.log_softmax(np.log(share) + forecast(binomial, a, b, size).logpmf(count), axis=0)
    logs += forecast(binomial, a + count, b + size - binomial * count, size).logpmf(later)
    oracle = special.logsumexp(logs, axis=0)
    fit = (sc.shrink_rates if binomial else sc.shrink_counts)(count, size)
    shapes = plug_in(count, size, binomial)
    forecasts = fit.predictive, forecast(binomial, *shapes, size)
    levels = fit.posterior.cdf(rate), conjugate(binomial, *shapes).cdf(rate)
    regrets = [np.mean(each.logpmf(later) - oracle) for each in forecasts]
    return *regrets, *(np.mean(np.abs(level - 0.5) < 0.475) for level in levels)


def truths(sizes):
    columns = "shrinkcast", "plug-in", "gain", "shrinkcast covers", "plug-in covers"
    heading("Log score less the oracle's; 95% intervals of rates", "truth", "rows", *columns)
    for (name, truth), p in product(TRUTHS.items(), sizes):
        rng, tables = np.random.default_rng(p), {20: 150, 200: 30, 2000: 6}[p]
        ours, peer, *covered = np.transpose([against_truth(*truth, p, rng) for _ in range(tables)])
        gain = f"{np.mean(ours - peer):+.3f} ± {stats.sem(ours - peer):.3f}"
        regrets = f"{ours.mean():+.3f}", f"{peer.mean():+.3f}"
        row(name, p, *regrets, gain, *(f"{each.mean():.1%}" for each in covered))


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


def forecast_scores(distribution, later, size, ends):
    """The log score, the next rate's squared error, and whether the 95% interval holds it."""
    scored = size > 0
    error = (distribution.mean() - later)[scored] / size[scored]
    covered = (ends[0] <= later) & (later <= ends[1])
    logs = distribution.logpmf(later)
    return f"{logs[scored].mean():.3f}", f"{np.mean(error**2):.4g}", f"{covered[scored].mean():.1%}"


def tasks(folder):
    columns = "log score", "squared error", "95% interval", "arcsine", "with pitcher"
    heading("Forecasts of the next count", "task", "method", *columns)
    for name, task in count_tasks(folder):
        binomial = "successes" in task
        names = ("successes", "trials") if binomial else ("events", "exposure")
        count, size, later, size_next = (
            task[name + end].fillna(0).to_numpy() for end in ("", "_next") for name in names
        )
        shrink = sc.shrink_rates if binomial else sc.shrink_counts
        for method, trend in ("default", False), ("size_trend=True", True):
            fit, arcsine = shrink(count, size, size_next, size_trend=trend), ["", ""]
            if "pitcher" in task:
                informed = shrink(count, size, covariates=task["pitcher"], size_trend=trend)
                arcsine = [
                    f"{arcsine_score(task, f.posterior.mean()):.3f}" for f in (fit, informed)
                ]
            scores = forecast_scores(fit.predictive, later, size_next, fit.predictive.interval())
            row(name, method, *scores, *arcsine)
        a, b = plug_in(count, size, binomial)
        peer = forecast(binomial, a, b, size_next)
        scores = forecast_scores(peer, later, size_next, peer.interval(0.95))
        arcsine = f"{arcsine_score(task, a / (a + b)):.3f}" if "pitcher" in task else ""
        row(name, "plug-in", *scores, arcsine, "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "job", nargs="?", default="speed", choices=["speed", "shapes", "mcmc", "tasks", "truths"]
    )
    parser.add_argument("--folder", help="further tasks, as CSV files")
    parser.add_argument("--largest", type=int, default=10**6, help="the most rows in a table")
    options = parser.parse_args()
    {
        "speed": speed,
        "shapes": lambda: shapes(options.largest),
        "mcmc": lambda: mcmc(p for p in CHAINS if p <= options.largest),
        "truths": lambda: truths([p for p in (20, 200, 2000) if p <= options.largest]),
        "tasks": lambda: tasks(options.folder),
    }[options.job]()
