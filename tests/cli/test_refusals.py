import pytest

from shrinkcast.cli.wording import with_options
from shrinkcast.errors import AccuracyError


def test_faults_are_named_by_line_of_the_file(run, folder):
    text = 'Title\n\nname,x,s\n"two\nlines",1,1\n\nb,2,0\nc,3,1\nd,4,0\n'
    (folder / "zero.csv").write_text(text)
    message = run("shrink zero.csv --estimate x --se s").refusal
    assert "--se (column 's') is zero on lines 7, 9." in message
    assert "--successes" in message
    assert "shrink_rates" not in message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--estimate estimat", "did you mean 'estimate'?"),
        ("--successes size", "Name the column with --trials"),
        ("--se se --events size", "--se and --events are for different forms"),
        ("--value estimate --unit region --df 3", "--df does not go with --value"),
        ("--se -1", "--se is negative"),
        ("--level 95", "--level must be between 0 and 1"),
        ("--prior nromal", "The priors are adaptive"),
        ("--prior normal", "normal(mean, sd)"),
        ("--prior normal(0,-1)", "--prior: sd must be"),
        ("--prior open('made','w')", "there is no prior 'open'"),
        ("--prior normal(0,", "cannot read"),
        ("-o in.csv", "is the input file"),
        ("-o nowhere/out.csv", "there is no folder"),
        ("-o out.txt", "should end in"),
        ("--report out.csv", "should end in .html"),
        ("--sheet first", "--sheet is for workbooks"),
    ],
)
def test_a_refusal_names_the_cause_and_leaves_nothing(run, folder, options, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert cause in run(f"shrink in.csv {options}").refusal
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_destinations_are_checked_before_the_file_is_read(run):
    assert "no folder" in run("shrink absent.csv --report nowhere/page.html").refusal
    assert "cannot read absent.csv" in run("shrink absent.csv").refusal


@pytest.mark.parametrize(
    "line", ["shrink in.csv --estimat x", "shrink", "shrinc", "backtest in.csv"]
)
def test_a_mistyped_command_exits_with_2(run, line):
    outcome = run(line)
    assert (outcome.status, outcome.out) == (2, "")
    assert "--help" in outcome.err


@pytest.mark.parametrize(
    ("error", "status", "lines"),
    [(AccuracyError("no convergence"), 1, 1), (KeyboardInterrupt, 130, 0)],
)
def test_a_failure_while_writing_keeps_the_earlier_output(
    run, folder, monkeypatch, error, status, lines
):
    def fail(frame, path, *_, **__):
        path.write_text("half")
        raise error

    (folder / "out.csv").write_text("earlier")
    monkeypatch.setattr("shrinkcast.files.writing._write_text", fail)
    outcome = run("shrink in.csv -o out.csv")
    assert (outcome.status, outcome.err.count("\n")) == (status, lines)
    assert (folder / "out.csv").read_text() == "earlier"
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize(
    ("library", "command"),
    [
        ("set precision_trend=True (--precision-trend).", "set --precision-trend."),
        ("fit each apart with `by`.", "fit each apart with --by."),
        ("a unit's value by level, or 'se_next'", "a unit's value by level, or 'se_next'"),
        ("In covariate (column 'by'), one", "In --covariate (column 'by'), one"),
        ("Give size_trend=False", "Give --no-size-trend"),
    ],
)
def test_only_keywords_become_options(library, command):
    assert with_options(library) == command


def test_closed_standard_input(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    assert "standard input is closed" in run("shrink -").refusal
