"""Made-up tables in the forms that journals, R and statistical offices publish."""

import bz2
import gzip
import lzma
import shutil
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import shrinkcast as sc

B = [-1.0, 0.2, 0.9, 2.5, 4.0, 1.1], [1, 0.5, 1, 2, 1, 0.7]


@pytest.fixture(autouse=True)
def published(folder):
    shutil.copytree(Path(__file__).parent / "published", folder, dirs_exist_ok=True)


def shrunk(*columns, **keywords):
    return sc.shrink(*columns, **keywords).table()["shrunk"].to_numpy()


def test_limits_stand_for_standard_errors(run):
    table = run("shrink limits_only.csv --low lower --high upper").table
    se = (table["upper"] - table["lower"]) / 3.92
    assert_allclose(table["shrunk"], shrunk(table["estimate"], se), atol=1e-3)
    assert "--low and --high" in run("shrink limits_only.csv").refusal
    both = run("shrink limits_only.csv --low lower --high upper --se 1").refusal
    assert "--se, or --low and --high, or --margin" in both


def test_a_margin_at_another_confidence(run):
    table = run("shrink in.csv --margin se --confidence 0.9").table
    assert_allclose(table["shrunk"], shrunk(table["estimate"], table["se"] / 1.64485), atol=1e-3)


@pytest.mark.parametrize("precision", ["--se SE", "--low L95 --high U95"])
def test_odds_ratios(run, precision):
    table = run(f"shrink odds_ratio.csv --estimate OR --log {precision}").table
    assert_allclose(table["shrunk"], np.exp(shrunk(table["logOR"], table["SE"])), rtol=0.01)
    assert "--log" in run(f"shrink odds_ratio.csv --estimate OR {precision}").err


def test_selected_rows(run, folder):
    hits = pl.DataFrame({"estimate": [2.1, -2.4, 3.0, 2.2, -4.5, 2.0], "se": 1.0})
    hits.write_csv("hits.csv")
    expected = sc.shrink("estimate", "se", selected=1.96, data=hits).table()
    assert_frame_equal(run("shrink hits.csv --selected 1.96").table, expected)


@pytest.mark.parametrize("mark", ["<10", "Suppressed", "*", "Too few to report", ""])
def test_censored_counts_are_not_blanks(run, folder, mark):
    full = pl.read_csv("suppressed.csv")
    expected = sc.shrink_counts("hidden_deaths", "people", data=full).table()["shrunk"].mean()
    text = (folder / "suppressed.csv").read_text().replace("<10", mark)
    (folder / "marked.csv").write_text(text)
    line = "shrink marked.csv --events deaths --exposure people"
    if mark not in ("<10", ""):
        message = run(line).refusal
        assert "--suppressed" in message
        assert "blank" not in message
    outcome = run(line + " --suppressed 1 9" * (mark != "<10"))
    assert outcome.table["shrunk"].mean() == pytest.approx(expected, rel=0.05)


def zipped(content):
    with zipfile.ZipFile("packed.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner.txt", content)
    return Path("packed.zip").read_bytes()


PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bgz": lambda content: gzip.compress(content[:30]) + gzip.compress(content[30:]),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".ZIP": zipped,
}


@pytest.mark.parametrize(
    ("name", "suffix"), [("r_rownames.tsv", ""), *(("aligned.txt", each) for each in PACKERS)]
)
def test_row_names_alignment_and_packing(run, folder, name, suffix):
    content = PACKERS[suffix]((folder / name).read_bytes())
    (folder / f"copy{suffix}").write_bytes(content)
    table = run(f"shrink copy{suffix}").table
    assert table[:, 0].to_list() == list("abcdef")
    assert_allclose(table["shrunk"], shrunk(*B))
    if suffix:
        (folder / f"cut{suffix}").write_bytes(content[:-12])
        assert f"cannot read cut{suffix}" in run(f"shrink cut{suffix}").refusal


@pytest.mark.parametrize("last", ["", "\t\t\t\n", "Total\t94\t4.7\t1.4\n"])
def test_row_names_before_an_empty_last_column(run, folder, last):
    with (folder / "r_rownames_shift.tsv").open("a") as file:
        file.write(last)
    assert run("shrink r_rownames_shift.tsv").table["estimate"].to_list() == [
        0.8,
        1.4,
        0.5,
        1.1,
        0.9,
    ]


def test_words_for_blanks(run):
    outcome = run("shrink not_available.csv")
    expected = shrunk([13.4, np.nan, 15.1, 12.2, np.nan, 16], [1.5, np.nan, 2, 1.1, np.nan, 1.8])
    assert_allclose(outcome.table["shrunk"], expected)
    assert "'Not Available' on line 3 were read as blank" in outcome.err


def test_one_error_lists_every_kind_of_unreadable_cell(run):
    line = "shrink acs_style.csv --estimate income"
    message = run(line).refusal
    assert all(part in message for part in ("'250,000+'", "'***'", "'**'", "--blank TEXT"))
    table = run(f"{line} --blank 250,000+ --blank *** --blank **").table
    assert table["shrunk"].to_list() == [51000, None, None, 55800, 43100]


def test_a_negative_code_for_a_blank(run, folder):
    (folder / "coded.csv").write_text("estimate,se\n1,1\n-666666666,-222222222\n")
    table = run("shrink coded.csv --blank -666666666 --blank -222222222").table
    assert table["shrunk"].to_list() == [1, None]


def test_stars_and_brackets(run):
    expected = shrunk([0.412, -0.15, 0.26, 0.05, 0.33], [0.101, 0.12, 0.14, 0.09, 0.15])
    assert_allclose(run("shrink stars.csv").table["shrunk"], expected)


def test_a_percent_sign_on_one_column_only(run):
    assert "only one of" in run("shrink percent_se.csv --estimate lift_pct").refusal


def test_a_wonder_export(run):
    outcome = run("shrink wonder_footer.txt --events Deaths --exposure Population --unit Area")
    assert outcome.table["Deaths"].to_list() == [31, 28, 12, 19, 55, 61, 20, 14]
    footer, totals = [line for line in outcome.err.splitlines() if "Skipped" in line]
    assert "8 lines from 15 to 22 as a footer" in footer
    assert "lines 4, 7, 10, 13, 14 as totals" in totals


def test_formulas_stay_text_in_csv(run, folder):
    names = ["=1+1", "+cmd", "-x", "@a", "-", "-5%", "a=b"]
    pl.DataFrame({"=name": names, "estimate": -1.5, "se": 1}).write_csv("names.csv")
    outcome = run("shrink names.csv")
    assert outcome.table["'=name"].to_list() == ["'=1+1", "'+cmd", "'-x", "'@a", "-", "-5%", "a=b"]
    assert outcome.table["estimate"].to_list() == [-1.5] * 7
    assert "--exact-text" in outcome.err
    exact = run("shrink names.csv --exact-text")
    assert exact.table["=name"].to_list() == names
    assert "--exact-text" not in exact.err + run("shrink names.csv -o out.xlsx").err


def test_blank_groups_get_a_note(run, folder):
    path = folder / "in.csv"
    path.write_text(path.read_text().replace("south", ""))
    assert "'region' is blank on some rows, first on line 3" in run("shrink in.csv --by region").err


def test_the_table_is_found_among_the_files_of_an_archive(run, folder):
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.mkdir("data")
        archive.writestr("README.txt", 'About this\n"Quoted" words\n')
        archive.write("aligned.txt", "data/aligned.txt")
    outcome = run("shrink all.zip")
    assert_allclose(outcome.table["shrunk"], shrunk(*B))
    assert "only 'data/aligned.txt' was read" in outcome.err
    assert "in 'data/aligned.txt', there is no column 'sd'" in run("shrink all.zip --se sd").refusal


@pytest.mark.parametrize("missing", ["Not Available", "[x]", "-99"])
def test_a_missing_count_beside_suppressed_ones_is_not_taken_for_small(run, folder, missing):
    counts = ["*", missing, 20, 31, 25]
    (folder / "in.csv").write_text("k,n\n" + "".join(f"{k},1000\n" for k in counts))
    table = run("shrink in.csv --events k --exposure n --suppressed 1 4 --blank -99").table
    expected = sc.shrink_counts(["1-4", None, 20, 31, 25], 1000).table()
    assert_allclose(table["shrunk"], expected["shrunk"])


def test_an_interval_in_one_column_is_refused(run):
    assert "a column each" in run("shrink in.csv --low se --high se").refusal
