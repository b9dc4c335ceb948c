import os
import signal
import sys
import time

import numpy as np
import polars as pl
import pytest

import shrinkcast as sc
from shrinkcast.files.writing import write_table

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses signals")


def test_version(run):
    assert run("--version").out.strip() == sc.__version__


@pytest.mark.parametrize("command", ["", "shrink", "backtest", "decide", "figures"])
def test_help_has_examples(run, command):
    outcome = run(f"{command} --help")
    assert outcome.status == 0
    assert outcome.out.count(f"shrinkcast {command}") > 1


def test_standard_input_to_a_pipe_imports_nothing_heavy(start, folder):
    process = start("shrink -", PYTHONPROFILEIMPORTTIME="1")
    out, err = process.communicate((folder / "in.csv").read_bytes())
    assert (process.returncode, len(out.splitlines())) == (0, 9)
    imported = {line.rpartition("|")[2].strip() for line in err.decode().splitlines()}
    heavy = {"matplotlib", "jinja2", "rich", "pandas", "highspy", "narwhals", "numpy.f2py.rules"}
    heavy |= {f"scipy.{part}" for part in ("stats", "optimize", "integrate", "linalg", "sparse")}
    assert {"scipy.special", "shrinkcast.model.fitted"} <= imported
    assert not imported & heavy
    for_other_jobs = (
        *("decision", "risk", "paper", "report", "saved", "fit.choosing", "fit.backtest"),
        *("priors.gaussian", "priors.spherical", "priors.rates", "model.structure.solver"),
        *("likelihoods.correlated", "likelihoods.counts", "distributions.counts"),
    )
    assert not [n for n in imported if n.removeprefix("shrinkcast.").startswith(for_other_jobs)]


@posix_only
def test_a_closed_pipe_is_quiet(start):
    with start("shrink in.csv") as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 141


@posix_only
def test_ctrl_c_is_quiet(start):
    with start("shrink -") as process:
        # This fills the pipe, so it returns only once the command is reading.
        process.stdin.write(b"estimate,se\n" + b"1,1\n" * 500_000)
        process.send_signal(signal.SIGINT)
        assert process.communicate() == (b"", b"")
    assert process.returncode == 130


def test_a_terminal_that_lacks_a_letter(on_terminal, folder):
    (folder / "city.csv").write_text("name,estimate,se\nSão,1,1\n", encoding="utf-8")
    encoding = sys.stdout.encoding
    sys.stdout.reconfigure(encoding="ascii")
    try:
        assert r"S\xe3o" in on_terminal("shrink city.csv")
    finally:
        sys.stdout.reconfigure(encoding=encoding)


@posix_only
def test_sigterm_while_writing_leaves_nothing(start, folder):
    pl.DataFrame({"estimate": range(20_000), "se": 1}).write_csv("in.csv")
    with start("shrink in.csv --prior uniform -o out.xlsx", TMPDIR=str(folder)) as process:
        while process.poll() is None and not any(folder.glob("shrinkcast-*/*")):
            time.sleep(0.01)
        process.terminate()
        assert process.communicate() == (b"", b"shrinkcast: terminated before it finished\n")
    assert process.returncode == 143
    assert [path.name for path in folder.iterdir()] == ["in.csv"]


@posix_only
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_full_disk_leaves_nothing(folder, monkeypatch, suffix):
    import resource

    monkeypatch.setattr("tempfile.tempdir", str(folder))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    table = pl.DataFrame({"x": np.random.default_rng(0).normal(size=10_000)})
    write_table(table.head(1), f"out.{suffix}")
    earlier = {path: path.read_bytes() for path in folder.iterdir()}
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(sc.InputError, match=f"cannot write out.{suffix}: File too large"):
            write_table(table, f"out.{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in folder.iterdir()} == earlier
