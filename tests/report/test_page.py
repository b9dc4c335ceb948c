"""The report and the notebook display, read as HTML."""

import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from report.example_fits import AWKWARD_NAMES, BUILDERS, awkward_fit, example, fit_of, noisy_table

import shrinkcast as sc
from shrinkcast.fit import sources
from shrinkcast.fit.result import fitted_table
from shrinkcast.report import page


class Parsed(HTMLParser):
    in_cell = False

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.tables, self.images, self.pieces = html, [], [], [], []
        self.feed(html)
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.in_cell = tag == "td"
        if tag == "tbody":
            self.tables.append([])
        elif tag == "tr" and self.tags[-2] != "thead":
            self.tables[-1].append([])
        elif tag == "img":
            self.images.append(base64.b64decode(dict(attributes)["src"].split(",")[1]))

    def handle_data(self, data):
        self.pieces.append(data)
        if self.in_cell:
            self.tables[-1][-1].append(data)

    def handle_endtag(self, tag):
        self.in_cell = False


@pytest.fixture
def report(tmp_path):
    def write(fit, **options):
        fit.report(tmp_path / "report.html", **options)
        return Parsed((tmp_path / "report.html").read_text(encoding="utf-8"))

    return write


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(page, "as_image", lambda draw: "data:,")


def numbers(cell):
    return [float(part) for part in cell.replace("−", "-").replace(",", "").split(" to ")]


@pytest.mark.parametrize("name", BUILDERS)
def test_every_kind_of_fit_has_a_page_and_a_display(name, report, no_plots):
    fit = example(name)
    parsed, display = report(fit), Parsed(fit._repr_html_())
    assert len(parsed.tables[-1]) == min(fitted_table(fit).totals.rows, 2000)
    assert len(display.tables[0]) == min(fitted_table(fit).totals.rows, 10)
    for shown in (parsed, display):
        assert not re.search(r"\b(nan|inf)\b", shown.text)
        assert all(sentence in shown.text for sentence in [fit.guarantee.reason, *fit.notes])
    # A section without measurements has no funnel.
    images = {"two groups": 8, "a group with no counts": 7, "unseen units": 3}
    assert len(parsed.images) == images.get(name, 4)
    assert not re.search(r'(src|href)="(?!data:)|url\(|@import', parsed.html)


def test_the_numbers_are_those_of_the_table(report, no_plots):
    parsed = report(example("eight"), level=0.8, title="Coaching")
    table = example("eight").table(level=0.8).sort("shrunk", descending=True)
    assert [row[0] for row in parsed.tables[-1]] == table["unit"].to_list()
    shown = [[n for cell in row[1:-1] for n in numbers(cell)] for row in parsed.tables[-1]]
    expected = table[
        "estimate", "se", "shrunk", "shrunk_low", "shrunk_high", "next_low", "next_high"
    ]
    np.testing.assert_allclose(shown, expected.to_numpy(), atol=0.51)
    assert [row[-1] for row in parsed.tables[-1]] == [f"{p:.0%}" for p in table["prob_positive"]]
    assert "Coaching" in parsed.text
    assert "A had the highest raw number, 28" in parsed.text


def test_counts_are_listed_on_the_rate_scale(report, no_plots):
    table = example("counts").table().sort("shrunk", descending=True)
    shown = [[*numbers(row[2]), *numbers(row[-1])] for row in report(example("counts")).tables[-1]]
    np.testing.assert_allclose(shown, table["exposure", "next_low", "next_high"], atol=0.006)


def test_the_page_claims_only_what_is_so(report, no_plots):
    unguarded = fit_of(noisy_table(20), prior=sc.priors.Exchangeable(guard=False))
    assert "That is a theorem" in report(example("eight")).text
    assert "No theorem covers" in report(unguarded).text
    assert "1.000 in a sample of 1." in report(example("rates")).text
    assert "only approximately" in report(example("means")).text
    assert "nothing was shrunk" in report(example("one row")).text
    assert "1 unit is outside it" in report(sc.shrink([1, 2, 3, 4, 5, None], 1)).text


def test_the_page_claims_the_forecasts_only_when_they_are_proved(report, no_plots):
    x, se = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    both = sc.shrink(x, se, prior=sc.priors.Adaptive(guarantee="forecasts"))
    assert "next time are proved" in report(both).text
    assert "next time are proved" not in report(sc.shrink(x, se)).text


def test_users_text_stays_text(report):
    parsed = report(awkward_fit(), title="<em>$t_$")
    display = Parsed(awkward_fit()._repr_html_())
    assert {row[0] for row in parsed.tables[-1]} == set(AWKWARD_NAMES)
    assert {row[0] for row in display.tables[0]} <= set(AWKWARD_NAMES)
    assert "<s>$k_$" in display.text
    assert all(text in parsed.text for text in ("<em>$t_$", "<u>$g_$: <s>$h_$"))
    assert not {"i", "u", "s", "em"} & {*parsed.tags, *display.tags}
    assert (parsed.tags.count("script"), display.tags.count("script")) == (1, 0)
    assert "mathjax_ignore" in display.html
    drawn = set(ElementTree.fromstring(parsed.images[0]).itertext())
    assert {"<i>x</i>", "$x_$", r"$\frac{$ \$", "東京 São"} <= drawn


def test_control_characters_do_not_break_an_image(report):
    parsed = report(sc.shrink([1, 2], 1, unit=["a\x00b\x1b", "lone \ud800"]))
    assert "a b " in set(ElementTree.fromstring(parsed.images[0]).itertext())


@pytest.mark.parametrize("groups", [6, 600])
def test_long_names_leave_the_page_under_five_megabytes(groups, report):
    padding = '"' * 2000  # the character that takes most room once escaped
    table = noisy_table(13_000, groups).with_columns(
        test=padding + pl.col("test") + padding,
        group=pl.format(f"{padding}{{}}{padding}", "group"),
    )
    assert len(report(fit_of(table, by="group", prior=sc.priors.Harmonic())).html.encode()) < 5e6


def test_a_lazy_table_gives_the_same_page_without_being_held_whole(report, no_plots, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 110)
    monkeypatch.delattr(sources.LazySource, "whole")
    lazy = fit_of(noisy_table(300, 30).lazy(), by="group")
    assert report(lazy).tables == report(example("many groups")).tables


def test_groups_are_listed_with_their_ranges(report, no_plots):
    label, size, raw, _ = report(example("many groups")).tables[-2][0]
    lifts = noisy_table(300, 30).filter(group=int(label))["lift"]
    assert size == "10"
    np.testing.assert_allclose(numbers(raw), [lifts.min(), lifts.max()], atol=0.006)


def test_a_failure_leaves_the_earlier_page(tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    monkeypatch.setattr(page, "as_image", lambda draw: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        example("eight").report(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
    with pytest.raises(sc.InputError, match="no folder"):
        example("eight").report(tmp_path / "absent" / "report.html")
