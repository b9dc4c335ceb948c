"""--save, predict, and the options that pick rows."""

from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_allclose
from saved.saved_cases import CASES, FILES

import shrinkcast as sc


@pytest.mark.parametrize("name", [name for name in CASES if name != "correlated"])
def test_the_command_applies_each_kind_of_prior(name, run):
    path, new = FILES / "1" / f"{name}.json", CASES[name][1][0]["data"]
    new.rename(str.upper).write_csv("new.csv")
    expected = sc.load(path).predict(data=new).table()
    assert_allclose(run("predict", str(path), "new.csv").table["shrunk"], expected["shrunk"], 1e-6)


def test_a_prior_is_saved_and_applied_to_other_columns(run):
    assert "Wrote p.json" in run("shrink in.csv --covariate region --save p.json").err
    Path("new.csv").write_text("id,lift,lo,hi,area\nq,2,0.04,3.96,south\nr,,,,north\n")
    scored = run("predict p.json new.csv --estimate lift --low lo --high hi --covariate area").table
    fit = sc.shrink("estimate", "se", data=pl.read_csv("in.csv"), covariates="region")
    expected = fit.predict([2, None], [1, None], covariates=["south", "north"]).posterior.mean()
    assert_allclose(scored["shrunk"], expected, rtol=1e-4)


def test_a_constant_is_remembered(run):
    run("shrink in.csv --se 2 --save p.json")
    Path("new.csv").write_text("estimate\n3\n")
    expected = sc.load("p.json").predict(3, 2).posterior.mean()
    assert_allclose(run("predict p.json new.csv").table["shrunk"], expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shrink in.csv --save prior.txt", "--save prior.txt should end in .json"),
        ("shrink in.csv --save absent/p.json", "there is no folder"),
        ("shrink in.csv --title Tests", "needs --report"),
        ("shrink in.csv --above 0 --below 1", "not both"),
        ("backtest in.csv --later later --above 0", "a backtest gives only scores"),
        ("predict in.csv p.json", "in.csv is not a saved prior"),
        ("predict p.json in.csv -o in.csv", "is the input file"),
        ("predict p.json in.csv --successes size", "--successes does not go with p.json"),
        ("predict p.json other.csv", "Name the column with --estimate"),
    ],
)
def test_refusals(line, message, run):
    run("shrink in.csv --estimate later --save p.json")
    Path("other.csv").write_text("x,se\n1,1\n")
    assert message in run(line).refusal


def test_a_threshold_adds_the_picks(run, on_terminal):
    outcome = run("shrink in.csv --above 0.5 --fdr 0.2 --report r.html --title", "Q3 <tests>")
    picks = sc.shrink("estimate", "se", data=pl.read_csv("in.csv")).select(0.5, fdr=0.2)
    assert outcome.table["selected"].to_list() == picks.tolist() and picks.any()
    assert f"Selected {picks.sum()} of 8 rows as above 0.5, allowing for 20%" in outcome.err
    assert "Q3 &lt;tests&gt;</h1>" in Path("r.html").read_text("utf-8")
    assert " yes" in on_terminal("shrink in.csv --above 0.5 --fdr 0.2")
