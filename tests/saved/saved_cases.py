"""Each kind of fit, with the calls to `predict` that it is checked by.

`python tests/saved/saved_cases.py` stores a file of each kind that has none in today's format,
beside the answers that it gives. Stored files are never rewritten: every release must open them.
"""

import json
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import shrinkcast as sc
from shrinkcast.saved.document import VERSION

FILES = Path(__file__).parent / "files"
NAN = float("nan")
RELATED = {"unit": "shop", "period": "month"}


def table(shops=12, months=4):
    """A row for each shop, month and metric, with every kind of measurement."""
    rng = np.random.default_rng(0)
    shop, month, metric = (axis.ravel() for axis in np.mgrid[:shops, :months, :2])
    z, se = rng.normal(size=shop.size), rng.lognormal(0, 0.4, shop.size)
    truth = rng.normal(size=shops)[shop] + rng.normal(size=shops)[shop // 3] + 0.3 * month + z / 2
    truth += rng.normal(0, 0.5, shop.size)
    x, n = truth + se * rng.normal(size=shop.size), rng.integers(20, 200, shop.size)
    k = rng.binomial(n, 1 / (1 + np.exp(2 - truth / 4)))
    return pl.DataFrame(
        {
            "name": [f"row {row}" for row in range(shop.size)],
            "shop": [f"shop {own}" for own in shop],
            "town": shop // 3,
            "region": np.where(shop < shops / 2, "north", "São Paulo"),
            "clerk": rng.integers(4, size=shop.size),
            "month": [date(2024, 1 + own, 1) for own in month],
            "metric": np.array(["sales", "visits"])[metric],
            "z": z,
            "x": x,
            "se": se,
            "df": rng.integers(3, 30, shop.size),
            "ratio": np.exp(x / 4),
            "low": np.exp((x - 1.96 * se) / 4),
            "high": np.exp((x + 1.96 * se) / 4),
            "k": k,
            "hidden": np.where(k < 10, "<10", k.astype(str)),
            "n": n,
        }
    )


def observations(rows, each, skewed=False):
    rng = np.random.default_rng(len(rows))
    many = rows.select(pl.all().repeat_by(each).explode())
    age, noise = rng.normal(size=(2, len(many)))
    value = many["x"].to_numpy() + age + 2 * noise
    if skewed:
        value = (rng.random(len(many)) < 0.3) * np.exp(many["x"].to_numpy() / 5 + 1.2 * noise)
    return many.with_columns(value=value, age=age)


ALL = table()
SALES = ALL.filter(pl.col("metric") == "sales")
NEW = table(14, 5).filter(pl.col("month") == date(2024, 5, 1), pl.col("town").is_in([0, 4]))
NEW = NEW.with_columns(name="new " + pl.col("name"))
NEW_SALES = NEW.filter(pl.col("metric") == "sales")
STRANGERS = NEW.with_columns(shop="new " + pl.col("shop"))


def flat(*measured, function=sc.shrink, rows=SALES, **keywords):
    blank = NEW_SALES.with_columns(pl.lit(None, pl.Float64).alias(measured[0]))
    fit = partial(function, *measured, data=rows, unit="name", **keywords)
    return fit, [{"data": NEW_SALES}, {"data": blank}, {}]


def related(*measured, function=sc.shrink, rows=SALES, new=NEW_SALES, **keywords):
    calls = [{"data": new}, *["forecast"] * ("period" in keywords)]
    return partial(function, *measured, data=rows, **keywords), calls


def means(unit, each=6, skewed=False, **keywords):
    rows, new = (observations(own, each, skewed) for own in (SALES, NEW_SALES))
    return related("value", unit, function=sc.shrink_means, rows=rows, new=new, **keywords)


estimates = partial(flat, "x", "se")
priors, metrics = sc.priors, {"metric": "metric", "error_correlation": 0.3, "rows": ALL}
CASES = {
    "estimates": estimates(),
    "covariates": estimates(covariates=["z", "region"], precision_trend=True),
    "groups": estimates(by=["region", "metric"], prior=priors.Harmonic()),
    "exchangeable": estimates(prior=priors.Exchangeable(guard=False), covariates="z"),
    "fixed": estimates(prior=priors.Normal(0, 2)),
    "mixture": estimates(prior=priors.Mixture([priors.Harmonic(toward=0), priors.Harmonic()])),
    "too_few": estimates(rows=SALES.head(2)),
    "own_df": estimates(df="df"),
    "pooled_df": estimates(pooled_df=20),
    "correlated": (
        partial(sc.shrink, SALES["x"][:10], cov=np.eye(10) + 0.5),
        [{"estimate": [0.5, NAN, 9], "se": 1}, {"estimate": [0.5, 9], "cov": np.eye(2) + 1}],
    ),
    "ratios": flat("ratio", low="low", high="high", log=True),
    "selected": estimates(
        rows=SALES.filter(pl.col("x").abs() > 1.96 * pl.col("se")), selected=1.96
    ),
    "rates": flat("k", "n", function=sc.shrink_rates, size_trend=True),
    "counts": flat("k", "n", function=sc.shrink_counts, covariates="z"),
    "censored": flat("hidden", "n", function=sc.shrink_counts),
    "stabilised": flat("k", "n", function=sc.shrink_rates, stabilize=True),
    "lifts": related(
        "k",
        "n",
        function=sc.shrink_lifts,
        rows=ALL.filter(pl.col("month") == date(2024, 1, 1)),
        new=NEW,
        test="shop",
        arm="metric",
        control="sales",
    ),
    "means": means("name", covariates=["z", "age"]),
    "amounts": means("name", 60, skewed=True),
    "levels": related("x", "se", levels=["shop", "town", "clerk"], covariates="z", unit="name"),
    "periods": related("x", "se", levels="town", **RELATED),
    "metrics": related(
        "x",
        "se",
        unit="shop",
        by="month",
        new=STRANGERS.with_columns(month=date(2024, 1, 1)),
        **metrics | {"rows": ALL.filter(pl.col("month") == date(2024, 1, 1))},
    ),
    "metrics_in_periods": related("x", "se", new=NEW, **RELATED, **metrics),
    "rates_in_periods": related("k", "n", function=sc.shrink_rates, covariates="z", **RELATED),
    "amounts_in_periods": means("shop", 60, skewed=True, period="month"),
}


def results(prior, name):
    """What a fit, or a saved prior, gives for each of the calls of a case."""
    calls = CASES[name][1]
    return [prior.forecast() if call == "forecast" else prior.predict(**call) for call in calls]


def answers(prior, name):
    columns = "shrunk", "shrunk_sd", "shrunk_low", "next_high"
    return np.vstack([own.table().select(columns).to_numpy() for own in results(prior, name)])


if __name__ == "__main__":
    folder = FILES / str(VERSION)
    folder.mkdir(parents=True, exist_ok=True)
    for name, (make, _) in CASES.items():
        if not (path := folder / f"{name}.json").exists():
            (fit := make()).save(path)
            path.with_suffix(".answers").write_text(json.dumps(answers(fit, name).tolist()))
