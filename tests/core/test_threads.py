"""Threads change no result, and keep to the environment's limits."""

import threading

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import shrinkcast as sc
from shrinkcast.numerics import threads


@pytest.fixture
def cores(monkeypatch):
    for name in threads.LIMITS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(3), raising=False)


@pytest.mark.parametrize(("value", "count"), [("1", 1), ("2,1", 2), ("64", 3), ("0", 3), ("x", 3)])
def test_a_limit_is_respected(value, count, cores, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert threads.thread_count() == count


def test_work_leaves_the_main_thread_but_keeps_its_order_and_its_errors(cores):
    found = list(threads.in_threads(lambda k: (k, threading.get_ident()), range(20)))
    assert [k for k, _ in found] == list(range(20))
    assert threading.get_ident() not in {thread for _, thread in found}
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        list(threads.in_threads(np.log, [1.0, 0.0]))


@pytest.mark.parametrize(("rows", "group"), [(150_000, 150_000), (9000, 300)])
def test_the_table_is_the_same_on_any_number_of_threads(rows, group, cores, monkeypatch):
    rng = np.random.default_rng(0)
    x, se, by = rng.standard_t(3, rows), rng.lognormal(0, 0.5, rows), np.arange(rows) // group
    several = sc.shrink(x, se, by=by).table()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_frame_equal(several, sc.shrink(x, se, by=by).table(), check_exact=True)
