"""Print the table in docs/variances.md of how `shrink_means` does on skewed values."""

from collections.abc import Callable

import numpy as np

import shrinkcast as sc

UNITS, TABLES = 300, 40
Draw = Callable[[np.random.Generator, int], np.ndarray]


def revenue(rng: np.random.Generator, size: int) -> np.ndarray:
    return 20 * (rng.random(size) < 0.05) * rng.lognormal(-(1.5**2) / 2, 1.5, size)


CASES: list[tuple[str, Draw, int, float]] = [
    *[("revenue", revenue, n, spread) for n in (30, 100) for spread in (0, 0.5)],
    ("revenue", revenue, 100, 1),
    ("gamma, shape 0.1", lambda rng, size: rng.gamma(0.1, 10, size), 30, 0.3),
    ("Pareto, shape 2.5", lambda rng, size: 1.5 * rng.pareto(2.5, size), 30, 0.3),
    ("exponential", lambda rng, size: rng.exponential(size=size), 10, 0.3),
]


def scores(draw: Draw, n: int, spread: float, seed: int) -> tuple[float, float, float]:
    rng = np.random.default_rng(seed)
    truth, unit = rng.lognormal(0, spread, UNITS), np.repeat(np.arange(UNITS), n)
    fit = sc.shrink_means(truth[unit] * draw(rng, unit.size), unit)
    estimate, (low, high) = fit.posterior.mean(), fit.posterior.interval()
    error = np.sum((estimate - truth) ** 2) / np.sum((fit.table()["mean"].to_numpy() - truth) ** 2)
    return estimate.mean() / truth.mean(), error, np.mean((low < truth) & (truth < high))


if __name__ == "__main__":
    for name, draw, n, spread in CASES:
        average, error, coverage = np.mean([scores(draw, n, spread, k) for k in range(TABLES)], 0)
        print(f"| {name} | {n} | {spread} | {average:.2f} | {error:.2f} | {coverage:.0%} |")
