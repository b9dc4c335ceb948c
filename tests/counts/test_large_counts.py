"""Large tables of counts: cells against all the rows, and chunks against one table."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import shrinkcast as sc
from shrinkcast.fit import sources
from shrinkcast.model.repeats import Repeats
from shrinkcast.priors.sampling import cells, prior, search, selection

P = 3000


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(5)
    size, z = np.sort(np.ceil(rng.lognormal(4, 1, P))), rng.normal(size=P)
    kind = np.where(np.arange(P) % 1000 == 7, "rare", "usual")
    rate = rng.gamma(8, 0.01, P) * np.exp(0.2 * z) * np.where(kind == "rare", 2, 1)
    count, region = rng.binomial(size.astype(int), rate), rng.choice([*"ab"], P, p=[0.99, 0.01])
    columns = {"k": count, "n": size, "z": z, "kind": kind, "region": region}
    scarce, level = rng.binomial(1, size / size.sum() * 4), rng.binomial(size.astype(int), 0.3)
    return pl.DataFrame(columns | {"scarce": scarce, "level": level})


@pytest.mark.parametrize(
    ("count", "covariates"), [("k", ["z", "kind"]), ("scarce", None), ("level", None)]
)
def test_cells_match_all_the_rows(data, count, covariates, monkeypatch):
    located = []

    def locate(*arguments):
        for found in search.locate(*arguments):
            located.append(found)
            yield found

    monkeypatch.setattr(prior, "locate", locate)
    monkeypatch.setattr(search, "MODE_TOLERANCE", 1e-3)
    # Both fits get the same sample size, so that they differ only in the cells.
    monkeypatch.setattr(selection, "FEWEST_EFFECTIVE", 1800)
    monkeypatch.setattr(selection, "MOST_EFFECTIVE", 1800)
    binned = sc.shrink_counts(count, "n", data=data, covariates=covariates)
    monkeypatch.setattr(cells, "LEAST_KEPT_LEVERAGE", 0)
    whole = sc.shrink_counts(count, "n", data=data, covariates=covariates)
    few, every = located
    assert few.posterior.table.multiplicity.size < every.posterior.table.multiplicity.size == P
    apart = (few.modes.highest() - every.modes.highest())[0]
    assert apart @ every.modes.curvature[0, every.modes.height.argmax()] @ apart < 0.2**2
    sd = whole.posterior.std()
    assert_allclose((binned.posterior.mean() - whole.posterior.mean()) / sd, 0, atol=0.12)
    widths = (np.diff(fit.posterior.interval(0.8), axis=0) for fit in (binned, whole))
    assert_allclose(*widths, rtol=0.2)


def test_many_zeros():
    trials = np.ceil(np.random.default_rng(0).lognormal(5, 1, 600_000))
    (rate,) = sc.shrink_rates(0, trials).predict().posterior.mean()
    assert 0.3 < rate * trials.sum() < 0.8  # Jeffreys' prior gives 0.5 to one pooled count


def test_joint_forecast_by_both_routes(data):
    """All the later counts at once, or half of them and then the rest after a refit."""
    fit = sc.shrink_rates("k", "n", data=data, by="region")
    later = fit.predictive.rvs(1, 0)[0]
    later[::7] = np.nan
    first = (np.arange(P) % 2 == 0) & ~np.isnan(later)
    count, trials = data["k"].to_numpy(), data["n"].to_numpy()
    refit = sc.shrink_rates(
        count + np.where(first, later, 0), trials * (1 + first), trials, by=data["region"]
    )
    stepwise = fit.predictive.joint_logpdf(np.where(first, later, np.nan))
    stepwise += refit.predictive.joint_logpdf(np.where(first, np.nan, later))
    assert fit.predictive.joint_logpdf(later) == pytest.approx(stepwise, abs=0.3)


def test_new_rows_are_independent(data):
    new = sc.shrink_rates("k", "n", data=data, by="region").predict(data=data[:200]).predictive
    later = new.rvs(1, 0)[0]
    assert new.joint_logpdf(later) == pytest.approx(new.logpmf(later).sum(), abs=0.01)


def test_intervals_cover():
    rng = np.random.default_rng(6)
    trials, rate = np.ceil(10 ** rng.uniform(0, 9, 20_000)).astype(int), rng.beta(2, 50, 20_000)
    table = sc.shrink_rates(rng.binomial(trials, rate), trials).table(0.9)
    covered = (table["shrunk_low"] < rate) & (table["shrunk_high"] > rate)
    assert covered.mean() == pytest.approx(0.9, abs=0.008)
    later = rng.binomial(trials, rate) / trials
    covered = (table["next_low"] <= later) & (table["next_high"] >= later)
    assert covered.filter(trials > 1e5).mean() == pytest.approx(0.9, abs=0.01)


def assert_same(table, expected):
    for name in ("shrunk", "shrunk_low", "shrunk_high"):
        error = (np.asarray(table[name]) - expected[name].to_numpy()) / expected["shrunk_sd"]
        assert_allclose(error, 0, atol=1e-4)


@pytest.mark.parametrize("options", [{"covariates": "z", "by": "region"}, {"stabilize": True}])
def test_lazy_frame(data, options, monkeypatch):
    expected = sc.shrink_rates("k", "n", data=data, **options).table()
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 700)
    assert_same(sc.shrink_rates("k", "n", data=data.lazy(), **options).table().collect(), expected)


def test_dask(data):
    frames = pytest.importorskip("dask.dataframe")
    from dask.distributed import Client

    frame = frames.from_pandas(data.to_pandas(), npartitions=3)
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        table = sc.shrink_counts("k", "n", data=frame, by="region").table().compute()
    assert_same(table, sc.shrink_counts("k", "n", data=data, by="region").table())


def test_repeated_rows_get_the_answers_they_would_alone(data, monkeypatch):
    """Some equal rows differ in their next trials, and some in their group."""
    data = data.with_columns(later=pl.col("n") + (pl.col("z") > 2))
    fits = [
        lambda later=later: sc.shrink_rates("k", "n", later, data=data, by="region").table()
        for later in ("n", "later")
    ]
    tables = [fit() for fit in fits]
    monkeypatch.setattr(Repeats, "of", lambda _: None)
    for table, fit in zip(tables, fits, strict=True):
        expected = fit()
        assert_same(table, expected)
        for name in ("next_low", "next_high", "rank"):
            assert_allclose(table[name], expected[name], rtol=1e-4)


@pytest.mark.parametrize("level", [-6, 6])
def test_cells_of_very_unequal_trials(level):
    """With a covariate, rows whose trials are a hundred times apart can share a cell."""
    rng = np.random.default_rng(1)
    z, trials = rng.normal(size=1200), 1 + rng.lognormal(7, 2.5, 1200).astype(int)
    rate = 1 / (1 + np.exp(-level - 2 * z - rng.normal(0, 0.3, 1200)))
    low, high = sc.shrink_rates(
        rng.binomial(trials, rate), trials, covariates=z
    ).posterior.interval()
    assert np.mean((low < rate) & (rate < high)) == pytest.approx(0.95, abs=0.03)
