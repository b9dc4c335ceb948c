"""Every Python block of the README and the manual runs, in order within its page."""

import re
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import shrinkcast as sc

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {"__name__": "__main__"}
    for number, block in enumerate(BLOCK.findall(page.read_text("utf-8")), 1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), names)
    plt.close("all")


def test_a_fit_shows_only_its_documented_names():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    members = re.search(r"::: shrinkcast\.Fit\n.*\n.*members: \[(.*)\]", reference)[1]
    fit = sc.shrink([-1.0, 0.2, 0.9, 2.5, 4.0, 1.1], 1)
    repr(fit), fit.table()
    public = {name for name in dir(fit) if not name.startswith("_")}
    assert public == {*members.split(", "), "plot", "report"}
