"""Large tables of counts: the sketch against all the rows, and chunks against one table."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from shrinkcast.priors.counts import sketch

import shrinkcast as sc
from shrinkcast.fit import sources
from shrinkcast.fit.result import fitted_table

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
def test_sketch_matches_all_the_rows(data, count, covariates, monkeypatch):
    sketched = sc.shrink_counts(count, "n", data=data, covariates=covariates)
    monkeypatch.setattr(sketch, "MOST_KEPT_WHOLE", P)
    whole = sc.shrink_counts(count, "n", data=data, covariates=covariates)
    assert (
        fitted_table(sketched).model.nodes.evidence.weight.size
        < fitted_table(whole).model.nodes.evidence.weight.size
    )
    peaks = fitted_table(whole).model.nodes.peaks
    apart = (fitted_table(sketched).model.nodes.peaks.highest() - peaks.highest())[0]
    assert apart @ peaks.curvature[0, 0] @ apart < 0.2**2
    sd = whole.posterior.std()
    assert_allclose((sketched.posterior.mean() - whole.posterior.mean()) / sd, 0, atol=0.12)
    widths = (np.diff(fit.posterior.interval(0.8), axis=0) for fit in (sketched, whole))
    assert_allclose(*widths, rtol=0.2)


def test_many_zeros():
    trials = np.ceil(np.random.default_rng(0).lognormal(5, 1, 600_000))
    (rate,) = sc.shrink_rates(0, trials).predict().posterior.mean()
    assert 0.3 < rate * trials.sum() < 0.8  # Jeffreys' prior gives 0.5 to one pooled count


def test_joint_forecast_by_both_routes(data):
    """A fit's own rows take a ratio of marginal likelihoods; new rows take a direct integral."""
    fit = sc.shrink_rates("k", "n", data=data, by="region")
    later = fit.predictive.rvs(1, 0)[0]
    later[::7] = np.nan
    direct = fit.predict(data=data).predictive.joint_logpdf(later)
    assert fit.predictive.joint_logpdf(later) == pytest.approx(direct, abs=0.3)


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
