"""Streamed and distributed fits against the same table in memory."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import shrinkcast as sc
from shrinkcast.fit import sources
from shrinkcast.numerics import median
from shrinkcast.numerics.chunks import Streamed
from shrinkcast.numerics.groups import Groups

CASES = {
    "default": {},
    "default, grouped": {"by": "region", "covariates": "z"},
    "normal": {"prior": sc.priors.Exchangeable(), "se_next": "next", "covariates": ["z", "region"]},
    "normal, grouped": {"prior": sc.priors.Exchangeable(), "by": "region"},
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(4)
    p = 6000
    # Sorted, so that no chunk looks like the whole.
    se, z = np.sort(rng.lognormal(0, 0.8, p)), rng.normal(size=p)
    x = z + rng.standard_t(4, p) + se * rng.normal(size=p)
    x[::500] = np.nan
    region = rng.choice([*"abcd"], p, p=[0.7, 0.29, 0.0095, 0.0005])
    return pl.DataFrame({"x": x, "se": se, "next": se[::-1].copy(), "z": z, "region": region})


def assert_same(table, data, options):
    expected = sc.shrink("x", "se", data=data, **options).table()
    assert table.columns == expected.columns
    assert table["se"].equals(data["se"])
    for name in table.columns[5:-2]:
        assert_allclose(((table[name] - expected[name]) / data["se"]).fill_null(0), 0, atol=1e-4)
        assert table[name].null_count() == expected[name].null_count()
    assert_allclose(table["rank"], expected["rank"], atol=0.002 * len(data))


@pytest.mark.parametrize("case", CASES)
def test_lazy_frame(data, case, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 1100)
    table = sc.shrink("x", "se", data=data.lazy(), **CASES[case]).table()
    assert isinstance(table, pl.LazyFrame)
    assert_same(table.collect(), data, CASES[case])


def test_lazy_result_can_be_queried(data, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 1100)
    fit = sc.shrink("x", "se", data=data.lazy(), prior=sc.priors.Exchangeable())
    whole = fit.table().collect()
    top = pl.col("rank") < 99
    assert fit.table().filter(top).select("z").collect().equals(whole.filter(top).select("z"))
    assert fit.table().head(7).collect().height == 7
    assert_allclose(fit.posterior.mean(), whole["shrunk"], atol=1e-5)
    assert fit.guarantee.covers.size == len(data)


def test_errors_count_rows_across_chunks(data, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 1100)
    broken = data.with_columns(data["se"].clone().scatter(4000, 0.0))
    with pytest.raises(sc.InputError, match="zero in row 4001"):
        sc.shrink("x", "se", data=broken.lazy())
    with pytest.raises(sc.InputError, match="no rows"):
        sc.shrink("x", "se", data=data.lazy().head(0))


def test_dask_cluster(data):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    frame = dd.from_pandas(data.to_pandas(), npartitions=3)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster):
        for case in (CASES["default"], CASES["normal, grouped"]):
            table = sc.shrink("x", "se", data=frame, **case).table()
            assert isinstance(table, dd.DataFrame)
            assert_same(pl.from_pandas(table.compute()), data, case)


@pytest.mark.parametrize("ties", [False, True])
def test_medians_by_narrowing(ties, monkeypatch):
    monkeypatch.setattr(median, "MOST_GATHERED", 10)
    monkeypatch.setattr(median, "HISTOGRAM_CELLS", 10)
    rng = np.random.default_rng(0)
    code = rng.permutation(np.repeat([0, 1, 2, 4], [1, 400, 601, 2]))
    values = rng.standard_cauchy(code.size).round(0 if ties else 15)
    chunks = Streamed(lambda: ((Groups(code[k::3], 5), values[k::3]) for k in range(3)))
    expected = [np.median(values[code == g]) if g != 3 else np.nan for g in range(5)]
    assert_allclose(median.medians(chunks, np.bincount(code)), expected, rtol=0)
