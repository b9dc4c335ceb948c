"""The report in headless Chromium: on a phone, in the dark, and laid out for A4 paper."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from report.example_fits import AWKWARD_NAMES, LONG_NAME, awkward_fit, scaled_groups

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --dump-dom""".split()  # noqa: SIM905
A4_LESS_MARGINS = int((210 - 2 * 14) / 25.4 * 96)


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """A headless window cannot be as narrow as a phone, but a frame in it can."""
    folder = tmp_path_factory.mktemp("browser")
    awkward_fit().report(folder / "awkward.html", title="W" * 90)
    scaled_groups().report(folder / "groups.html")
    frames = [
        f'<iframe name="{name}" width="{width}" height="700" style="color-scheme: {scheme}" '
        f'srcdoc="{html.escape((folder / page).read_text("utf-8"))}"></iframe>'
        for name, page, width, scheme in (
            ("awkward", "awkward.html", 360, "dark"),
            ("phone", "groups.html", 390, "light"),
            ("paper", "groups.html", A4_LESS_MARGINS, "light"),
        )
    ]
    script = Path(__file__).with_name("use_the_page.js").read_text("utf-8")
    driver = folder / "driver.html"
    driver.write_text(f"{''.join(frames)}<pre></pre><script>{script}</script>", "utf-8-sig")
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *FLAGS, *as_root, f"--user-data-dir={folder / 'profile'}", driver.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))


def values(cells):
    return [float(cell.replace("−", "-").replace(",", "")) for cell in cells]


def test_the_page_fits_a_phone_and_names_stay_in_view(seen):
    assert seen["overflow"] == [0, 0]
    assert seen["scrolledRight"] > 200
    left, right, uncovered = seen["firstName"]
    assert 0 <= left < right < 390 / 2 and uncovered


def test_every_image_loads_and_nothing_is_fetched(seen):
    assert len(seen["images"]) == 4
    assert min(seen["images"]) > 0
    assert seen["fetched"] == []


def test_headings_sort_by_value_and_return_to_the_top(seen):
    assert values(seen["down"]) == sorted(values(seen["up"]), reverse=True)
    assert values(seen["up"]) == sorted(values(seen["down"]))
    assert values(seen["moved"]) == sorted(values(seen["moved"]), reverse=True)
    assert list(dict.fromkeys(seen["verdicts"])) == ["clearly above", "not clear", "clearly below"]
    before, after = seen["scrolledDown"]
    assert before > 0 and after == 0


def test_a_search_ignores_case_and_accents_and_reads_the_whole_name(seen):
    assert seen["foundByAccent"] == ["東京 São"] * 2
    assert seen["foundByMiddle"] == [LONG_NAME] * 7
    assert seen["foundNothing"] == [[], "Showing 0 of the 140 listed"]


def test_the_filters_combine_with_each_other_and_with_the_search(seen):
    assert seen["oneGroup"] == ["scale 5"] * 20
    fit = scaled_groups()
    expected = fit.table().filter(fit.select(above=0, fdr=0.1), group="scale 5")["test"]
    assert set(seen["oneVerdict"]) == set(expected) != set()
    assert seen["groupAndSearch"] == [LONG_NAME]
    assert seen["afterClearing"] == 140


def test_a_long_name_is_shown_in_full_on_request(seen):
    short, full, again = seen["longName"]
    assert "…" in short and full == LONG_NAME and again == short


def test_paper_has_every_column_and_every_row(seen):
    assert seen["paper"]["rightEdge"] <= A4_LESS_MARGINS
    assert seen["paper"]["clipped"] == 0
    assert seen["paper"]["headings"] == 10
    assert seen["paper"]["controls"] == 0
    assert LONG_NAME in seen["paper"]["longName"]


def test_the_theme_follows_the_readers_setting(seen):
    (dark_paper, dark_ink), (light_paper, light_ink) = seen["brightness"]
    assert max(dark_paper, light_ink) < 60 and min(dark_ink, light_paper) > 200


def test_names_are_shown_and_not_run(seen):
    assert set(seen["names"]) == set(AWKWARD_NAMES)
    assert seen["names"][::2] == seen["names"][1::2]
    assert seen["title"] == "W" * 90
