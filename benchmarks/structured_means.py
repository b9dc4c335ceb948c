"""The bias, error and coverage of `shrink_means` with a level, for normal and skewed values."""

import numpy as np

import shrinkcast as sc

UNITS, DISTRICTS, TABLES = 300, 20, 20
DRAWS = {
    "normal": lambda rng, mean: rng.normal(mean, 2),
    "revenue": lambda rng, mean: (
        20 * mean * (rng.random(mean.size) < 0.05) * rng.lognormal(-1.125, 1.5, mean.size)
    ),
    "0 or 1": lambda rng, mean: 10.0 * (rng.random(mean.size) < mean / 10),
    "exponential": lambda rng, mean: rng.exponential(mean),
}
CASES = [
    ("normal", 5, 0.5),
    ("revenue", 100, 0.5),
    ("revenue", 100, 1),
    ("0 or 1", 30, 0.5),
    ("exponential", 10, 0.3),
    ("exponential", 10, 1.5),
]


def one_table(values, n, spread, seed):
    """Districts account for four fifths of the variance of the log true means."""
    rng = np.random.default_rng(seed)
    district, unit = np.arange(UNITS) % DISTRICTS, np.repeat(np.arange(UNITS), n)
    shared, own = rng.normal(size=DISTRICTS)[district], rng.normal(size=UNITS)
    truth = np.exp(spread * (0.8**0.5 * shared + 0.2**0.5 * own))
    value = DRAWS[values](rng, truth[unit])
    posterior = sc.shrink_means(value, unit, levels=district[unit]).posterior
    flat, raw = sc.shrink_means(value, unit).posterior.mean(), value.reshape(UNITS, n).mean(axis=1)
    mean, (low, high) = posterior.mean(), posterior.interval()
    tenths = ((low < truth) & (truth < high))[np.argsort(mean)].reshape(10, -1).mean(axis=1)
    errors = [np.sum((each - truth) ** 2) for each in (mean, flat, raw)]
    return [mean.mean() / truth.mean(), *errors, tenths.mean(), tenths[0], tenths[-1]]


if __name__ == "__main__":
    print("| values | n | spread | average ÷ true | squared error ÷ raw | 95% coverage ", end="")
    print("| lowest | highest |\n" + "|---" * 8 + "|")
    for case in CASES:
        found = np.mean([one_table(*case, seed) for seed in range(TABLES)], axis=0)
        ratio, error, flat, raw, *coverage = found
        cells = [*case, f"{ratio:.2f}", f"{error / raw:.2f} ({flat / raw:.2f})"]
        print("|", " | ".join([*map(str, cells), *(f"{share:.0%}" for share in coverage)]), "|")
