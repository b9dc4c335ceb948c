"""The report in headless Chromium, at the width of a phone."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from report.example_fits import AWKWARD_NAMES, awkward_fit

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --dump-dom""".split()  # noqa: SIM905

# A headless window cannot be as narrow as a phone, but a frame in it can.
PHONE = """<iframe width="360" height="700" srcdoc="{page}"></iframe><pre></pre>
<script>
onload = () => {{
  const frame = frames[0], page = frame.document, table = page.querySelector("#units table");
  const column = (k) => Array.from(table.tBodies[0].rows, (row) => row.cells[k].textContent);
  const sorted = (k) => (table.querySelectorAll("button")[k].click(), column(k));
  document.querySelector("pre").textContent = JSON.stringify({{
    title: page.title,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: Array.from(page.images, (image) => image.naturalWidth),
    fetched: frame.performance.getEntriesByType("resource").map((entry) => entry.name),
    down: sorted(3), up: sorted(3), raw: sorted(2), names: sorted(0),
  }});
}};
</script>"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    awkward_fit().report(folder / "report.html", title="W" * 90)
    page = html.escape((folder / "report.html").read_text(encoding="utf-8"))
    (folder / "phone.html").write_text(PHONE.format(page=page), encoding="utf-8-sig")
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    profile, address = f"--user-data-dir={folder / 'profile'}", (folder / "phone.html").as_uri()
    command = [CHROMIUM, *FLAGS, *as_root, profile, address]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))


def values(cells):
    return [float(cell.replace("−", "-").replace(",", "")) for cell in cells]


def test_the_page_fits_a_phone(seen):
    assert seen["overflow"] == 0


def test_every_image_loads_and_nothing_is_fetched(seen):
    assert len(seen["images"]) == 8
    assert min(seen["images"]) > 0
    assert seen["fetched"] == []


def test_headings_sort_by_value(seen):
    assert values(seen["down"]) == sorted(values(seen["up"]), reverse=True)
    assert values(seen["up"]) == sorted(values(seen["down"]))
    assert values(seen["raw"])[::2] == [28, 18, 12, 8, 7, 1, -1, -3]
    assert seen["names"][::2] == seen["names"][1::2]


def test_names_are_shown_and_not_run(seen):
    assert set(seen["names"]) == set(AWKWARD_NAMES)
    assert seen["title"] == "W" * 90
