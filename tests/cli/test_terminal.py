import numpy as np
import polars as pl
import pytest


@pytest.fixture
def long_table():
    number = np.arange(200)
    names = [f"unit{k:03}" for k in number]
    columns = {"name": names, "estimate": number * 10.0, "se": 1.0, "group": number % 10}
    pl.DataFrame(columns).write_csv("long.csv")


def first_words(text, start):
    return [line.split()[0] for line in text.splitlines() if line.startswith(start)]


def test_a_short_table_is_shown_whole_and_in_order(on_terminal):
    lines = on_terminal("shrink in.csv --prior normal(0,1)").splitlines()
    assert [line[0] for line in lines[2:10]] == list("abcdefgh")
    # N(0, 1) and (4, se 1) give N(2, 1/2), and N(2, 3/2) next time.
    assert " ".join(lines[6].split()).startswith("e 4.00 1.00 2.00 0.61 to 3.39 -0.40 to 4.40")
    assert any(line.startswith("Guarantee") for line in lines)


@pytest.mark.usefixtures("long_table")
def test_a_long_table_shows_its_ends(on_terminal):
    shown = on_terminal("shrink long.csv --prior uniform")
    expected = [*range(199, 189, -1), *range(9, -1, -1)]
    assert first_words(shown, "unit") == [f"unit{k:03}" for k in expected]
    assert "20 of 200 rows" in shown


@pytest.mark.usefixtures("long_table")
def test_groups_are_not_ranked_together(on_terminal):
    shown = on_terminal("shrink long.csv --prior uniform --by group")
    rows = [line.split()[:2] for line in shown.splitlines() if " unit0" in line or " unit1" in line]
    assert rows[:6] == [["0", f"unit{k:03}"] for k in (190, 180, 170, 20, 10, 0)]
    assert "of 4 groups" in shown


@pytest.mark.parametrize("columns", [50, 80, 200])
def test_the_table_fits_the_terminal(on_terminal, folder, columns):
    (folder / "wide.csv").write_text(f"name,estimate,se\n{'長い名前' * 30},123456.7,890\nb,,\n")
    shown = on_terminal("shrink wide.csv", columns=columns)
    assert max(map(len, shown.splitlines())) <= columns
    assert "121,712 to 125,201" in shown


def test_names_stay_text(on_terminal, folder):
    names = ["[red]x[/red]", "\x1b[2Jgone", ":smile:", "=SUM(A1)", "<i>x</i>", "$x_$", "a\u202eb"]
    pl.DataFrame({"[b]^.*$": names, "estimate": range(7), "se": 1}).write_csv("odd.csv")
    shown = on_terminal("shrink odd.csv", columns=120)
    for name in ["[b]^.*$", *names]:
        assert name.replace("\x1b", r"\x1b").replace("\u202e", r"\u202e") in shown
    assert "\x1b" not in shown


def test_messages_stay_text(run):
    assert "\x1b" not in run("shrink", "\x1b[2J.csv").refusal
