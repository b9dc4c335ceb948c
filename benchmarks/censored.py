"""How rates fare when a third of the counts are only ranges. It is for docs/simulations.md.

python benchmarks/censored.py
"""

import time

import numpy as np

import shrinkcast as sc

TABLES = {40: 60, 400: 10}
"""How many tables there are of each length."""


def simulated(rng, rows):
    """Counts, sizes and log-normal rates. About a third of the counts are under 10."""
    size = np.ceil(400 * rng.lognormal(0, 1, rows)).astype(int)
    rate = 0.04 * rng.lognormal(0, 0.4, rows)
    return rng.binomial(size, rate), size, rate


def hide(counts, text="<10"):
    return np.where(counts < 10, text, counts.astype(object))


def scores(shrink, counts, size, rate):
    """The share censored, the coverage of all rows and of those, and three means of the rates."""
    fits = [shrink(each, size).posterior for each in (hide(counts), hide(counts, None), counts)]
    low, high = fits[0].interval(0.95)
    covered, hidden = (low < rate) & (rate < high), counts < 10
    return (
        hidden.mean(),
        covered.mean(),
        np.mean(covered & hidden),
        *(f.mean().mean() for f in fits),
    )


if __name__ == "__main__":
    print("| | rows | censored | covered | of censored rows | mean rate | if they are blanked |")
    for shrink in (sc.shrink_rates, sc.shrink_counts):
        for rows, tables in TABLES.items():
            rng = np.random.default_rng(0)
            found = np.array([scores(shrink, *simulated(rng, rows)) for _ in range(tables)])
            hidden, covered, both, ours, blanked, full = found.mean(axis=0)
            print(
                f"| `{shrink.__name__}` | {rows} | {hidden:.0%} | {covered:.1%} | "
                f"{both / hidden:.1%} | {ours / full - 1:+.1%} | {blanked / full - 1:+.1%} |"
            )
    for rows in (100, 100_000):
        counts, size, _ = simulated(np.random.default_rng(0), rows)
        for name, given in (("censored", hide(counts)), ("exact", counts)):
            start = time.process_time()
            sc.shrink_counts(given, size).table()
            print(f"{rows:,} rows, {name}: {time.process_time() - start:.2f} s")
