import polars as pl
from polars.testing import assert_frame_equal

import shrinkcast as sc


def test_a_pipe_gets_the_scores(run):
    data = pl.read_csv("in.csv")
    expected = sc.backtest("estimate", "se", "later", 2, data=data, covariates="size", level=0.5)
    outcome = run("backtest in.csv --later later --se-next 2 --covariate size --level 0.5")
    assert_frame_equal(outcome.table, expected.table())
    assert "1 unit with no later value" in outcome.err


def test_a_column_named_se_next_needs_no_option(run):
    pl.read_csv("in.csv").rename({"size": "SE next"}).write_csv("next.csv")
    named = run("backtest in.csv --later later --se-next size").table
    assert_frame_equal(run("backtest next.csv --later later").table, named)


def test_raw_observations(run):
    data = pl.DataFrame({"unit": list("abcde" * 4), "v": [k * k % 7 for k in range(20)]})
    data = data.with_columns(year=2024 + pl.int_range(20) // 10)
    data.write_csv("raw.csv")
    expected = sc.backtest_means("v", "unit", "year", later_is=2025, data=data).table()
    line = "backtest raw.csv --value v --later year"
    assert_frame_equal(run(f"{line} --later-is 2025").table, expected)
    assert "--later-is" in run(line).refusal
    assert "'2024', '2025'" in run(f"{line} --later-is 2026").refusal


def test_a_terminal_gets_the_findings_and_a_report_is_written(on_terminal, folder):
    shown = on_terminal("backtest in.csv --later later --report page.html")
    assert "Against the naive forecast" in shown
    assert "log_score" not in shown
    assert "data:image/svg" in (folder / "page.html").read_text()


def test_rates(run, folder):
    (folder / "ads.csv").write_text("k,trials,k2,n2\n0,5,1,9\n3,10,2,9\n9,40,7,20\n5,30,9,30\n")
    expected = sc.backtest_rates("k", "trials", "k2", "n2", data=pl.read_csv("ads.csv")).table()
    line = "backtest ads.csv --successes k --later k2"
    assert_frame_equal(run(f"{line} --trials-next n2").table, expected)
    assert "With no --trials-next" in run(line).err
    assert "on lines 4, 5" in run(f"{line} --trials-next 6").refusal
