"""Print the table in docs/simulations.md of how `shrink_means` does on skewed values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import shrinkcast as sc

Draw = Callable[[np.random.Generator, np.ndarray], np.ndarray]
"""(generator, the true mean of each value) → the values."""


def log_normal(rng: np.random.Generator, mean: np.ndarray) -> np.ndarray:
    return mean * rng.lognormal(-(1.5**2) / 2, 1.5, mean.size)


def sizes(rng: np.random.Generator, mean: np.ndarray) -> np.ndarray:
    return (rng.random(mean.size) < 0.05) * log_normal(rng, 20 * mean)


def sales(rng: np.random.Generator, mean: np.ndarray) -> np.ndarray:
    return (rng.random(mean.size) < 0.05 * mean) * log_normal(rng, np.full(mean.size, 20))


class Case(NamedTuple):
    name: str
    draw: Draw
    n: int
    spread: float
    units: int = 300
    outlier: float | None = None
    greatest: float = np.inf


CASES = [
    *[Case("revenue, by size", sizes, n, spread) for n in (30, 100) for spread in (0, 0.5)],
    *[Case("revenue, by size", sizes, 100, spread) for spread in (1, 2)],
    *[Case("revenue, by size", sizes, n, 0.3, units=6) for n in (30, 100, 500)],
    Case("revenue, by sales", sales, 100, 0.5),
    Case("the same, one unit at 15 times", sales, 100, 0.3, outlier=15),
    Case("log-normal", log_normal, 2, 0.5),
    Case("gamma, shape 0.1", lambda rng, mean: rng.gamma(0.1, 10 * mean), 30, 0.3),
    Case("Pareto, shape 2.5", lambda rng, mean: 1.5 * mean * rng.pareto(2.5, mean.size), 30, 0.3),
    *[Case("exponential", lambda rng, mean: rng.exponential(mean), 10, s) for s in (0.3, 2)],
    Case("0 or 1", lambda rng, mean: 20 * rng.binomial(1, mean / 20), 20, 1.5, greatest=18),
    Case("left-skewed", lambda rng, mean: mean + 2 - rng.exponential(2, mean.size), 10, 0.5),
]


def scores(case: Case, seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    truth = np.minimum(rng.lognormal(0, case.spread, case.units), case.greatest)
    truth[-1] = case.outlier or truth[-1]
    unit = np.repeat(np.arange(case.units), case.n)
    fit = sc.shrink_means(case.draw(rng, truth[unit]), unit)
    estimate, (low, high) = fit.posterior.mean(), fit.posterior.interval()
    errors = [np.sum((each - truth) ** 2) for each in (estimate, fit.table()["mean"].to_numpy())]
    covered = ((low < truth) & (truth < high))[np.argsort(estimate)]
    tenth = max(case.units // 10, 1)
    ends = covered[:tenth].mean(), covered[-tenth:].mean()
    return [estimate.mean() / truth.mean(), *errors, covered.mean(), *ends]


if __name__ == "__main__":
    for case in CASES:
        tables = 40 if case.units > 100 else 200
        average, error, raw, *coverage = np.mean([scores(case, k) for k in range(tables)], 0)
        cells = [case.name, case.units, case.n, case.spread, f"{average:.2f}", f"{error / raw:.2f}"]
        cells += [f"{share:.0%}" for share in coverage]
        print(f"| {' | '.join(map(str, cells))} |")
