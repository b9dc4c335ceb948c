import io
import os
import subprocess
import sys
from typing import NamedTuple

import polars as pl
import pytest

from shrinkcast.cli import main

TABLE = """name,estimate,se,later,size,region
a,-1.0,1,0.1,3,north
b,0.2,0.5,0.4,1,south
c,0.9,1,,4,north
d,2.5,2,1.0,1,south
e,4.0,1,2.2,5,north
f,1.1,0.7,1.5,9,south
g,0.3,0.8,-0.4,2,north
h,-0.6,1.2,0.3,6,south
"""


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pl.read_csv(io.StringIO(self.out))

    @property
    def refusal(self):
        """The one message of a command that gave nothing else."""
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self.err
        return self.err


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(TABLE)
    return tmp_path


@pytest.fixture
def run(capfd):
    """Run the command in this process, on words split at spaces and then any others."""

    def run(line, *words):
        status = main([*line.split(), *words])
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture
def on_terminal(run, monkeypatch):
    def on_terminal(line, *words, columns=80):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("COLUMNS", str(columns))
        monkeypatch.setenv("TTY_COMPATIBLE", "0")  # no bold, so that every escape is a leak
        outcome = run(line, *words)
        assert (outcome.status, outcome.err) == (0, "")
        return outcome.out

    return on_terminal


@pytest.fixture
def start():
    """Start the command as a process of its own."""

    def start(line, **environment):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "shrinkcast", *line.split()]
        return subprocess.Popen(command, env=os.environ | environment, **pipes)

    return start
