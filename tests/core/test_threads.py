"""Threads change no result, and keep to the environment's limits."""

import multiprocessing
import threading

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from threadpoolctl import threadpool_info, threadpool_limits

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


def test_blas_has_one_thread_beside_ours_and_then_gets_its_own_back(cores):
    def blas_threads(_=None):
        return min(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")

    with threadpool_limits(2):
        before = blas_threads()
        assert list(threads.in_threads(blas_threads, range(3))) == [1, 1, 1]
        with pytest.raises(ZeroDivisionError):
            list(threads.in_threads(lambda k: 1 / k, range(9)))
        assert blas_threads() == before


def in_two_pieces():
    return list(threads.in_threads(abs, [-1, -2]))


@pytest.mark.skipif(not hasattr(threads.os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_threads_of_its_own(cores):
    in_two_pieces()
    child = multiprocessing.get_context("fork").Process(target=in_two_pieces, daemon=True)
    child.start()
    child.join(20)
    assert child.exitcode == 0
