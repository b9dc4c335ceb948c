"""Queries whose rows come in another order each time that they are run."""

import gc
import pickle
import tempfile

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import shrinkcast as sc
from shrinkcast.fit import row_order, sources
from shrinkcast.fit.row_order import in_fixed_order

P = 300


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 2, P)
    x, later = rng.normal(truth, 1, (2, P))
    x[7], x[123] = np.nan, 25
    hits, hits_later = rng.binomial(50, rng.beta(3, 6, P), (2, P))
    columns = {"x": x, "se": 1.0, "later": later, "hits": hits, "hits_later": hits_later}
    return pl.DataFrame({"k": [f"u{k}" for k in range(P)], **columns})


def as_dask(data):
    return dd.from_pandas(data.to_pandas(), npartitions=5)


QUERIES = {
    "group_by": lambda data: data.lazy().group_by("k").mean(),
    "unique": lambda data: pl.concat([data, data]).lazy().unique("k"),
    "join": lambda data: data.lazy().drop("se").join(data.lazy().select("k", "se").unique(), "k"),
    "shuffled": lambda data: data.lazy().select(row=pl.struct(pl.all()).shuffle()).unnest("row"),
    "function": lambda data: data.lazy().map_batches(
        lambda rows: rows.sample(fraction=1, shuffle=True), projection_pushdown=False
    ),
    "dask groupby": lambda data: as_dask(data).groupby("k").mean(split_out=3).reset_index(),
    "dask shuffle": lambda data: as_dask(data).shuffle("k"),
}


def collected(table):
    return table.collect() if isinstance(table, pl.LazyFrame) else pl.from_pandas(table.compute())


@pytest.mark.parametrize("query", QUERIES)
def test_every_result_is_about_the_same_rows(data, query, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 110)
    options = {"unit": "k", "prior": sc.priors.Exchangeable()}
    fit = sc.shrink("x", "se", data=QUERIES[query](data), **options)
    table = collected(fit.table())
    assert table["k"].equals(collected(fit.table())["k"])
    assert_allclose(fit.posterior.mean(), table["shrunk"], atol=1e-6)
    assert table.filter(~fit.guarantee.covers)["k"].to_list() == ["u7"]
    expected = sc.shrink("x", "se", data=data, **options).table()
    assert_allclose(table.sort("k")["shrunk"], expected.sort("k")["shrunk"], atol=1e-4)
    page = fit._repr_html_()
    assert page.index(">u123<") == page.index(">u")


@pytest.mark.parametrize("query", ["group_by", "shuffled", "dask shuffle"])
def test_backtests_pair_each_unit_with_its_own_later_value(data, query):
    def errors(data):
        results = (
            sc.backtest("x", "se", "later", data=data, prior=sc.priors.Exchangeable()),
            sc.backtest_rates("hits", 50, "hits_later", data=data),
            sc.backtest_counts("hits", 50, "hits_later", data=data),
        )
        return [result.scores["squared_error"].minus_naive for result in results]

    assert_allclose(errors(QUERIES[query](data)), errors(data), rtol=0.02)


def test_observations_keep_their_own_periods(data):
    long = data.drop_nans().unpivot(["x", "later"], index="k").with_row_index()
    long = long.with_columns(team=pl.col("k").str.slice(-2))
    results = (
        sc.backtest_means("value", "team", "variable", later_is="later", data=table)
        for table in (long, long.lazy().unique())
    )
    held, lazy = (result.scores["squared_error"].minus_naive for result in results)
    assert lazy == pytest.approx(held, rel=0.01)


def test_plain_scans_are_not_copied(data, tmp_path):
    data.write_parquet(tmp_path / "a.parquet")
    data.write_csv(tmp_path / "a.csv")
    data.write_ndjson(tmp_path / "a.json")
    scan, frame = pl.scan_parquet(tmp_path / "a.parquet"), dd.read_csv(tmp_path / "a.csv")
    plain = [
        data.lazy(),
        pl.scan_ndjson(tmp_path / "a.json"),
        pl.scan_csv(tmp_path / "a.csv").with_row_index().rename({"x": "a.unique()"}).head(99),
        pl.concat([scan, scan]).filter(pl.col("x") > 0).with_columns(y=pl.col("x") * 2).drop("k"),
        scan.with_columns(y=pl.when(pl.col("x") > 0).then(1).otherwise(2)).with_row_index(),
        frame[frame.x > frame.x.mean()].assign(y=1).repartition(npartitions=2),
        dd.read_parquet(tmp_path / "a.parquet")[["x", "se"]].dropna(),
        in_fixed_order(QUERIES["group_by"](data)),
        in_fixed_order(QUERIES["dask shuffle"](data)),
    ]
    assert [in_fixed_order(query) is query for query in plain] == [True] * len(plain)


def test_a_large_result_is_kept_on_disk_while_it_is_needed(data, tmp_path, monkeypatch):
    monkeypatch.setattr(row_order, "MOST_BYTES_HELD", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    table = sc.shrink("x", "se", data=QUERIES["group_by"](data)).table()
    gc.collect()
    assert len(list(tmp_path.iterdir())) == 1
    assert table.collect().height == P
    del table
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_small_result_keeps_its_types_and_can_be_pickled(data):
    typed = data.with_columns(pl.col("k").cast(pl.Categorical), day=pl.date(2024, 1, 1), no=None)
    kept = pickle.loads(pickle.dumps(in_fixed_order(typed.lazy().unique())))
    assert kept.collect().sort("later").equals(typed.sort("later"))
    assert kept.collect_schema() == typed.schema


def test_dask_columns_of_objects_are_not_turned_into_text():
    frame = pd.DataFrame({"x": [1.0, 2, 5, 3], "tags": [[1], [2, 3]] * 2, "ok": [True, None] * 2})
    with dask.config.set({"dataframe.convert-string": False}):
        data = dd.from_pandas(frame, 2)
    table = sc.shrink("x", 1, data=data).table().compute()
    assert table[["tags", "ok"]].to_numpy().tolist() == frame[["tags", "ok"]].to_numpy().tolist()
