"""Each feature of a flat fit, streamed and on Dask, against the same table in memory."""

from functools import cache

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import shrinkcast as sc
from shrinkcast.fit import cluster, sources
from shrinkcast.numerics import threads

ROWS = 90


def _table():
    rng = np.random.default_rng(0)
    se, n = rng.lognormal(-1, 0.4, ROWS), rng.integers(40, 400, ROWS)
    x, k = rng.normal(0.2, np.hypot(0.5, se)), rng.binomial(n, rng.beta(3, 50, ROWS))
    limits = {"ratio": np.exp(x), "low": np.exp(x - 2 * se), "high": np.exp(x + 2 * se)}
    counts = {"k": k, "n": n, "shown": np.where((k > 0) & (k < 5), np.nan, k)}
    labels = {"region": rng.choice([*"ab"], ROWS), "test": np.arange(ROWS) // 3}
    labels["month"] = np.arange(ROWS) % 3
    significant = x + np.sign(x) * 2 * se
    return pl.DataFrame({"x": x, "se": se, "big": significant} | limits | counts | labels)


TABLE = _table().with_columns(unused=pl.lit("text"))
FLAT = {
    "ratios": lambda **given: sc.shrink("ratio", low="low", high="high", log=True, **given),
    "selected": lambda **given: sc.shrink("big", "se", selected=1.96, **given),
    "censored": lambda **given: sc.shrink_rates("shown", "n", suppressed=(1, 4), **given),
}


@pytest.fixture(params=["lazy", "dask"])
def chunked(request, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", ROWS // 2)
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    with dask.config.set(scheduler="synchronous"):
        yield TABLE.lazy() if request.param == "lazy" else dd.from_pandas(TABLE.to_pandas(), 2)


@pytest.fixture
def never_whole(monkeypatch):
    for source in (sources.LazySource, cluster.DaskSource):
        monkeypatch.setattr(source, "whole", None)


def assert_same(table, expected):
    table = table.compute() if hasattr(table, "compute") else table
    table = table.lazy().collect() if hasattr(table, "lazy") else pl.from_pandas(table)
    assert table.columns == expected.columns
    numbers = pl.selectors.float() | pl.selectors.boolean()
    for name in expected.select(numbers).columns:
        assert_allclose(table[name].cast(float), expected[name].cast(float), rtol=1e-3, atol=1e-5)


@cache
def in_memory(feature):
    return FLAT[feature](data=TABLE, by="region")


@pytest.mark.parametrize("feature", FLAT)
def test_a_flat_fit_is_never_held_whole(feature, chunked, never_whole, tmp_path):
    fit, expected = FLAT[feature](data=chunked, by="region"), in_memory(feature)
    assert_same(fit.table(above=0.05), expected.table(above=0.05))
    assert_same(fit.parameters(), expected.parameters())
    assert (fit.select(above=0.05) == expected.select(above=0.05)).all()
    assert repr(fit) == repr(expected)
    fit.save(tmp_path / "prior.json")
    scored = sc.load(tmp_path / "prior.json").predict(data=chunked)
    assert_same(scored.table(), expected.predict(data=TABLE).table())


def test_related_rows_hold_only_the_columns_used(chunked, monkeypatch):
    held = set()
    for source in (sources.LazySource, cluster.DaskSource):

        def whole(self, read=source.whole):
            held.update((chunk := read(self)).table.columns)
            return chunk

        monkeypatch.setattr(source, "whole", whole)
    for fit in (
        lambda data: sc.shrink("x", "se", levels="region", data=data),
        lambda data: sc.shrink("x", "se", unit="test", period="month", data=data),
        lambda data: sc.shrink_lifts("k", "n", test="test", arm=None, data=data),
    ):
        assert_same(fit(chunked).table(), fit(TABLE).table())
    assert held == {"x", "se", "region", "test", "month", "k", "n"}
