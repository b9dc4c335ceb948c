import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import shrinkcast as sc

COUNTS = "arms.csv --successes k --trials n --test experiment"


@pytest.fixture
def arms(folder):
    k, later = np.random.default_rng(0).binomial(1000, 0.05, (2, 18))
    labels = {"experiment": np.arange(18) // 3, "variant": ["B", "A", "C"] * 6}
    table = pl.DataFrame(labels | {"k": k, "n": 1000, "k2": later})
    table.write_csv("arms.csv")
    return pl.read_csv("arms.csv")


def test_a_row_for_each_arm_that_is_no_control(run, arms):
    fit = sc.shrink_lifts("k", "n", test="experiment", arm="variant", control="A", data=arms)
    table = run(f"shrink {COUNTS} --arm variant --control A").table
    assert table["variant"].to_list() == ["B", "C"] * 6
    assert_frame_equal(table, fit.table())


def test_a_backtest_of_lifts(run, arms):
    expected = sc.backtest_lifts("k", "n", "k2", test="experiment", data=arms).table()
    outcome = run(f"backtest {COUNTS} --later k2")
    assert_frame_equal(outcome.table, expected)
    assert "first row was taken as its control" in outcome.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--arm variant", "with --control"),
        ("--control A", "Name the column with --arm"),
        ("--levels variant", "--levels does not go with --test"),
    ],
)
def test_refusals(run, arms, options, cause):
    assert cause in run(f"shrink {COUNTS} {options}").refusal


def test_the_control_may_be_named_in_another_case(run, arms):
    line = f"shrink {COUNTS} --arm variant --control"
    assert_frame_equal(run(line, "a").table, run(line, "A").table)


def test_one_test_without_its_control_is_not_told_to_rename_it(run, arms):
    arms[2:].write_csv("arms.csv")
    assert "Every test needs a control" in run(f"shrink {COUNTS} --arm variant --control A").refusal
