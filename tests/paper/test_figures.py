"""The command that redraws the figures."""

import numpy as np
import pytest
from matplotlib.image import imread

from shrinkcast.cli import main
from shrinkcast.report import figures


def test_five_pictures_are_written(tmp_path, monkeypatch, capsys):
    # The curves' values are tested against the reference file.
    monkeypatch.setattr(figures, "gain_curves", lambda _, c, **__: np.outer(range(4), np.cos(c)))
    assert main(["figures", str(tmp_path / "new")]) == 0
    written = capsys.readouterr().out.splitlines()
    names = [f"figure-{name}.png" for name in ("1a", "1b", "2", "3", "4")]
    assert written == [str(tmp_path / "new" / name) for name in names]
    assert all(imread(path).std() > 0.05 for path in written)


def test_figure_1a_starts_at_its_closed_form():
    start = figures.gain_curves(figures.HARMONIC, figures.OUTWARD[:1])[:, 0]
    assert start == pytest.approx((np.array(figures.DIMENSIONS) / 2 - 1) * np.log(6))


def test_a_file_in_the_way_is_left_alone(tmp_path, capsys):
    (tmp_path / "notes").write_text("mine")
    assert main(["figures", str(tmp_path / "notes")]) == 2
    assert "cannot make the folder" in capsys.readouterr().err
    assert (tmp_path / "notes").read_text() == "mine"
