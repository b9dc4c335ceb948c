"""Save the results of many seeded fits, or compare today's results with saved ones.

    python benchmarks/snapshots.py save FILE
    python benchmarks/snapshots.py compare FILE [WORD ...]

Only public names are used, so a file can be saved by one version of the package and compared by
another. `compare` runs the cases whose names hold one of the words, or all of them. It prints the
largest difference in each result: in standard errors for values, as a share of the rows for ranks,
and as it is for probabilities and log densities. Blank and new rows have a line of their own.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import shrinkcast as sc
from shrinkcast.priors import (
    Adaptive,
    Exchangeable,
    Faith,
    Harmonic,
    Mixture,
    Normal,
    ScaleMixture,
    Strawderman,
    Uniform,
)

VALUES = ["shrunk", "shrunk_sd", "shrunk_low", "shrunk_high"]
FORECASTS = ["next_sd", "next_low", "next_high"]
HEADINGS = {
    **dict(zip(VALUES + FORECASTS, ["mean", "sd", "low", "high", *FORECASTS], strict=True)),
    "prob_positive": "positive",
    "rank": "rank",
    "prob_best": "best",
    "combine": "combine",
    "joint_logpdf": "joint",
}


@dataclass
class Case:
    """A fit, with next measurements to score and the standard errors that scale its results."""

    fit: sc.Fit
    y: np.ndarray
    se: np.ndarray
    next_scale: np.ndarray
    """The standard errors on the scale of the forecasts, which for counts is not that of `se`."""
    blank: np.ndarray
    new: sc.Fit | None = None


def estimates(prior, p, *, equal=False, covariates=0, groups=0, blanks=0, extra=(), **options):
    """A simulated table. `extra` may hold "se_next", "heavy" and "predict"."""
    rng = np.random.default_rng(p)
    se = np.full(p, 0.7) if equal else rng.uniform(0.6, 1.6, p) ** 2
    z = rng.normal(size=(p, covariates))
    truth = 1 + z.sum(axis=1) + (rng.standard_t(2, p) if "heavy" in extra else rng.normal(size=p))
    se_next = rng.uniform(0.5, 2, p) if "se_next" in extra else se
    x, y = truth + [se, se_next] * rng.normal(size=(2, p))
    blank = np.arange(p) < blanks
    x[blank] = np.nan
    fit = sc.shrink(
        x,
        se,
        se_next=se_next,
        covariates=z if covariates else None,
        by=np.arange(p) % groups if groups else None,
        prior=prior,
        **options,
    )
    new = None
    if "predict" in extra:
        new = fit.predict(
            [np.nan, -1, 0.5, 4],
            se[:4],
            covariates=z[:4] if covariates else None,
            by=np.arange(4) % groups if groups else None,
        )
    return Case(fit, y, se, se, blank, new)


def correlated(prior, p, kind, *, independent_next=False, **options):
    """Errors that share a control, or that follow an AR(1)."""
    rng = np.random.default_rng(p)
    own = rng.uniform(0.6, 1.6, p)
    lag = np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    cov = np.diag(own**2) + 0.5 if kind == "control" else np.outer(own, own) * 0.6**lag
    x, y = rng.normal(size=p) + rng.normal(size=(2, p)) @ np.linalg.cholesky(cov).T
    fit = sc.shrink(x, cov=cov, se_next=own if independent_next else None, prior=prior, **options)
    se = np.sqrt(np.diag(cov))
    return Case(fit, y, se, se, np.zeros(p, bool))


def stabilized(prior, p, kind):
    """Binomial or Poisson counts, shrunk on the variance-stabilised scale."""
    rng = np.random.default_rng(p)
    size, rate = rng.integers(80, 400, p), rng.beta(30, 70, p)
    if kind == "rates":
        shrink, (x, y) = sc.shrink_rates, rng.binomial(size, rate, (2, p))
        se = np.sqrt(rate * (1 - rate) / size)
    else:
        shrink, (x, y) = sc.shrink_counts, rng.poisson(size * rate, (2, p))
        se = np.sqrt(rate / size)
    fit = shrink(x, size, stabilize=True, size_trend=False, prior=prior)
    return Case(fit, y, se, se * size, np.zeros(p, bool))


def cases() -> dict[str, Callable[[], Case]]:
    found = {}

    def add(name, make, *arguments, **options):
        found[name] = partial(make, *arguments, **options)

    guarded, usual, harmonic = Exchangeable(), Exchangeable(guard=False), Harmonic()
    either = Mixture([Harmonic(toward=0), harmonic])
    priors = {
        "guarded": guarded,
        "usual": usual,
        "harmonic": harmonic,
        "strawderman": Strawderman(0.5),
        "faith": Faith(-2, 1, toward=0),
        "scale-mixture": ScaleMixture(lambda s: 1 / (1 + s)),
        "normal": Normal(1, 2),
        "uniform": Uniform(),
        "mixture": either,
    }
    for name, prior in priors.items():
        add(f"{name} 12", estimates, prior, 12)
        add(f"{name} 40 se_next", estimates, prior, 40, extra=["se_next"])
    for name in ("guarded", "usual", "harmonic"):
        prior = priors[name]
        add(f"{name} 60 covariates", estimates, prior, 60, covariates=2, extra=["predict"])
        add(f"{name} 90 by", estimates, prior, 90, groups=3, extra=["predict"])
        add(f"{name} 30 blanks", estimates, prior, 30, blanks=3, extra=["predict"])
        add(f"{name} 5000", estimates, prior, 5000)
        add(f"{name} 20 pooled_df", estimates, prior, 20, pooled_df=6)
        add(f"{name} 10 cov control", correlated, prior, 10, "control")
        add(f"{name} 25 cov ar1 se_next", correlated, prior, 25, "ar1", independent_next=True)
    add("guarded 3", estimates, guarded, 3)
    add("guarded 4", estimates, guarded, 4)
    add("guarded 20 toward", estimates, Exchangeable(toward=0), 20)
    add("guarded 20000 covariates by", estimates, guarded, 20_000, covariates=1, groups=4)
    add("guarded 20 plugin", estimates, guarded, 20, pooled_df=6, variance="plugin")
    add("guarded 30 stabilize rates", stabilized, guarded, 30, "rates")
    add("harmonic 30 stabilize counts", stabilized, harmonic, 30, "counts")
    add("harmonic 12 cov pooled_df", correlated, Harmonic(toward=0), 12, "ar1", pooled_df=8)
    add("uniform 8 pooled_df", estimates, Uniform(), 8, pooled_df=5)
    add("normal 8 pooled_df", estimates, Normal(1, 2), 8, pooled_df=5)
    add("normal 8 cov", correlated, Normal(0, 1), 8, "control")
    add("mixture 20 pooled_df", estimates, either, 20, pooled_df=6)
    add("mixture 12 cov", correlated, either, 12, "ar1")
    add("mixture 30 blanks", estimates, either, 30, blanks=2, extra=["predict"])
    add("mixture 15 of three kinds", estimates, Mixture([guarded, Normal(0, 1), Uniform()]), 15)

    # With equal standard errors, the direction of the default's guard makes no difference.
    adaptive = partial(estimates, Adaptive(), equal=True)
    for p in (8, 50, 300, 5000):
        add(f"adaptive {p}", adaptive, p, extra=["heavy"])
    add("adaptive 80 covariates", adaptive, 80, covariates=2, extra=["predict"])
    add("adaptive 90 by blanks", adaptive, 90, groups=3, blanks=3)
    add("adaptive 30 pooled_df", adaptive, 30, pooled_df=10)
    add("adaptive 30 mixture", estimates, Mixture([Adaptive(), harmonic]), 30, equal=True)
    return found


def columns(fit, se, next_scale):
    """The table's results, each on the scale in which it is compared."""
    table = fit.table()
    scales = dict.fromkeys(VALUES, se) | dict.fromkeys(FORECASTS, next_scale)
    scales |= {"prob_positive": 1, "rank": se.size}
    return {
        name: table[name].to_numpy() / scale
        for name, scale in scales.items()
        if name in table.columns
    }


def results(case: Case) -> dict[str, np.ndarray]:
    """Arrays named "rows/result", where the rows are "fitted", "blank" or "new"."""
    fit, fitted = case.fit, ~case.blank
    each = columns(fit, case.se, case.next_scale) | {"prob_best": fit.posterior.prob_best()}
    found = {f"fitted/{name}": values[fitted] for name, values in each.items()}
    if case.blank.any():
        found |= {f"blank/{name}": values[case.blank] for name, values in each.items()}
    if case.new is not None:
        new = columns(case.new, case.se[:4], case.se[:4])
        found |= {f"new/{name}": values for name, values in new.items()}

    weights = np.cos(np.arange(fitted.size)) * fitted
    total = fit.posterior.combine(weights)
    summaries = np.ravel([total.mean(), total.std(), *total.interval(0.9)])
    found["fitted/combine"] = summaries / np.linalg.norm(weights * case.se)
    y = np.where(fitted, case.y, np.nan)
    found["fitted/joint_logpdf"] = np.array([fit.predictive.joint_logpdf(y)])
    return found


def largest_difference(old, new):
    """A value that is blank or infinite on one side only is infinitely different."""
    differs = ~((old == new) | (np.isnan(old) & np.isnan(new)))
    gaps = np.abs(old[differs] - new[differs])
    return np.where(np.isnan(gaps), np.inf, gaps).max(initial=0)


def save(path):
    arrays = {
        f"{name}/{key}": values
        for name, make in cases().items()
        for key, values in results(make()).items()
    }
    np.savez_compressed(path, **arrays)
    print(f"Saved {len(cases())} cases.")


def compare(path, words):
    saved = np.load(path)
    print(f"{'':36}" + "".join(f"{heading:>10}" for heading in HEADINGS.values()))
    for name, make in cases().items():
        if words and not any(word in name for word in words):
            continue
        try:
            found = results(make())
        except Exception as error:  # One broken case should not hide the others.
            print(f"{name:30}{type(error).__name__}: {error}")
            continue
        for rows in ("fitted", "blank", "new"):
            cells = []
            for key in (f"{rows}/{result}" for result in HEADINGS):
                if f"{name}/{key}" not in saved:
                    cells.append("")
                elif key not in found:
                    cells.append("missing")
                else:
                    gap = largest_difference(saved[f"{name}/{key}"], found[key])
                    cells.append(f"{gap:.1e}" if gap else "0")
            if any(cells):
                label = f"{name:30}{rows:6}"
                print(label + "".join(f"{cell:>10}" for cell in cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["save", "compare"])
    parser.add_argument("file", help="a .npz file")
    parser.add_argument("words", nargs="*", metavar="WORD")
    options = parser.parse_args()
    if options.action == "save":
        save(options.file)
    else:
        compare(options.file, options.words)


if __name__ == "__main__":
    main()
