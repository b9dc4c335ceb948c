"""Measure `shrink_lifts` on simulated archives of A/B tests, for the manual.

    python benchmarks/lifts.py [ARMS.csv]

The optional file has the columns test, successes, trials, successes_next and trials_next. The
first row of each test is taken as its control.
"""

import sys
import time

import numpy as np
import polars as pl

import shrinkcast as sc

USUAL = {"tests": 1000, "arms": 3, "rate": 0.02, "trials": 2000, "sd": 0.15, "correlation": 0.5}
CASES = {
    "40 successes an arm": {},
    "true lifts independent": {"correlation": 0},
    "true lifts nearly equal in a test": {"correlation": 0.9},
    "5% of arms are outliers": {"sd": 0.05, "outliers": 0.05},
    "3 successes an arm": {"rate": 0.0015, "sd": 0.3},
    "1 success an arm": {"rate": 0.0005, "sd": 0.3},
    "5 successes, control 10 times larger": {"rate": 0.0025, "sd": 0.3, "control": 10},
    "control a tenth of the size": {"control": 0.1},
    "lifts average +100%": {"mean": 0.7, "rate": 0.005},
    "rates near 70%": {"rate": 0.7, "trials": 200, "sd": 0.05, "spread": 0.05},
    "20 tests": {"tests": 20},
    "5 tests of 8 arms": {"tests": 5, "arms": 8},
    "1 test of 8 arms": {"tests": 1, "arms": 8},
}


def simulate(generator, tests, arms, rate, trials, sd, correlation, **more):
    """Counts of (tests, 1 + arms), and the true log ratios."""
    shared, own = generator.normal(size=(tests, 1)), generator.normal(size=(tests, arms))
    truth = more.get("mean", 0) + sd * (correlation**0.5 * shared + (1 - correlation) ** 0.5 * own)
    truth += (generator.random(own.shape) < more.get("outliers", 0)) * generator.normal(
        size=own.shape
    )
    base = rate * generator.lognormal(0, more.get("spread", 0.4), (tests, 1))
    rates = np.minimum(base * np.exp(np.c_[np.zeros(tests), truth]), 1)
    size = np.tile(np.r_[trials * more.get("control", 1), [trials] * arms], (tests, 1)).astype(int)
    return generator.binomial(size, rates), size, truth.ravel()


def by_hand(successes, trials):
    """Log ratios with half a success added, and their usual standard errors."""
    logs = np.log((successes + 0.5) / (trials + 0.5))
    variances = 1 / (successes + 0.5) - 1 / (trials + 0.5)
    return logs[0] - logs[1], np.sqrt(variances.sum(axis=0) + 1e-9)


def fit_both(successes, trials):
    test = np.arange(len(successes)).repeat(successes.shape[1])
    ours = sc.shrink_lifts(successes.ravel(), trials.ravel(), test=test).posterior
    pairs = (np.broadcast_arrays(each[:, 1:], each[:, :1]) for each in (successes, trials))
    theirs = sc.shrink(*by_hand(*(np.reshape(each, (2, -1)) for each in pairs))).posterior
    return np.log1p([ours.mean(), *ours.interval()]), np.array([theirs.mean(), *theirs.interval()])


def coverage(only):
    print("| archive | coverage | by hand | squared error over by hand | bias | by hand |")
    for name, changes in CASES.items():
        if only and not any(word in name for word in only):
            continue
        case, generator, found = USUAL | changes, np.random.default_rng(0), []
        for _ in range(min(max(3000 // case["tests"], 10), 60)):
            successes, trials, truth = simulate(generator, **case)
            found.append(np.array(fit_both(successes, trials)) - truth)
        error, low, high = np.concatenate(found, axis=2).swapaxes(0, 1)
        held, squares = ((low < 0) & (high > 0)).mean(axis=1), (error**2).mean(axis=1)
        print(
            f"| {name} | {held[0]:.1%} | {held[1]:.1%} | {squares[0] / squares[1]:.2f} "
            f"| {error[0].mean():+.3f} | {error[1].mean():+.3f} |",
            flush=True,
        )


def timing():
    for tests in (100, 10_000, 100_000):
        successes, trials, _ = simulate(np.random.default_rng(0), **USUAL | {"tests": tests})
        start = time.process_time()
        sc.shrink_lifts(successes.ravel(), trials.ravel(), test=np.arange(4 * tests) // 4).table()
        print(f"{tests:,} tests: {time.process_time() - start:.1f} s for the fit and its table")


def held_out(path):
    arms = pl.read_csv(path).with_row_index().with_columns(first=pl.col("index").min().over("test"))
    pairs = arms.filter(pl.col("index") != pl.col("first"))["index", "first"].to_numpy().T
    counts = "successes", "trials", "successes_next", "trials_next"
    k, n, k_next, n_next = (arms[name].to_numpy()[pairs] for name in counts)
    (x, se), later = by_hand(k, n), by_hand(k_next, n_next)[0]
    theirs = sc.backtest(x, se, later, by_hand(k * n_next / n, n_next)[1])
    ours = sc.backtest_lifts(*counts, test="test", data=arms)
    print(ours, theirs, sep="\n\n")
    for name, score in ours.scores.items():
        print(f"{name}: {score.shrinkcast:.4f}, by hand {theirs.scores[name].shrinkcast:.4f}")


if __name__ == "__main__":
    if sys.argv[1:]:
        held_out(sys.argv[1])
    else:
        coverage([])
        timing()
