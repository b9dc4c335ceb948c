"""Generated files: they are read rightly, or refused with an InputError."""

import csv
from contextlib import suppress

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shrinkcast.errors import InputError
from shrinkcast.files.header import Wanted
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
