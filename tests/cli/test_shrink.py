import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import shrinkcast as sc
from shrinkcast.cli import job

priors = sc.priors


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("", {}),
        ("--se 2 --se-next 0.5", {"se": 2, "se_next": 0.5}),
        ("--se-next SIZE --df size", {"se_next": "size", "df": "size"}),
        ("--covariate size --covariate region", {"covariates": ["size", "region"]}),
        ("--by region --unit name", {"by": "region"}),
        ("--precision-trend", {"precision_trend": True}),
        ("--pooled-df 20 --prior harmonic", {"pooled_df": 20, "prior": priors.Harmonic()}),
        ("--prior Normal(-1,sd=2)", {"prior": priors.Normal(-1, 2)}),
        (
            "--prior exchangeable(guard=false)",
            {"prior": priors.Exchangeable(guard=False)},
        ),
        (
            "--prior mixture([harmonic(0),harmonic(2)])",
            {"prior": priors.Mixture([priors.Harmonic(0), priors.Harmonic(2)])},
        ),
    ],
)
def test_options_mirror_keywords(run, options, keywords):
    fit = sc.shrink("estimate", **{"se": "se"} | keywords, data=pl.read_csv("in.csv"))
    outcome = run(f"shrink in.csv --level 0.8 {options}")
    assert_frame_equal(outcome.table, fit.table(0.8))
    assert f"Guarantee ({fit.guarantee.status})" in outcome.err


def test_raw_observations_give_a_row_a_unit(run):
    expected = sc.shrink_means("estimate", "region", 5, data=pl.read_csv("in.csv")).table()
    assert_frame_equal(
        run("shrink in.csv --value estimate --unit region --n-next 5").table, expected
    )


def test_a_column_named_like_a_number_is_the_column(run, folder):
    (folder / "years.csv").write_text("2024,2025\n1,3\n")
    table = run("shrink years.csv --estimate 2024 --se 2025").table
    assert table["shrunk", "shrunk_sd"].row(0) == (1, 3)


def test_cells_and_dialect_survive(run, folder):
    text = "Survey\n\nID;Estimate;SE\n01001;1,50;1\n1001;2;1\nNA;3;1\nSão;7;1\n"
    (folder / "eu.csv").write_bytes(text.encode("cp1252"))
    outcome = run("shrink eu.csv")
    cells = [line.split(";")[:3] for line in outcome.out.splitlines()]
    assert cells == [line.split(";") for line in text.splitlines()[2:]]
    assert "Windows-1252" in outcome.err


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "tsv"])
def test_an_output_can_be_read_again(run, suffix):
    first = run(f"shrink in.csv -o out.{suffix}")
    assert (first.status, first.out) == (0, "")
    again = run(f"shrink out.{suffix}").table
    np.testing.assert_allclose(again["shrunk"], again["shrunk_2"])


def test_a_large_file_is_streamed_to_the_same_result(run, monkeypatch):
    pl.read_csv("in.csv").write_parquet("in.parquet")
    held = run("shrink in.parquet --by region").table
    monkeypatch.setattr(job, "MOST_CELLS_HELD", 0)
    monkeypatch.setattr("shrinkcast.fit.sources.ROWS_A_CHUNK", 3)
    given = []
    monkeypatch.setattr("shrinkcast.fit.sources.LazySource.whole", given.append)
    assert_frame_equal(run("shrink in.parquet --by region").table, held, abs_tol=1e-3)
    assert not given


def test_the_report_names_units_by_the_first_column(run, folder):
    assert run("shrink in.csv --report page.html").table.height == 8
    assert "<b>e</b> had the highest" in (folder / "page.html").read_text()


@pytest.mark.parametrize(
    ("options", "function", "keywords"),
    [
        ("--successes size --trials 10 --trials-next 4", "shrink_rates", {}),
        (
            "--successes size --trials 10 --trials-next 4 --stabilize",
            "shrink_rates",
            {"stabilize": True},
        ),
        (
            "--events size --exposure 10 --exposure-next 4 --no-size-trend",
            "shrink_counts",
            {"size_trend": False},
        ),
    ],
)
def test_rates_and_counts(run, options, function, keywords):
    fit = getattr(sc, function)("size", 10, 4, data=pl.read_csv("in.csv"), **keywords)
    assert_frame_equal(run(f"shrink in.csv {options}").table, fit.table())


@pytest.mark.parametrize(("cell", "other"), [("12.000", "300"), ("12000.000", "300.000")])
def test_a_count_is_not_misread_as_a_decimal(run, folder, cell, other):
    (folder / "ads.csv").write_text(f"successes,trials\n6,{cell}\n3,{other}\n")
    assert run("shrink ads.csv --trials trials -o out.parquet").status == 0
    assert pl.read_parquet("out.parquet")["trials"].to_list() == [12_000, 300]


@pytest.mark.parametrize(
    "options", ["--by region", "--covariate region", "--value estimate --unit region"]
)
def test_labels_that_differ_only_in_case_are_pointed_out(run, folder, options):
    assert "spell them alike" not in run(f"shrink in.csv {options}").err
    path = folder / "in.csv"
    path.write_text(path.read_text().replace("north", "North", 1))
    assert "'region' has both 'North' and 'north'" in run(f"shrink in.csv {options}").err


@pytest.mark.parametrize("slip", ["north.", "\uff4eorth"])
def test_a_full_stop_or_a_full_width_letter_in_a_level_is_pointed_out(run, folder, slip):
    path = folder / "in.csv"
    path.write_text(path.read_text().replace("north", slip, 1), encoding="utf-8")
    assert f"has both 'north' and '{slip}'" in run("shrink in.csv --levels region").err


def test_a_note_names_the_lines_of_blank_rows(run, folder):
    (folder / "gaps.csv").write_text("estimate,se\n1,1\n,1\n5,1\n-3,1\n,1\n8,1\n2,1\n")
    assert "Note: 2 rows (lines 3, 6) without an estimate" in run("shrink gaps.csv").err
