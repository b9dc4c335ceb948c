"""How `selected=` does on simulated top hits, and on real replications if a file is given.

    python benchmarks/selected.py [REPLICATIONS.csv]

The file needs the columns x, se, y and se_next. The manual's figures come from here.
"""

import sys
import time

import numpy as np
import polars as pl

import shrinkcast as sc

TABLES = 20
POPULATIONS = {
    "normal, sd 1": lambda rng, n: rng.normal(0, 1, n),
    "normal, sd 2": lambda rng, n: rng.normal(0, 2, n),
    "2% of sd 3, the rest zero": lambda rng, n: rng.normal(0, 3, n) * (rng.random(n) < 0.02),
    "Student t, 3 df": lambda rng, n: rng.standard_t(3, n),
    "exponential, all positive": lambda rng, n: rng.exponential(1, n),
    "normal, mean 3 and sd 1": lambda rng, n: rng.normal(3, 1, n),
}


def top_hits(rng, population, threshold, rows):
    """The true values, estimates and standard errors of the first `rows` that pass."""
    found = np.empty((3, 0))
    while found.shape[1] < rows:
        truth, se = population(rng, 200_000), np.exp(rng.normal(0, 0.25, 200_000))
        x = rng.normal(truth, se)
        found = np.hstack([found, np.array([truth, x, se])[:, np.abs(x) > threshold * se]])
    return found[:, :rows]


def scores(truth, x, se, **options):
    """The coverage of 95% intervals, and the squared errors of the fit and of the raw numbers."""
    posterior = sc.shrink(x, se, **options).posterior
    low, high = posterior.interval(0.95)
    errors = np.array([posterior.mean(), x]) - truth
    return np.mean((low < truth) & (truth < high)), *np.mean(errors**2, axis=1)


def simulate(rows=60):
    print("| true values, in standard errors | threshold | coverage | error over raw |", end=" ")
    print("coverage without | error without |")
    for name, population in POPULATIONS.items():
        for threshold in (1.96, 5.45):
            rng = np.random.default_rng(0)
            tables = [top_hits(rng, population, threshold, rows) for _ in range(TABLES)]
            cells = []
            for options in ({"selected": threshold}, {}):
                covered, error, raw = np.mean([scores(*each, **options) for each in tables], axis=0)
                cells += [f"{covered:.0%}", f"{error / raw:.2f}"]
            print("|", " | ".join([name, str(threshold), *cells]), "|", flush=True)


def replications(path):
    table = pl.read_csv(path).filter(pl.col("x").abs() > 1.96 * pl.col("se"))
    for options in ({"selected": 1.96}, {}):
        found = sc.backtest("x", "se", "y", "se_next", data=table, **options).scores
        log, error, coverage = found["log_score"], found["squared_error"], found["coverage"]
        print(
            f"{len(table)} studies, {options}: gain {log.minus_naive:+.2f} ± "
            f"{log.minus_naive_se:.2f}, error {error.shrinkcast / error.naive:.2f} of naive, "
            f"coverage {coverage.shrinkcast:.0%} (naive {coverage.naive:.0%})"
        )


def timings():
    rng = np.random.default_rng(0)
    for rows in (100, 10_000, 1_000_000):
        _, x, se = top_hits(rng, POPULATIONS["normal, sd 2"], 1.96, rows)
        for options in ({"selected": 1.96}, {}):
            start = time.process_time()
            sc.shrink(x, se, **options).table()
            print(f"{rows:,} rows, {options}: {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    for path in sys.argv[1:]:
        replications(path)
    simulate()
    timings()
