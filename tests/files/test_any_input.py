"""Generated files: they are read rightly, or refused with an InputError."""

import csv
from contextlib import suppress
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shrinkcast.errors import InputError
from shrinkcast.files import delimited
from shrinkcast.files.header import ROWS_SEARCHED, Wanted
from shrinkcast.files.reading import read_table
from shrinkcast.files.writing import write_table

WANTED = [Wanted("id", "label"), Wanted("x"), Wanted("z", "covariate", optional=True)]
PIECES = [*',;\t\n\r" .-%(\0é\ufeff', "1", "234", "x", "id", "z", "NA", "Total", "Note:", "x^"]
scraps = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("generated")


def read_or_refuse(folder, content):
    (folder / "in").write_bytes(content)
    with suppress(InputError):
        table = read_table(folder / "in", WANTED)
        assert table.frame.collect().height == table.rows
        write_table(table.frame, folder / "out.parquet", like=table)


@quick
@given(st.sampled_from([b"", b"id,x\n", b"\xff\xfe", b"PK\x03\x04", b"PAR1\x15"]), st.binary())
def test_any_bytes(folder, start, rest):
    read_or_refuse(folder, start + rest)


@quick
@given(st.sampled_from(["", "id,x\n", "x;id;z\n1;a;", "id,x,z,\na,1,2\n"]), scraps)
def test_any_text(folder, start, rest):
    read_or_refuse(folder, (start + rest).encode())


@quick
@given(st.sampled_from(["whole.parquet", "whole.xlsx"]), st.floats(0, 0.999), st.binary(max_size=4))
def test_damaged_files(folder, name, where, damage):
    write_table(pl.DataFrame({"id": ["a", "b"], "x": [1.5, 2], "other": [1, 2]}), folder / name)
    content = (folder / name).read_bytes()
    start = int(where * len(content))
    read_or_refuse(folder, content[:start] + damage + content[start + len(damage) :])


@quick
@given(
    st.lists(st.tuples(st.text(min_size=1), st.floats(allow_nan=False)), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_a_program_wrote_comes_back(folder, rows, separator, encoding):
    with (folder / "in").open("w", encoding=encoding, newline="") as file:
        lines = [(f"{x:.17e}", name) for name, x in rows]
        csv.writer(file, delimiter=separator).writerows([("x", "id"), *lines])
    table = read_table(folder / "in", WANTED)
    assert table.original.collect()["id"].to_list() == [name for name, _ in rows]
    assert table.frame.collect()["x"].to_list() == [x for _, x in rows]


@settings(quick, max_examples=40)
@given(
    st.lists(st.lists(st.text('a ,"\n\r\x01'), min_size=2, max_size=2), max_size=8),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.integers(1, 40),
)
def test_blocks_may_end_anywhere(folder, rows, quoting, size):
    rows = [["0", "a", "b"]] * 2 * ROWS_SEARCHED + [["1", *row] for row in rows]
    with (folder / "in").open("w", newline="") as file:
        csv.writer(file, quoting=quoting).writerows([["x", "id", "other"], *rows])
    with patch.object(delimited, "CHARACTERS_A_BATCH", size), (folder / "in").open("rb") as file:
        cells = delimited.read_delimited(file, WANTED, "utf-8").cells.select("0", "1", "2")
    assert cells.collect().fill_null("").rows() == list(map(tuple, rows))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_an_open_quote_is_named_by_its_line_in_any_block(folder, end, monkeypatch):
    monkeypatch.setattr(delimited, "CHARACTERS_A_BATCH", 300)
    lines = ["id,x", *['"a', 'b",1'] * 300, '"c,2', "d,3"]
    (folder / "in").write_bytes(end.join(lines).encode())
    with pytest.raises(InputError, match="line 602 has a quotation mark"):
        read_table(folder / "in", WANTED)
