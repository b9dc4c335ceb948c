"""Output: the cells that came in, in any format, and never half a file."""

import datetime
import math
import os
import stat
import sys

import openpyxl
import polars as pl
import pytest

from shrinkcast.errors import InputError
from shrinkcast.files import workbook
from shrinkcast.files.atomic import atomic_write
from shrinkcast.files.header import Wanted
from shrinkcast.files.reading import read_table
from shrinkcast.files.writing import check_destination, write_table


@pytest.fixture
def convert(tmp_path):
    """Read text, add a column as a fit would, and write the result."""

    def convert(text, name, encoding="utf-8"):
        source = tmp_path / "in.csv"
        source.write_bytes(text.encode(encoding))
        table = read_table(source, [Wanted("id", "label"), Wanted("x")])
        destination = name if name == "-" else tmp_path / name
        write_table(table.frame.with_columns(half=pl.col("x") / 2), destination, like=table)
        return destination

    return convert


def cells(path):
    return list(openpyxl.load_workbook(path).active.values)


def test_csv_cells_go_out_as_they_came(convert, capfd):
    convert('id,x,note\n01001,1.50, a \nNA,NA,=SUM(A1)\n"a,b",-3,\n', "-")
    expected = 'id,x,note,half\n01001,1.50, a ,0.75\nNA,NA,\'=SUM(A1),\n"a,b",-3,,-1.5\n'
    assert capfd.readouterr().out == expected


@pytest.mark.skipif(os.name != "posix", reason="POSIX pipes")
def test_a_closed_pipe_is_recognisable(monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        with pytest.raises(BrokenPipeError):
            write_table(pl.DataFrame({"a": [1]}))


def test_csv_suits_the_spreadsheet_that_saved_the_input(convert):
    text = "id;x\nSão;1,5\n"
    assert convert(text, "a.csv", "cp1252").read_text("utf-8") == "\ufeffid;x;half\nSão;1,5;0,75\n"
    assert convert(text, "a.TSV").read_text("utf-8") == "id\tx\thalf\nSão\t1,5\t0,75\n"


def test_text_becomes_numbers_only_where_nothing_is_lost(convert):
    text = (
        "id,x,n,price,zip,version,card,well\n"
        "1,50%,3,1.50,01001,1.1,12345678901234567,1E3\n"
        "2,NA,,2.25,10001,1.10,1,2E3\n"
    )
    expected = [
        ("1", 0.5, 3, 1.5, "01001", "1.1", "12345678901234567", "1E3", 0.25),
        ("2", None, None, 2.25, "10001", "1.10", "1", "2E3", None),
    ]
    assert pl.read_parquet(convert(text, "out.parquet")).rows() == expected
    assert cells(convert(text, "out.xlsx"))[1:] == expected


def test_text_stays_text_in_a_workbook(tmp_path):
    names = ["=SUM(A1)", "{=1+1}", "https://example.org", "<i>x</i>", "$x_$", "<r>a & b</r>", "007"]
    write_table(pl.DataFrame({"=name": names}), tmp_path / "out.xlsx")
    column = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [cell.value for cell in column] == ["=name", *names]
    assert all(cell.data_type == "s" and cell.hyperlink is None for cell in column)


def test_values_that_excel_lacks_become_text(tmp_path):
    moment = datetime.datetime(2024, 1, 31, 12)
    row = (math.inf, math.nan, 2**60, moment, moment.replace(tzinfo=datetime.UTC), True)
    write_table(pl.DataFrame([row], orient="row"), tmp_path / "out.xlsx")
    expected = ("inf", None, str(2**60), moment, "2024-01-31 12:00:00+00:00", True)
    assert cells(tmp_path / "out.xlsx")[1] == expected


def test_limits_of_the_formats(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="1,048,575 rows"):
        check_destination(tmp_path / "out.xlsx", rows=2**20)
    with pytest.raises(InputError, match="32,767 characters"):
        write_table(pl.DataFrame({"a": ["x" * 40_000]}), tmp_path / "out.xlsx")
    with pytest.raises(InputError, match="column 'a'"):
        write_table(pl.DataFrame({"a": [[1]]}), tmp_path / "out.csv")
    monkeypatch.setattr(workbook, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="at most 2 rows"):
        write_table(pl.LazyFrame({"a": [1, 2, 3]}), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_the_input_is_safe_under_any_name(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("x\n1\n")
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    for name in ("in.csv", "soft.csv", "hard.csv"):
        with pytest.raises(InputError, match="is the input file"):
            check_destination(tmp_path / name, source)


@pytest.mark.parametrize(
    ("name", "message"), [("a.xls", "should end in"), ("no/a.csv", "no folder"), (".", "a folder")]
)
def test_bad_destinations(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        check_destination(tmp_path / name)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_a_failure_leaves_the_earlier_output(tmp_path, suffix):
    def fail(batch):
        raise InputError("a bad row")

    path = tmp_path / f"out{suffix}"
    path.write_text("earlier")
    with pytest.raises(InputError, match="a bad row"):
        write_table(pl.LazyFrame({"a": [1]}).map_batches(fail), path)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
def test_permissions_are_ordinary_and_kept(tmp_path):
    ordinary, path = tmp_path / "ordinary", tmp_path / "out.html"
    ordinary.touch()
    with atomic_write(path) as temporary:
        temporary.write_text("first")
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o600)
    with atomic_write(path) as temporary:
        temporary.write_text("second")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("second", 0o600)
