"""One small fit of each kind that has to be shown."""

from functools import cache

import numpy as np
import polars as pl

import shrinkcast as sc

SCHOOLS = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
AWKWARD_NAMES = [
    "<i>x</i>",
    "$x_$",
    r"$\frac{$ \$",
    "=SUM(A1)",
    "</td><script>document.title='ran'</script>",
    "{{ 7 * 7 }} & \"q\" 'q'",
    "東京 São",
    "_hidden",
]
LONG_NAME = "checkout_redesign_2026_mobile_holdout_variant_b_final_rerun"


def noisy_table(p, groups=1):
    rng = np.random.default_rng(p)
    se = rng.lognormal(0, 0.4, p)
    columns = {"lift": rng.normal(0, np.hypot(1.5, se)), "se": se, "group": np.arange(p) % groups}
    return pl.DataFrame(columns).with_columns(test=pl.format("test {}", pl.row_index()))


def fit_of(table, **options):
    options = {"unit": "test", "prior": sc.priors.Exchangeable()} | options
    return sc.shrink("lift", "se", data=table, **options)


def awkward_fit():
    """Markup and mathematics in the units, the group, and the names of the columns."""
    table = pl.DataFrame(
        {"$a_$<b>": SCHOOLS[0], "se": SCHOOLS[1], "name": AWKWARD_NAMES, "<u>$g_$": "<s>$h_$"}
    )
    other = table.with_columns(pl.lit("other").alias("<u>$g_$"), se=1000 * pl.col("se"))
    data = pl.concat([other.with_columns(pl.lit("<s>$k_$").alias("<u>$g_$")), table])
    return sc.shrink("$a_$<b>", "se", data=data, unit="name", by="<u>$g_$")


@cache
def scaled_groups():
    """Seven groups, each a hundred times the scale of the one before."""
    scale, number = 100.0 ** (pl.col("group") - 3), pl.row_index() // 7
    table = noisy_table(140, 7).with_columns(
        pl.col("lift", "se") * scale,
        group=pl.format("scale {}", "group"),
        test=pl.when(number == 3).then(pl.lit(LONG_NAME)).otherwise(pl.format("test {}", number)),
    )
    return fit_of(table, by="group")


def _means():
    rng = np.random.default_rng(0)
    unit = rng.integers(0, 30, 200)
    return sc.shrink_means(rng.normal(size=30)[unit] + rng.normal(size=200), unit)


def _rates(**options):
    rng = np.random.default_rng(0)
    trials = np.append(rng.integers(1, 600, 97), [1, 4, 0])
    successes = np.append(rng.binomial(trials[:97], rng.beta(26, 74, 97)), [1, 0, 0])
    return sc.shrink_rates(successes, trials, **options)


BUILDERS = {
    "eight": lambda: sc.shrink(*SCHOOLS, unit=list("ABCDEFGH")),
    "blank and wild rows": lambda: sc.shrink([*SCHOOLS[0], None, 1e4], [*SCHOOLS[1], 9, 1e4]),
    "one row": lambda: sc.shrink([2.0], 1),
    "a blank row with no result": lambda: sc.shrink([1, 2, None], 1),
    "identical rows": lambda: sc.shrink([3.3] * 5, 1),
    "tiny numbers": lambda: sc.shrink(*np.multiply(SCHOOLS, 1e-12)),
    "unseen units": lambda: example("eight").predict([None, None], [10, 20]),
    "two groups": lambda: fit_of(noisy_table(100, 2), by="group"),
    "many groups": lambda: fit_of(noisy_table(300, 30), by="group"),
    "more than a page lists": lambda: fit_of(noisy_table(5000)),
    "means": _means,
    "own df": lambda: sc.shrink(*SCHOOLS, df=5),
    "pooled df": lambda: sc.shrink(*SCHOOLS, pooled_df=5),
    "correlated": lambda: sc.shrink(SCHOOLS[0], cov=np.diag(np.square(SCHOOLS[1])) + 50),
    "mixture": lambda: sc.shrink(
        *SCHOOLS, prior=sc.priors.Mixture([sc.priors.Harmonic(toward=t) for t in (0, 10)])
    ),
    "ratios": lambda: sc.shrink(np.exp(SCHOOLS[0]) ** 0.1, np.divide(SCHOOLS[1], 20), log=True),
    "ranges": lambda: sc.shrink_counts(
        [12, "<10", "<10", 14, 31, ">40", 25], [4, 2, 3, 8, 9, 9, 7]
    ),
    "rates": _rates,
    "stabilised rates": lambda: _rates(stabilize=True, trials_next=50),
    "counts": lambda: sc.shrink_counts(
        [0, 2, 9, 14, 31, 0, 5, 700], [0.5, 1, 3.5, 8, 12, 2, 1, 300]
    ),
    "only zeros": lambda: sc.shrink_rates([0] * 8, 100),
    "a group with no counts": lambda: sc.shrink_rates([1, 5, 3, 9, None], 20, by=[*"aaaab"]),
    "no next trials": lambda: sc.shrink_rates([1, 5, 3, 9], 20, trials_next=0),
}


@cache
def example(name):
    return BUILDERS[name]()
