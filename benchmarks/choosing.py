"""Tables for the manual: `python benchmarks/choosing.py picks kinds ranks`."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import shrinkcast as sc

FDR, LEVEL = 0.1, 0.9
Generator = np.random.Generator
Effects = Callable[[Generator, int], np.ndarray]

EFFECTS: dict[str, Effects] = {
    "null": lambda rng, n: np.zeros(n),
    "sparse": lambda rng, n: (rng.random(n) < 0.1) * rng.normal(0, 3, n),
    "half": lambda rng, n: (rng.random(n) < 0.5) * rng.normal(0, 2, n),
    "shifted": lambda rng, n: (rng.random(n) < 0.2) * 3.0,
    "normal": lambda rng, n: rng.normal(0, 1, n),
}


class Trial(NamedTuple):
    fit: sc.Fit
    effect: np.ndarray
    """How far each true value is on the wanted side of the threshold."""
    p_value: np.ndarray
    asked: dict[str, Any] = {}  # noqa: RUF012


def measured(rng: Generator, effect: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    se = rng.lognormal(0, 0.4, effect.size)
    return rng.normal(effect, se), se


def estimates(rng: Generator, effects: Effects, n: int, tables: int = 1) -> Trial:
    x, se = measured(rng, effect := effects(rng, n * tables))
    fit = sc.shrink(x, se, by=np.arange(x.size) // n)
    return Trial(fit, effect, stats.norm.sf(x / se))


def new_rows(rng: Generator, effects: Effects, n: int) -> Trial:
    archive = sc.shrink(*measured(rng, effects(rng, n)))
    x, se = measured(rng, effect := effects(rng, n))
    return Trial(archive.predict(x, se), effect, stats.norm.sf(x / se))


def ratios(rng: Generator, effects: Effects, n: int) -> Trial:
    x, se = measured(rng, effect := effects(rng, n))
    fit = sc.shrink(0.8 * np.exp(-x / 10), se / 10, log=True)
    return Trial(fit, effect, stats.norm.sf(x / se), {"below": 0.8})


def covariates(rng: Generator, effects: Effects, n: int) -> Trial:
    x, se = measured(rng, effect := effects(rng, n))
    fit = sc.shrink(x, se, covariates=rng.integers(0, 40, n).astype(str))
    return Trial(fit, effect, stats.norm.sf(x / se))


def levels(rng: Generator, effects: Effects, n: int) -> Trial:
    school = np.arange(n) // 10
    x, se = measured(rng, effect := effects(rng, n)[school])
    return Trial(sc.shrink(x, se, levels={"school": school}), effect, stats.norm.sf(x / se))


def periods(rng: Generator, effects: Effects, n: int) -> Trial:
    unit, period = np.divmod(np.arange(n), 4)
    x, se = measured(rng, effect := effects(rng, n)[unit])
    return Trial(sc.shrink(x, se, unit=unit, period=period), effect, stats.norm.sf(x / se))


def shared_control(rng: Generator, effects: Effects, n: int) -> Trial:
    effect = effects(rng, n // 4)
    x = effect + (rng.normal(size=effect.size) + rng.normal()) / np.sqrt(2)
    return Trial(sc.shrink(x, cov=(np.eye(x.size) + 1) / 2), effect, stats.norm.sf(x))


def rates(rng: Generator, effects: Effects, n: int) -> Trial:
    effect, trials = effects(rng, n), rng.integers(20, 300, n)
    successes = rng.binomial(trials, 1 / (1 + 9 * np.exp(-0.3 * effect)))
    p_value = stats.binom.sf(successes - 1, trials, 0.1)
    return Trial(sc.shrink_rates(successes, trials), effect, p_value, {"above": 0.1})


def censored_counts(rng: Generator, effects: Effects, n: int) -> Trial:
    effect, exposure = effects(rng, n), rng.gamma(2, 6, n)
    events = rng.poisson(exposure * np.exp(0.3 * effect))
    hidden = (events > 0) & (events < 10)
    fit = sc.shrink_counts(np.where(hidden, np.nan, events), exposure, suppressed=(1, 9))
    p_value = stats.poisson.sf(np.where(hidden, 1, events) - 1, exposure)
    return Trial(fit, effect, p_value, {"above": 1})


def means(rng: Generator, effects: Effects, n: int) -> Trial:
    effect = effects(rng, n)
    values = rng.normal(effect[:, None], np.sqrt(6), (n, 6))
    fit = sc.shrink_means(values.ravel(), np.arange(n).repeat(6))
    return Trial(fit, effect, stats.norm.sf(values.mean(axis=1)))


def significant(rng: Generator, effects: Effects, n: int) -> Trial:
    """The p-values are conditional on being reported."""
    x, se = measured(rng, effect := effects(rng, 30 * n))
    kept = np.flatnonzero(np.abs(x) > 1.96 * se)[:n]
    z, chance = (x / se)[kept], 2 * stats.norm.sf(1.96)
    p_value = np.minimum(stats.norm.sf(z) / chance, 1)
    return Trial(sc.shrink(x[kept], se[kept], selected=1.96), effect[kept], p_value)


def lifts(rng: Generator, effects: Effects, n: int) -> Trial:
    effect = effects(rng, n).reshape(-1, 2)
    successes = rng.binomial(20_000, 0.1 * np.exp(0.03 * np.pad(effect, ((0, 0), (1, 0)))))
    test, arm = np.arange(n // 2).repeat(3), ["control", "a", "b"] * (n // 2)
    control, others = successes[:, :1], successes[:, 1:]
    z = (others - control) / np.sqrt(0.9 * (others + control))
    fit = sc.shrink_lifts(successes.ravel(), 20_000, test=test, arm=arm)
    return Trial(fit, effect.ravel(), stats.norm.sf(z.ravel()))


KINDS = (
    *(new_rows, ratios, covariates, levels, periods, shared_control),
    *(rates, censored_counts, means, significant, lifts),
)


class Picks(NamedTuple):
    """Averages over tables: the share of picks that are false, and the number that are true."""

    false: float
    true: float
    false_bh: float
    true_bh: float

    @classmethod
    def of(cls, trials: list[Trial], tables: int = 1) -> "Picks":
        own = np.vstack([t.fit.select(fdr=FDR, **t.asked).reshape(tables, -1) for t in trials])
        p_values = np.vstack([trial.p_value.reshape(tables, -1) for trial in trials])
        real = np.vstack([trial.effect.reshape(tables, -1) > 0 for trial in trials])
        scores = []
        for picked in (own, stats.false_discovery_control(p_values, axis=1) <= FDR):
            false = (picked & ~real).sum(axis=1) / np.maximum(picked.sum(axis=1), 1)
            scores += [false.mean(), (picked & real).sum(axis=1).mean()]
        return cls(*scores)

    def __str__(self) -> str:
        false = f"{self.false:.0%} ({self.false_bh:.0%})"
        return false + f", {self.true:,.1f} ({self.true_bh:,.1f})" * bool(self.true_bh)


def picks() -> None:
    for name, effects in EFFECTS.items():
        rng, sizes = np.random.default_rng(0), ((20, 500), (200, 200), (2000, 40), (20_000, 8))
        cells = [Picks.of([estimates(rng, effects, n, count)], count) for n, count in sizes]
        print("", name, *cells, "", sep=" | ", flush=True)


def kinds() -> None:
    for kind in KINDS:
        rng, chosen = np.random.default_rng(0), map(EFFECTS.get, ("null", "sparse", "normal"))
        cells = [Picks.of([kind(rng, effects, 400) for _ in range(40)]) for effects in chosen]
        print("", kind.__name__, *cells, "", sep=" | ", flush=True)


def rank_coverage(trial: Trial, within: np.ndarray) -> float:
    """The share of true ranks, among the rows with the same `within`, that the intervals hold."""
    best, worst = trial.fit.posterior.rank_interval(LEVEL)
    # Equal true values may take their ranks in any order.
    order = np.lexsort((np.random.default_rng(0).random(within.size), -trial.effect, within))
    rank = np.empty(order.size)
    rank[order] = 1 + np.arange(order.size) - np.searchsorted(within[order], within[order])
    return float(np.mean((best <= rank) & (rank <= worst)))


def ranks() -> None:
    rng = np.random.default_rng(0)
    for name in ("normal", "sparse"):
        for n, count in ((20, 100), (200, 10), (5000, 4), (1_000_000, 1)):
            trial = estimates(rng, EFFECTS[name], n, count)
            covered = rank_coverage(trial, np.arange(n * count) // n)
            total = trial.fit.posterior.prob_top(10).sum() / count
            print(f"| {name}, {n:,} rows | {covered:.1%} | {total:.2f} |", flush=True)
    for kind, n in ((levels, 400), (levels, 20_000), (shared_control, 400), (rates, 4000)):
        trials = [kind(rng, EFFECTS["normal"], n) for _ in range(5)]
        covered = np.mean([rank_coverage(each, np.zeros(each.effect.size)) for each in trials])
        total = trials[0].fit.posterior.prob_top(10).sum()
        print(f"| {kind.__name__}, {trials[0].effect.size:,} rows | {covered:.1%} | {total:.2f} |")


if __name__ == "__main__":
    for table in (picks, kinds, ranks):
        if table.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            table()
