"""The report and the notebook display, read as HTML."""

import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from report.example_fits import (
    AWKWARD_NAMES,
    BUILDERS,
    awkward_fit,
    example,
    fit_of,
    noisy_table,
    scaled_groups,
)

import shrinkcast as sc
from shrinkcast.fit import diagnostics, ratio_note, sources
from shrinkcast.fit.diagnostics import named_rows, repeated_names
from shrinkcast.fit.result import fitted_table
from shrinkcast.likelihoods import selected
from shrinkcast.report import page
from shrinkcast.report.lay_notes import lay_notes
from shrinkcast.report.text import plain
from shrinkcast.report.winner import winning_chances

JARGON = re.compile(r"\b(nan|inf)\b|prior|posterior|minimax|Bayes|covariate|\w=|--\w|shrink_|\(\)")


class Parsed(HTMLParser):
    in_cell = False

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.tables, self.images, self.pieces = html, [], [], [], []
        self.feed(html)
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self.in_cell = True
            self.tables[-1][-1].append("")
        elif tag == "img":
            self.images.append(base64.b64decode(dict(attributes)["src"].split(",")[1]))

    def handle_data(self, data):
        if self.tags[-1:] not in (["style"], ["script"]):
            self.pieces.append(data)
        if self.in_cell:
            self.tables[-1][-1][-1] += data

    def handle_endtag(self, tag):
        self.in_cell &= tag not in ("td", "th")

    def table(self, place=-1):
        """By heading. The last table is that of the units."""
        headings, *rows = self.tables[place]
        return dict(zip(headings, map(list, zip(*rows, strict=True)), strict=True))


@pytest.fixture
def report(tmp_path):
    def write(fit, **options):
        fit.report(tmp_path / "report.html", **options)
        return Parsed((tmp_path / "report.html").read_text(encoding="utf-8"))

    return write


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(page, "as_image", lambda *drawing: "data:,")


def numbers(cell):
    return [float(part) for part in cell.replace("−", "-").replace(",", "").split(" to ")]


def picked(parsed, side):
    table = parsed.table()
    verdicts = zip(next(iter(table.values())), table["Verdict"], strict=True)
    return {name for name, verdict in verdicts if verdict == f"clearly {side}"}


@pytest.mark.parametrize("name", BUILDERS)
def test_every_kind_of_fit_has_a_page_and_a_display(name, report, no_plots):
    fit = example(name)
    parsed, display = report(fit), Parsed(fit._repr_html_())
    assert len(parsed.table()["Shrunk"]) == min(fitted_table(fit).totals.rows, 2000)
    assert len(display.table()["Shrunk"]) == min(fitted_table(fit).totals.rows, 10)
    assert not JARGON.findall(parsed.text)
    assert not re.search(r"\b(nan|inf)\b", display.text)
    assert all(sentence in display.text for sentence in [fit.guarantee.reason, *fit.notes])
    assert all(note in parsed.text for note in lay_notes(fit.notes))
    assert len(parsed.images) == (3 if name == "unseen units" else 4)
    assert not re.search(r'(src|href)="(?!data:|#)|url\(|@import', parsed.html)


def test_the_numbers_are_those_of_the_table(report, no_plots):
    parsed = report(example("eight"), level=0.8, title="Coaching")
    shown = parsed.table()
    table = example("eight").table(level=0.8).sort("shrunk", descending=True)
    assert shown["unit"] == table["unit"].to_list()
    for heading, expected in {
        "Shrunk": ["shrunk"],
        "True value (80%)": ["shrunk_low", "shrunk_high"],
        "Raw estimate": ["estimate"],
        "Standard error": ["se"],
        "Moved by": [pl.col("shrunk") - pl.col("estimate")],
        "Next time (80%)": ["next_low", "next_high"],
    }.items():
        values = list(map(numbers, shown[heading]))
        np.testing.assert_allclose(values, table.select(expected), atol=0.51)
    assert shown["Chance above 0"] == [f"{p:.0%}" for p in table["prob_positive"]]
    assert "Coaching" in parsed.text


@pytest.mark.parametrize(
    "options", [{}, {"above": 1, "fdr": 0.3}, {"below": -0.5}, {"above": 1, "below": -1}], ids=str
)
def test_the_decision_is_that_of_select(options, report, no_plots):
    fit = fit_of(noisy_table(100))
    parsed, sides = report(fit, **options), {"above": 0, "below": 0}
    sides = {side: options[side] for side in sides if side in options} or sides
    for side, threshold in sides.items():
        expected = fit.table().filter(fit.select(**{side: threshold}, fdr=options.get("fdr", 0.1)))
        assert picked(parsed, side) == set(expected["test"]) != set()
        assert re.search(rf"\b{len(expected)} (of the 100 )?are clearly {side}", parsed.text)
    assert ("comes out lowest" in parsed.text) == (list(sides) == ["below"])


def test_the_page_says_when_nothing_is_clear(report, no_plots):
    noise = np.random.default_rng(0).normal(size=50)
    assert "None of the 50 is clearly above or below 0." in report(sc.shrink(noise, 1)).text


def test_values_on_one_side_of_zero_are_compared_with_their_groups_average(report, no_plots):
    fit = fit_of(
        noisy_table(100, 2).with_columns(pl.col("lift") + 50 * (1 + pl.col("group"))), by="group"
    )
    parsed, table = report(fit), fit.table()
    shown = np.ravel(list(map(numbers, parsed.table(0)["Compared with"])))
    np.testing.assert_allclose(shown, table["shrunk"].to_numpy().reshape(-1, 2).mean(0), atol=0.01)
    expected = table.filter(fit.select(above=shown[table["group"]], fdr=0.1))
    assert picked(parsed, "above") == set(expected["test"]) != set()
    assert "clearly above their group's average" in parsed.text


def test_the_winner_is_no_fluke_and_its_chance_is_given(report, no_plots):
    fit = example("rates")
    winner = np.argmax(fit.posterior.mean())
    answer, rest = report(fit).text.split("Why these are not the raw numbers")
    assert f"row {winner + 1} comes out highest" in answer
    assert f"truly the highest is {fit.posterior.prob_best()[winner]:.0%}" in answer
    assert "row 98" not in answer and "row 98 had the highest raw number, 1.000" in rest


@pytest.mark.parametrize("lowest", [False, True])
def test_a_lazy_tables_winners_have_the_chances_of_joint_draws(lowest, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 110)
    chances = winning_chances(fitted_table(fit_of(noisy_table(300).lazy())), [0], lowest)
    draws = fit_of(noisy_table(300)).posterior.rvs(4000, 0) * (-1 if lowest else 1)
    wins = np.bincount(draws.argmax(axis=1), minlength=300) / 4000
    np.testing.assert_allclose([chances.get(row, 0) for row in range(300)], wins, atol=0.03)


def test_each_group_has_its_own_digits(report, no_plots):
    fit = scaled_groups()
    table = fit.table().sort("group", -pl.col("shrunk"))
    parsed = report(fit)
    shown = np.ravel(list(map(numbers, parsed.table()["Shrunk"])))
    assert (np.abs(shown - table["shrunk"].to_numpy()) < 0.06 * table["shrunk_sd"].to_numpy()).all()
    ranges = table.group_by("group", maintain_order=True).agg(
        low=pl.min("shrunk"), high=pl.max("shrunk")
    )
    shown = list(map(numbers, parsed.table(0)["Shrunk, lowest to highest"]))
    np.testing.assert_allclose(shown, ranges["low", "high"], rtol=0.02)


def test_covariates_blank_rows_and_parameters_are_put_in_the_users_words(report, no_plots):
    districts = pl.read_csv(Path(__file__).parents[2] / "examples" / "districts.csv")
    fit = sc.shrink("poverty", "se", data=districts, unit="district", covariates="claimants")
    parsed = report(fit)
    for words in (
        "poverty by district",
        "what is typical of units with its claimants",
        "3 units were not measured: district 78, district 79 and district 80.",
    ):
        assert words in parsed.text
    terms, *shown = parsed.table(0).values()
    assert "if claimants were 0" in terms[0] and "each 1 more of claimants" in terms[1]
    values = [[*numbers(middle), *numbers(ends)] for middle, ends in zip(*shown, strict=True)]
    np.testing.assert_allclose(values, fit.parameters()["estimate", "low", "high"], atol=0.051)


def test_ratios_are_shown_as_ratios_about_one(report, no_plots):
    parsed, table = report(example("ratios")), example("ratios").table()
    shown, table = parsed.table(), table.sort("shrunk", descending=True)
    np.testing.assert_allclose(np.double(shown["Raw estimate"]), table["estimate"], atol=0.051)
    raw = table["estimate"][0] * np.exp(np.array([-1.96, 1.96]) * table["se"][0])
    np.testing.assert_allclose(numbers(shown["Raw interval (95%)"][0]), raw, atol=0.051)
    assert "Chance above 1" in shown and "compared with 1" in parsed.text


def test_lifts_are_shown_about_zero(report, no_plots):
    successes = [100, 130, 100, 95, 100, 160, 100, 104, 100, 70]
    arms = {"test": np.arange(10) // 2, "arm": ["control", "B"] * 5}
    parsed = report(sc.shrink_lifts(successes, 2000, **arms, control="control"))
    shown = np.ravel(list(map(numbers, parsed.table()["Raw lift"])))
    np.testing.assert_allclose(shown, [0.6, 0.3, 0.04, -0.05, -0.3], atol=0.011)
    assert "Chance above 0" in parsed.table() and "0.1 means 10% higher" in parsed.text


def test_a_censored_count_has_a_range_and_no_raw_value(report, no_plots):
    parsed = report(example("ranges"))
    shown = parsed.table()
    raw = dict(zip(shown["Unit"], shown["Raw events / exposure"], strict=True))
    np.testing.assert_allclose(numbers(raw["row 2"]), [0, 9 / 2])
    assert raw["row 6"].startswith("4.56") and raw["row 6"].endswith("or more")
    assert shown["Moved by"].count("–") == 3
    assert "not measured" not in parsed.text and "middle" not in parsed.text


def test_a_saved_prior_gives_the_same_decision_as_its_fit(report, no_plots, tmp_path):
    fit = example("rates")
    fit.save(tmp_path / "prior.json")
    live, saved = (
        report(each.predict([400], [1000], unit=["newcomer"]))
        for each in (fit, sc.load(tmp_path / "prior.json"))
    )
    assert live.tables == saved.tables
    assert "newcomer is clearly above the average of 0.2" in saved.text


def test_counts_are_listed_on_the_rate_scale(report, no_plots):
    table = example("counts").table().sort("shrunk", descending=True)
    shown = report(example("counts")).table()
    np.testing.assert_allclose(np.double(shown["exposure"]), table["exposure"])
    following = list(map(numbers, shown["Next time (95%)"]))
    np.testing.assert_allclose(following, table["next_low", "next_high"], atol=0.006)


def test_notes_keep_their_findings_and_lose_their_jargon():
    notes = [
        *diagnostics.BROKEN_ASSUMPTIONS,
        diagnostics.TREND,
        diagnostics.SIZE_TREND,
        named_rows.OUTLIERS,
        repeated_names.REPEATED,
        ratio_note.RATIOS,
        selected.ALLOWED_FOR,
    ]
    for note in (re.sub(r"\{.*?\}", "3", each) for each in notes):
        (lay,) = lay_notes([note])
        assert lay[:30] == note[:30] and lay.endswith(".") and not JARGON.findall(lay)


@pytest.mark.parametrize(
    "options", [{"above": np.nan}, {"below": "1"}, {"above": 0, "below": 1}, {"fdr": 2}], ids=str
)
def test_bad_thresholds_are_refused(options, report):
    with pytest.raises(sc.InputError, match=next(iter(options))):
        report(example("eight"), **options)


def test_a_backtest_says_whether_its_intervals_held_and_claims_no_chance_gain(report):
    generator = np.random.default_rng(0)
    first, later = generator.normal(generator.normal(0, 30, 515), 1.2, (2, 515))
    backtest = sc.backtest(first, 1, later)
    text = report(backtest).text
    assert f"too narrow: they held {backtest.scores['coverage'].shrinkcast:.1%}" in text
    assert "no better or worse than the raw numbers" in text and "less squared error" not in text
    assert not JARGON.findall(text)


def test_the_page_claims_only_what_is_so(report, no_plots):
    unguarded = fit_of(noisy_table(20), prior=sc.priors.Exchangeable(guard=False))
    assert "That is a theorem" in report(example("eight")).text
    assert "No theorem covers" in report(unguarded).text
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
    assert set(parsed.table()["name"]) == {plain(name, 40) for name in AWKWARD_NAMES}
    assert set(display.table()["name"]) <= set(AWKWARD_NAMES)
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


@pytest.mark.parametrize(("rows", "groups"), [(6000, 12), (3000, 600)])
def test_long_names_leave_the_page_under_five_megabytes(rows, groups, report):
    padding = '"' * 2000  # the character that takes most room once escaped
    table = noisy_table(rows, groups).with_columns(
        test=padding + pl.col("test") + padding,
        group=pl.format(f"{padding}{{}}{padding}", "group"),
    )
    assert len(report(fit_of(table, by="group", prior=sc.priors.Harmonic())).html.encode()) < 5e6


def test_a_lazy_table_gives_the_same_page_without_being_held_whole(report, no_plots, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 110)
    monkeypatch.delattr(sources.LazySource, "whole")
    lazy = fit_of(noisy_table(300, 30).lazy(), by="group")
    assert report(lazy).tables == report(example("many groups")).tables


def test_a_failure_leaves_the_earlier_page(tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    monkeypatch.setattr(page, "as_image", lambda draw: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        example("eight").report(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
    with pytest.raises(sc.InputError, match="no folder"):
        example("eight").report(tmp_path / "absent" / "report.html")


def test_only_rows_with_no_values_are_headed_as_a_forecast(report, no_plots):
    x, unit = np.random.default_rng(0).normal(size=12), list("abcd")
    fit = sc.shrink(x, 1, unit=unit * 3, period=np.arange(3).repeat(4))
    measured = fit.predict(x[:4], 1, unit=unit, period=3)
    headings = [
        re.search("<h1>(.*)</h1>", report(own).html)[1] for own in (fit.forecast(), measured)
    ]
    assert ": estimate" in headings[0] and headings[1] == "Shrunk estimates"
