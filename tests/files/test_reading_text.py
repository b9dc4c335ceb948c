"""CSV and TSV as people save them."""

import io
import math
import sys

import polars as pl
import pytest

from shrinkcast.errors import InputError
from shrinkcast.files import delimited
from shrinkcast.files.header import Wanted
from shrinkcast.files.reading import read_table

WANTED = [Wanted("unit", "label"), Wanted("estimate"), Wanted("se", "spread")]
CLEAN = "unit,estimate,se\n01001,-1234.5,0.25\nSão Paulo,0.125,1\nNA,3,12.5\n"
ROWS = [("01001", -1234.5, 0.25), ("São Paulo", 0.125, 1.0), ("NA", 3.0, 12.5)]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

SPACED = 'unit estimate se\n01001 -1234.5 0.25\n"São Paulo" 0.125 1\nNA 3 12.5\n'
FORMS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("-1234.5", '"-1,234.5"'),
    "currency": CLEAN.replace("-1234.5", '"-$1,234.50"'),
    "brackets": CLEAN.replace("-1234.5", "(1234.5)"),
    "true minus": CLEAN.replace("-", "−"),
    "header case and spaces": CLEAN.replace("unit,estimate,se", "Unit , ESTIMATE,SE "),
    "titles": 'Results for 5" disks\nestimate,by Ann\n\n' + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "units": CLEAN.replace("se\n", "se\n,(kg),[kg]\n"),
    "empty rows": CLEAN.replace("\nNA", "\n\n  \n,,\nNA") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "footnotes": CLEAN + "\nProvisional\nSource: census, 2020\n* revised\n",
    "total": CLEAN + "Total,-1231.375,13.75\n",
    "spaces": SPACED,
    "aligned, under a title": "The estimate and se by unit\n  " + SPACED.replace("\n", " \n   "),
    "header as a comment": "# " + SPACED,
    "spaces and tabs": SPACED.replace("unit ", "unit\t").replace("5 ", "5 \t"),
    "stars and brackets": (
        "unit,estimate,se\n01001,-1234.5**,(0.25)\nSão Paulo,0.125†,[1]\nNA,3,(12.5)"
    ),
    "guarded cells": CLEAN.replace("0.125", '="0.125*"').replace("12.5", "±12.5"),
    "census labels": CLEAN.replace("se\n", "se\nGeography,Estimate!!Total,Margin!!Total\n"),
    "long footer": CLEAN + '"---"\n' + '"Query: all"\n' * 300,
    "rows that end with a separator": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "padding": CLEAN.replace("0.25", '"0.25"').replace(",", ", "),
    "quoted words": CLEAN + 'Source: Ann, "Tables" of 2020\n',
    "joined files": CLEAN.replace("\nNA", "\nunit,estimate,se\nNA"),
    "psql": CLEAN.replace(",", " | ").replace("se\n", "se\n-----+----+---\n") + "(3 rows)\n",
    "a remark under the header": CLEAN.replace("se\n", "se\n,(kg),(kg)\nSource: census\n"),
    "a total under a footer": CLEAN + "\nSource: census\nTotal,-1231.375,13.75\n",
    "raised points": CLEAN.replace(".", "·"),
    "stray quote": CLEAN + 'Note: for 5" disks\n\n',
}


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=WANTED, **options):
        path = tmp_path / "table [1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, wanted, **options)

    return read


def wanted_rows(table):
    return table.frame.select(list(table.names.values())).collect().rows()


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(read, form):
    table = read(FORMS[form])
    assert wanted_rows(table) == ROWS
    assert table.rows == 3
    assert table.original.collect().shape == (3, 3)


@pytest.mark.parametrize("form", ["clean", "total", "old Mac line ends", "long footer", "spaces"])
def test_streaming_gives_the_same_result(read, form, monkeypatch):
    monkeypatch.setattr(delimited, "STREAM_ABOVE_BYTES", 20)
    monkeypatch.setattr(delimited, "CHARACTERS_A_BATCH", 5)
    table = read(FORMS[form])
    assert table.grid.streamed
    assert wanted_rows(table) == ROWS


def test_a_large_file_in_another_encoding_names_the_way_out(read, monkeypatch):
    monkeypatch.setattr(delimited, "STREAM_ABOVE_BYTES", 20)
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.encode("cp1252"))
    assert wanted_rows(read(CLEAN.encode("cp1252"), encoding="cp1252")) == ROWS


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_windows_encodings(read, encoding):
    assert wanted_rows(read(CLEAN.encode(encoding))) == ROWS


def test_a_named_encoding(read):
    content = "unit,estimate,se\nМосква,1,2\n".encode("cp1251")
    assert wanted_rows(read(content, encoding="cp1251")) == [("Москва", 1, 2)]
    for wrong in ("utf-8", "nonesuch"):
        with pytest.raises(InputError, match=f"--encoding {wrong}"):
            read(content, encoding=wrong)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(EUROPEAN.encode())))
    assert wanted_rows(read_table("-", WANTED)) == ROWS


def column(read, cells, kind="number", separator=",", **options):
    lines = [f"id{separator}x", *(f'{i}{separator}"{cell}"' for i, cell in enumerate(cells))]
    return read("\n".join(lines), [Wanted("x", kind)], **options).frame.collect()["x"].to_list()


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["", "NA", "n/a", "NaN", "#DIV/0!", "-", "inf", "1"], {}, [None] * 6 + [math.inf, 1]),
        (["Not Applicable", "(X)", ":", ".a", "Suppressed", "#SPILL!", "1"], {}, [None] * 6 + [1]),
        (["k.A.", "-99.0", "1"], {"blanks": ["K.A.", "-99"]}, [None, None, 1]),
        (
            ["1,234", "<10", "*", "NA", "12"],
            {"kind": "events"},
            ["1234.0", "<10", "*", None, "12.0"],
        ),
        (["(0.9", "[-1.5", "1.6)", "2]", "(3)"], {"kind": "limit"}, [0.9, -1.5, 1.6, 2, -3]),
        (["10.000", "1.234"], {"kind": "exposure"}, [10, 1.234]),
        (["10.000"], {"kind": "exposure", "decimal": ","}, [10_000]),
        (["12.5%", "-50 %", "0"], {}, [0.125, -0.5, 0]),
        (["1,234", "0,5"], {}, [1.234, 0.5]),
        (["1,234", "0.5"], {}, [1234, 0.5]),
        (["1,234", "1,234,567", "12,34,567"], {}, [1234, 1234567, 1234567]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1,234"], {"decimal": "."}, [1234]),
        (["1.234"], {}, [1.234]),
        (["1.234"], {"decimal": ","}, [1234]),
        (["1,5E−3", "1'234,5"], {}, [0.0015, 1234.5]),
        (["1,234", "980"], {"kind": "count"}, [1234, 980]),
        (["1.234", "980"], {"kind": "count", "separator": ";"}, [1234, 980]),
        (["10.000", "7.000"], {"kind": "count"}, [10, 7]),
        (["1", "2,5", "NA"], {"kind": "covariate"}, [1, 2.5, None]),
        (["EU", "NA ", ""], {"kind": "covariate"}, ["EU", "NA", None]),
        (["1", "2", "3+"], {"kind": "covariate"}, ["1", "2", "3+"]),
        (["01", "12"], {"kind": "covariate"}, ["01", "12"]),
        (["01001", "1001", " e\u0301"], {"kind": "label"}, ["01001", "1001", "é"]),
    ],
)
def test_cells(read, cells, options, expected):
    assert column(read, cells, **options) == expected


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["7", "1,234"], {}, "'1,234' on line 3.*--decimal"),
        (["7", "1.234"], {"separator": ";"}, "'1.234' on line 3.*--decimal"),
        (["10,000", "7,000"], {"kind": "count"}, "--decimal"),
        (["1.5", "2,5"], {}, "mixes decimal marks"),
        (["1.5"], {"decimal": ","}, "does not agree with --decimal"),
        (["12%", "15"], {}, "'15' on line 3"),
        (["1", "about 2"], {}, "'about 2' on line 3, which is not a number"),
        (["10²"], {}, "not a number"),
        (["1 2"], {}, "not a number"),
        (["1.5", "2.5", "3.o"], {"kind": "covariate"}, "'3.o' on line 4"),
    ],
)
def test_doubtful_cells_are_refused(read, cells, options, message):
    with pytest.raises(InputError, match=message):
        column(read, cells, **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("unit,estimate,se\n\n", "no data rows"),
        ("Title\nunit,estimat,se\na,1,2\n", "no column 'estimate'; did you mean 'estimat'"),
        ("unit,estimate,se,se\na,1,2,3\n", "columns 3 and 4 are both called 'se'"),
        (CLEAN + "a,1,234.5,2\n", "line 5 has more cells"),
        (CLEAN + "a,1,2\n" * 300 + "b,1,2,,,3\n", "line 305 has more cells"),
        (CLEAN + '"a,1,2\nb,3,4\n', "line 5 has a quotation mark"),
        (CLEAN + "\nZed,soon,1\n", "'soon' on line 6"),
        (CLEAN + "Average,1,2\n", "'Average' on line 5, may sum up"),
        (CLEAN + "\n" + CLEAN.replace("estimate,se", "se,estimate"), "'estimate' on line 6"),
        (SPACED + "b 1\n", "line 5 has fewer cells"),
        (SPACED + "New York 1 2\n", "line 5 has more cells"),
        ("unit,estimate,se\na,1,5,2\nb,2,5,1\n", "line 2 has more cells"),
        ("shop\testimate\tse\tunit\tn\na\t1\t2\tx\t3\t\nb\t1\t2\ty\t4\t\n", "row names"),
        (b"<stata_dta><header><release>118", "a Stata file.*export delimited"),
        (b"\x72\x02\x01\x00\x03\x00", "a Stata file"),
        (b"a.csv".ljust(257, b"\0") + b"ustar", "a tar archive"),
        (b"$FL2@(#) IBM SPSS STATISTICS", "an SPSS file"),
        (bytes(12) + b"\xc2\xea\x81\x60\xb3", "a SAS file"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD", "a SAS file"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
    ],
    ids=lambda value: value[-20:],
)
def test_bad_files_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("separator", [",", ", ", " , ", "\t", " "])
def test_quotes_inside_quotes_have_one_reading(read, separator):
    rows = [["unit", "estimate", "se"], ['"George "Babe" Ruth"', "1", "2"], ['"a ""b"""', "3", "4"]]
    table = read("\n".join(map(separator.join, rows)))
    assert wanted_rows(table) == [('George "Babe" Ruth', 1, 2), ('a "b"', 3, 4)]


def test_a_header_that_starts_like_compressed_data(read):
    assert wanted_rows(read("x^2,unit,estimate,se\n4,a,1,2\n")) == [("a", 1, 2)]


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_the_row_names_of_r(read, separator):
    text = '"unit" "estimate" "se" "n"\n"1" "a" 1 2 30\n"2" "" 3 4 NA\n'.replace(" ", separator)
    assert wanted_rows(read(text)) == [("a", 1, 2), (None, 3, 4)]


def test_a_last_row_of_worded_blanks_is_a_unit(read):
    assert read(CLEAN + "\nSt Mary of the Lakes,Not Available,Not Available\n").rows == 4


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*absent\.csv"):
        read_table(tmp_path / "absent.csv", WANTED)


def test_last_rows_with_blanks_are_data(read):
    table = read(CLEAN + "University of North Carolina,,\nZed,NA,NA\n\n#7,,1\n")
    assert wanted_rows(table)[3:] == [
        ("University of North Carolina", None, None),
        ("Zed", None, None),
        ("#7", None, 1),
    ]
    assert not table.notes


def test_every_skipped_row_is_quoted(read):
    assert read(CLEAN + "Total,1,0.2\n\nSource: census\n").notes == (
        "Skipped line 7 as a footer: 'Source: census'.",
        "Skipped line 5 as a total: 'Total 1 0.2'.",
    )


def test_a_footnote_with_a_year_is_not_an_observation(read):
    table = read("unit,x\na,1\nSource: search,2\nSource: census, 2020\n", [Wanted("x")])
    assert wanted_rows(table) == [(1,), (2,)]


def test_a_label_that_repeats_is_not_a_total(read):
    table = read("unit,estimate,se\nTotal,1,2\nShell,2,2\nTotal,3,2\n")
    assert table.rows == 3
    assert "kept as data" in table.notes[0]


def test_lines_count_titles_gaps_and_line_breaks(read):
    table = read('Title\n\nunit,estimate,se\n"a\nb",1,2\n\nc,3,4\nd,5,6\n')
    assert table.lines([0, 1, 2]) == [4, 7, 8]


def test_names_optional_columns_and_odd_headers(read):
    wanted = [Wanted("x"), Wanted("se_next", optional=True), Wanted("df", optional=True)]
    table = read(",X,SE next,*,^a$,b,b\n0,1.50,2,3,4,5,6\n", wanted)
    assert table.names == {"x": "X", "se_next": "SE next"}
    original = table.original.collect()
    assert original.columns == ["", "X", "SE next", "*", "^a$", "b", "b_2"]
    assert original.row(0) == ("0", "1.50", "2", "3", "4", "5", "6")


def test_restore_keeps_results_and_suits_summaries(read):
    table = read(EUROPEAN)
    result = table.frame.with_columns(twice=2 * pl.col("se")).collect()
    assert table.restore(result).row(0) == ("01001", "-1234,5", "0,25", 0.5)
    assert table.restore(result.select("unit", "twice")).row(0) == ("01001", 0.5)


@pytest.mark.parametrize("others", [["25.000"], ["1.234", "850"]])
def test_exposures_that_may_be_thousands_are_refused(read, others):
    with pytest.raises(InputError, match=r"'10\.000' on line 2.*--decimal"):
        column(read, ["10.000", *others], "exposure")
