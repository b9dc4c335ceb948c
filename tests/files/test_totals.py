"""Rows that sum up others are left out, and units that only look like them are not."""

import pytest

from shrinkcast.errors import InputError
from shrinkcast.files.header import Wanted
from shrinkcast.files.reading import read_table

COUNTS = [Wanted("k", "events"), Wanted("n", "count")]
ESTIMATES = [Wanted("k"), Wanted("n", "spread")]
PARTS = "a,10,100\nb,25,300\nc,5,200\nd,20,400\n"


@pytest.fixture
def read(tmp_path):
    def read(rows, wanted=COUNTS, header="name,k,n\n"):
        (tmp_path / "in.csv").write_text(header + rows, encoding="utf-8")
        table = read_table(tmp_path / "in.csv", wanted)
        return table.frame.collect()["name"].to_list(), " ".join(table.notes)

    return read


@pytest.mark.parametrize("wanted", [COUNTS, ESTIMATES])
@pytest.mark.parametrize("label", ["All stores", "Total général", "", "United States"])
def test_a_row_of_sums_at_either_end(read, label, wanted):
    for rows in (f"{PARTS}{label},60,1000\n", f"{label},60,1000\n{PARTS}"):
        names, notes = read(rows, wanted)
        assert names == list("abcd")
        assert "as a total" in notes


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [
        (PARTS + "Total,15,80\n", ESTIMATES),  # pooled
        (PARTS + "Nation,60,547.7\n", ESTIMATES),  # errors in quadrature
        (PARTS + ",60,\n", ESTIMATES),
        (PARTS + "Total,60,1000\nAverage,15,250\n", ESTIMATES),
        (PARTS + "Total,64,1090\n", COUNTS),  # with rows that are not shown
        (PARTS.replace("c,5", "c,<10") + "England,60,1000\n", COUNTS),
        (PARTS.replace("c,", "North Total,35,400\nc,") + "South Total,25,600\nSum,60,1000", COUNTS),
        ("Total,35,400\n" + PARTS.replace("c,", "Total,25,600\nc,"), COUNTS),
        (PARTS.replace("c,", "Total,35,400\nc,") + "Total,25,600\nTotal,60,1000\n", COUNTS),
    ],
)
def test_other_summaries(read, rows, wanted):
    assert read(rows, wanted)[0] == list("abcd")


@pytest.mark.parametrize("wanted", [COUNTS, ESTIMATES])
@pytest.mark.parametrize(
    "last", ["Total,30,500", "Giant,600,9000", "Big,60,900", "All Saints,9,150"]
)
def test_a_real_unit_is_kept(read, last, wanted):
    names, notes = read(PARTS + last, wanted)
    assert names == [*"abcd", last.partition(",")[0]]
    assert ("kept as data" in notes) == last.startswith("Total")


def test_sums_that_chance_explains_are_data(read):
    assert read("a,1,10\nb,2,20\nc,3,30\n") == (list("abc"), "")
    assert read("a,1,\nb,0,\nc,0,\nd,1,\n", [Wanted("k")]) == (list("abcd"), "")


def test_a_group_called_total_is_kept(read):
    rows = "F,1,10\nM,2,20\nTotal,3,30\nF,4,10\nM,2,30\nTotal,6,40\n"
    assert read(rows)[0] == list("FMFM")
    assert read(rows, [*COUNTS, Wanted("name", "group")])[0] == ["F", "M", "Total"] * 2


def test_limits_show_whether_a_total_is_pooled(read):
    wanted = [Wanted("k"), Wanted("low", "limit"), Wanted("high", "limit")]
    rows, header = "a,1,-1,3\nb,2,0,4\nc,6,3,9\n", "name,k,low,high\n"
    assert read(rows + "Total (95% CI),2.4,1.2,3.6\n", wanted, header)[0] == list("abc")
    assert read(rows + "Total,2.4,0.2,4.6\n", wanted, header)[0] == [*"abc", "Total"]


@pytest.mark.parametrize(
    ("last", "wanted"),
    [
        ("Total,7,", [Wanted("k")]),
        ("Total Wine,70,1500", COUNTS),
        ("Total,600,9000", COUNTS),
    ],
)
def test_a_row_that_may_be_either_is_refused(read, last, wanted):
    with pytest.raises(InputError, match="on line 6, may sum up"):
        read(PARTS + last, wanted)


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [
        ("a,1,10\nb,2,20\nc,3,30\nd,6,60\n", COUNTS),
        ("a,0,10\nb,0,20\nc,0,30\nd,0,60\n", COUNTS),
        ("a,1,.1\nb,2,.2\nc,3,.3\nd,6,.6\n", ESTIMATES),
        ("a,1,1\nb,2,1\nc,3,1\nd,4,1\ne,10,2\n", ESTIMATES),
        ("a,,\nb,2,20\nc,3,30\nd,6,50\ne,11,300\n", COUNTS),
        (
            "All-cause deaths,1,1\nAll cancers,15,80\n" + PARTS + "Total cholesterol,9,.5\n",
            ESTIMATES,
        ),
        ("All Saints,3,\na,1,\nb,2,\nc,4,\nd,5,\n", [Wanted("k")]),
    ],
)
def test_a_row_that_looks_like_a_summary_by_chance_is_kept_with_a_note(read, rows, wanted):
    names, notes = read(rows, wanted)
    assert len(names) == rows.count("\n")
    assert "kept as data" in notes


def test_three_parts_are_enough_when_the_numbers_are_not_round(read):
    assert read("a,11,103\nb,25,310\nc,6,207\nWales,42,620\n")[0] == list("abc")


def test_a_word_in_a_description_does_not_make_a_summary(read):
    rows = "a,1,5,x\nb,2,10,y\nc,3,9,z\nd,2,8,shown to all users\n"
    assert read(rows, ESTIMATES, "name,k,n,about\n") == (list("abcd"), "")


def test_subtotals_in_full_width_letters(read):
    rows = PARTS.replace("c,", "Ｔｏｔａｌ,35,400\nc,") + "Ｔｏｔａｌ,25,600\n"
    assert read(rows)[0] == list("abcd")


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [
        ("a,10,100\nAll Saints,10,100\nb,12,100\nc,9,100\n", COUNTS),
        ("x,3,\nall good,3,\nx,1,\nx,4,\ntotal waste,5,\nx,2,\n", [Wanted("k")]),
        ("# of visits,,\n" + PARTS, COUNTS),
    ],
)
def test_names_and_remarks_in_the_middle_are_data(read, rows, wanted):
    assert len(read(rows, wanted)[0]) == rows.count("\n")


def test_persons_beside_males_and_females(read):
    rows = "Persons,31,200\nM,20,101\nF,11,99\nPersons,12,90\nM,5,40\nF,7,50\n"
    assert read(rows)[0] == list("MFMF")


@pytest.mark.parametrize(
    "rows",
    [
        "a,1,10\nb,2,20\nTotal Wine,3,30\n",
        "Total Wine,6,60\na,1,10\nb,2,20\nc,3,30\n",
        "a,1,10\nb,2,20\nTotal Wine,3,30\nc,7,45\n",
        "a,13,107\nTotal Wine,13,107\n",
        "a,41,1000\nb,59,1000\nc,50,1000\nTotal Wine,50,1000\n",
    ],
)
def test_a_name_whose_sums_may_be_chance_is_refused_until_it_is_renamed(read, rows):
    with pytest.raises(InputError, match=r"'Total Wine' on line .* may be chance"):
        read(rows)
    assert "Total_Wine" in read(rows.replace("Total ", "Total_"))[0]


@pytest.mark.parametrize("last", ["Both sexes,32,200", "Total,32,200", "National average,16,100"])
def test_two_parts_can_leave_no_doubt(read, last):
    assert read(f"M,21,101\nF,11,99\n{last}\n")[0] == list("MF")
