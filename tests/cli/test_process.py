import os
import signal
import sys

import pytest

import shrinkcast as sc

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
    heavy = {"matplotlib", "jinja2", "rich", "pandas", "highspy", "numpy.f2py.rules"}
    assert "scipy.special" in imported
    assert not imported & {*heavy, "scipy.stats", "scipy.optimize", "scipy.integrate"}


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
