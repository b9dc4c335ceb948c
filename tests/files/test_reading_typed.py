"""Workbooks and Parquet, whose cells have types."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shrinkcast.errors import InputError
from shrinkcast.files.header import Wanted
from shrinkcast.files.reading import read_table
from shrinkcast.files.writing import write_table

WANTED = [Wanted("id", "label"), Wanted("x")]


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def test_types_survive_titles_offsets_and_footnotes(workbook, caplog):
    rows = [
        [],
        ["Results"],
        [None, "ID", "X ", "day", "n", "ok", "empty"],
        [None, 1001, 1.25e-12, date(2024, 1, 31), 3, True],
        [],
        [None, "NA", -2.5, date(2024, 2, 1), 4, False],
        ["Source: census"],
    ]
    table = read_table(workbook(data=rows), WANTED)
    assert table.original.collect().rows() == [
        ("1001", 1.25e-12, date(2024, 1, 31), 3, True, None),
        ("NA", -2.5, date(2024, 2, 1), 4, False, None),
    ]
    assert table.frame.collect_schema()["n"] == pl.Int64
    assert table.notes[0] == "Skipped what is above the header on row 3."
    assert table.lines([0, 1]) == [4, 6]
    assert not caplog.records


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1.2345678901234e-12, "n/a", "2.5", "#DIV/0!"], [1.2345678901234e-12, None, 2.5, None]),
        ([1.234, "1,234"], [1.234, 1234]),
        (["1.234", "2,5", 7], [1234, 2.5, 7]),
    ],
)
def test_numbers_among_text(workbook, cells, expected):
    path = workbook(data=[["id", "x"], *(["a", cell] for cell in cells)])
    assert read_table(path, WANTED).frame.collect()["x"].to_list() == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1.234, "2,5"], "mixes decimal marks"),
        ([1.5, date(2024, 5, 1)], "row 3, which is not a number"),
        ([1.5, True], "row 3, which is not a number"),
        ([date(2024, 5, 1)], "should hold numbers"),
    ],
)
def test_doubtful_cells_are_refused(workbook, cells, message):
    with pytest.raises(InputError, match=message):
        read_table(workbook(data=[["id", "x"], *(["a", cell] for cell in cells)]), WANTED)


def test_merged_cells_are_repeated(workbook):
    path = workbook(data=[["id", "x"], [], ["a", 1], [None, 2], ["b", 3], [], [None, 4]])
    book = openpyxl.load_workbook(path)
    for cells in ("A1:A2", "B1:B2", "A3:A4", "A5:A6", "B5:B6"):
        book.active.merge_cells(cells)
    book.save(path)
    assert read_table(path, WANTED).original.collect().rows() == [
        ("a", 1),
        ("a", 2),
        ("b", 3),
        (None, 4),
    ]


def test_errors_times_and_durations_are_carried_through(workbook, tmp_path):
    rows = [
        ("id", "x", "error", "took", "at", "when"),
        ("a", 1, "#NAME?", timedelta(hours=30, minutes=5), time(9, 30), datetime(2024, 1, 2)),
        ("b", 2, "#SPILL!", timedelta(minutes=1), time(17), datetime(2024, 1, 2, 3)),
    ]
    path = workbook(data=rows)
    book = openpyxl.load_workbook(path)
    book.active["C3"].data_type = "e"
    book.save(path)
    table = read_table(path, WANTED)
    for name in ("out.xlsx", "out.csv"):
        write_table(table.frame, tmp_path / name, like=table)
    written = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert [row[3:] for row in written] == [row[3:] for row in rows]
    assert ",30:05:00,09:30:00," in (tmp_path / "out.csv").read_text()


def test_choosing_a_sheet(workbook):
    path = workbook(
        Blank=[], Notes=[["x is lift"]], May=[["id", "x"], ["a", 1]], June=[["id", "x"], ["a", 2]]
    )
    first = read_table(path, WANTED)
    assert first.frame.collect()["x"].item() == 1
    assert "'May'" in first.notes[0]
    assert read_table(path, WANTED, sheet="june").frame.collect()["x"].item() == 2
    with pytest.raises(InputError, match=r"no sheet 'July'.*'June'"):
        read_table(path, WANTED, sheet="July")


def test_parquet_keeps_types_and_every_row(tmp_path):
    frame = pl.DataFrame(
        {
            "id": pl.Series(["Total", None, "b"], dtype=pl.Categorical),
            "x": [Decimal("1.5"), None, Decimal("2.0")],
            "tags": [[1], None, []],
        }
    )
    frame.write_parquet(tmp_path / "in.parquet")
    table = read_table(tmp_path / "in.parquet", WANTED)
    assert table.frame.collect()["x"].to_list() == [1.5, None, 2.0]
    assert_frame_equal(table.original.collect(), frame)
    assert table.lines([2]) == [3]


def test_parquet_that_polars_cannot_read_names_the_cause():
    with pytest.raises(InputError, match="a type that Polars does not know, such as geometry"):
        read_table(Path(__file__).with_name("geometry.parquet"), [Wanted("estimate")])
