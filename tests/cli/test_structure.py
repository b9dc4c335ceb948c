"""Levels, periods and metrics in the command, and `shrinkcast forecast`."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import shrinkcast as sc
from shrinkcast.cli.wording import with_options
from shrinkcast.files.writing import write_table

PANEL = "panel.csv --unit county --period year"
METRICS = "shrink metrics.csv --unit county --metric measure"


def panel(periods=(2021, 2022, 2023), units=8):
    generator = np.random.default_rng(0)
    size = units * len(periods)
    return pl.DataFrame(
        {
            "state": np.tile([f"0{k % 3}" for k in range(units)], len(periods)),
            "county": np.tile([f"0{1001 + k}" for k in range(units)], len(periods)),
            "year": [period for period in periods for _ in range(units)],
            "estimate": np.tile(np.arange(units), len(periods)) + generator.normal(0, 0.5, size),
            "se": 0.5,
            "hits": generator.integers(5, 30, size),
            "trials": 100,
        }
    )


def metrics():
    return panel(["clicks", "spend", "total"]).rename({"year": "measure"})


@pytest.fixture(autouse=True)
def files(folder):
    panel().write_csv("panel.csv")
    metrics().write_csv("metrics.csv")


def test_shrink_and_forecast_agree_with_the_library(run):
    fit = sc.shrink("estimate", "se", data=panel(), unit="county", period="year", levels="state")
    assert np.allclose(run(f"shrink {PANEL} --levels state").table["shrunk"], fit.posterior.mean())
    outcome = run(f"forecast {PANEL} --levels state --steps 2 --se-next 3")
    assert np.allclose(outcome.table["next_sd"], fit.forecast(3, steps=2).table()["next_sd"])
    assert outcome.out.splitlines()[1].startswith("01001,2025,")


def test_a_forecast_of_rates_takes_the_next_trials(run):
    few, many = (
        run(f"forecast {PANEL} --successes hits --trials-next {size}").table["next_sd"]
        for size in (10, "trials")
    )
    assert (few > many).all()


@pytest.mark.parametrize(
    ("periods", "following", "suffix"),
    [
        (["2020,5", "2021", "2021,5"], "2022,0", "csv"),
        (["2023-10", "2023-11", "2023-12"], "2024-01", "csv"),
        (["2023-12-18", "2023-12-25", "2024-01-01"], "2024-01-08", "csv"),
        (["2023Q2", "2023Q3", "2023Q4"], "2024Q1", "csv"),
        (["Q2 2023", "Q3 2023", "Q4 2023"], "2024Q1", "csv"),
        (["30/11/2023", "31/12/2023", "31/01/2024"], "2024-02-29", "csv"),
        (["01.02.2024", "01.03.2024", "01.04.2024"], "2024-05-01", "csv"),
        (["Oct 2023", "Nov 2023", "Dec 2023"], "2024-01", "csv"),
        (["2023.10", "2023.11", "2023.12"], "2024-01", "csv"),
        (["2009-10", "2010-11", "2011-12"], "2012", "csv"),
        ([202310, 202311, 202312], "2024-01", "parquet"),
        ([2021, 2022, 2023], "2024", "xlsx"),
        ([date(2023, month, 1) for month in (10, 11, 12)], "2024-01-01", "xlsx"),
        ([date(2023, month, 1) for month in (10, 11, 12)], "2024-01-01", "parquet"),
    ],
)
def test_periods_are_read_as_people_save_them(run, periods, following, suffix):
    table = panel(periods).select("county", "year", estimate="hits", se=3)
    write_table(table, f"saved.{suffix}")
    outcome = run(f"forecast saved.{suffix} --unit county --period year")
    assert outcome.out.splitlines()[1].replace(";", ",").startswith(f"01001,{following},")


def test_periods_go_out_as_they_came_in(run):
    table = panel(["30/11/2023", "31/12/2023", "31/01/2024"])
    table.write_csv("panel.csv")
    assert run(f"shrink {PANEL}").table["year"].equals(table["year"])


@pytest.mark.parametrize(
    ("periods", "words"),
    [
        (["03/04/2024", "03/05/2024"], "'03/04/2024' on line 2, and nothing in the column shows"),
        (["202351", "202352", "202401"], "a quarter or a week"),
        (["spring", "autumn"], "--period (column 'year') is not a number or a date ('spring')"),
        (["2021", "2021"], "as --by or --metric."),
        (["2021", None], "--period (column 'year') is blank on lines 10,"),
    ],
)
def test_unusable_periods_are_refused(run, periods, words):
    panel(periods).write_csv("panel.csv")
    assert words in run(f"shrink {PANEL}").refusal


def test_a_matrix_is_matched_to_the_metrics_by_name(run, folder):
    (folder / "r.csv").write_text(
        ";Spend;clicks;other;total\nSpend;1;0,5;0;0,1\nclicks;0,5;1;0;-0,2\nother;0;0;1;0\n"
        "total;0,1;-0,2;0;1\n"
    )
    matrix = [[1, 0.5, -0.2], [0.5, 1, 0.1], [-0.2, 0.1, 1]]
    fit = sc.shrink(
        "estimate", "se", data=metrics(), unit="county", metric="measure", error_correlation=matrix
    )
    shrunk = run(f"{METRICS} --error-correlation r.csv").table["shrunk"]
    assert np.allclose(shrunk, fit.posterior.mean())
    assert "is the input file" in run(f"{METRICS} --error-correlation r.csv -o r.csv").refusal


def test_effects_of_every_level_are_written_in_one_table(run):
    panel().with_columns(level=1).write_csv("panel.csv")
    assert not run("shrink panel.csv --levels county --levels year --effects e.parquet").status
    written = pl.read_parquet("e.parquet")
    fit = sc.shrink("estimate", "se", data=panel(), levels=["county", "year"])
    assert written["level"].to_list() == ["county"] * 8 + ["year"] * 3
    assert written["label"][0] == "01001"
    assert np.allclose(written["effect"][:8], fit.effects("county")["effect"], atol=0.02)


def test_a_first_column_that_repeats_is_not_taken_for_the_unit(run):
    assert "repeats" not in run("shrink panel.csv --levels county").err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("shrink panel.csv --level state", "--levels names a column"),
        ("shrink panel.csv --level state --level county", "--levels names a column"),
        ("shrink panel.csv --levels 0.9", "--level is the probability"),
        ("shrink panel.csv --period year", "--period needs --unit"),
        ("shrink panel.csv --error-correlation 0", "--error-correlation needs --metric"),
        ("shrink panel.csv --effects e.csv", "--effects needs --levels"),
        ("shrink panel.csv --levels state --effects e.csv -o e.csv", "a file of its own"),
        ("shrink panel.csv --levels state --prior harmonic", "--levels, --period and --metric"),
        ("shrink panel.csv --levels state --pooled-df 9", "shrinkcast: --pooled-df cannot"),
        (METRICS, "--metric needs --error-correlation:"),
        (f"{METRICS} --error-correlation -0.9", "--error-correlation is not positive definite"),
        (f"{METRICS} --error-correlation panel.csv", "there is no column 'clicks'"),
        ("forecast panel.csv --unit county", "needs --unit and --period"),
        (f"forecast {PANEL} --steps 0", "--steps must be"),
    ],
)
def test_refusals_name_the_options(run, line, words):
    outcome = run(line)
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err


def test_the_librarys_words_become_options():
    assert with_options("level (column 'a') is blank") == "--levels (column 'a') is blank"
    assert (
        with_options("give them as levels= (--levels) instead") == "give them as --levels instead"
    )


def test_a_terminal_keeps_periods_apart(on_terminal):
    panel([10, 9]).write_csv("panel.csv")
    lines = on_terminal(f"shrink {PANEL}").splitlines()
    assert lines[0].split()[:2] == ["year", "county"] and "next" not in lines[0]
    assert [line.split()[0] for line in lines[2:19] if "─" not in line] == ["9"] * 8 + ["10"] * 8
    panel([10, 9], units=40).write_csv("panel.csv")
    out = on_terminal(f"shrink {PANEL}")
    assert {line.split()[0] for line in out.splitlines()[2:12]} == {"10"}
    assert "in the latest period: 20 of 80 rows" in out
