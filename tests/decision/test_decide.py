"""`shrinkcast decide`, and the files that it reads."""

from pathlib import Path

import pytest

from shrinkcast.cli.decide import decide
from shrinkcast.errors import InputError

EXAMPLES = Path(__file__).parents[2] / "examples"
TABLES = "likelihood = [[0.9, 0.1], [0.2, 0.8]]\nloss = [[0, 1], [4, 0]]\n"


@pytest.fixture
def run(tmp_path, capsys):
    def run(text, encoding="utf-8", **options):
        path = tmp_path / "problem.toml"
        path.write_bytes(text.encode(encoding))
        decide(path, **options)
        return " ".join(capsys.readouterr().out.split())

    return run


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        ("launch", "Minimax regret: 13.125."),
        ("launch", "pilot flat hold (67.5%) or launch (32.5%)"),
        ("launch", "Bayes regret under your prior: 6.75."),
        ("launch", '"launch if up" is admissible'),
        ("launch", '"launch if flat" is inadmissible'),
        ("sample_size", "n = 14,446 trials an arm"),
        ("ten_trials", "Minimax risk: 0.0434403."),
    ],
)
def test_examples(run, example, expected):
    assert expected in run((EXAMPLES / f"{example}.toml").read_text())


def test_the_option_overrides_the_file(run):
    assert "Minimax risk: 0." in run((EXAMPLES / "launch.toml").read_text(), regret=False)


def test_files_as_people_save_and_type_them(run):
    typed = 'likelihood = [["90%", "1/10"], [" 1 / 5", "0.8"]]\r\nloss = [[0, 1], [4, 0]]'
    assert run(typed, encoding="utf-8-sig") == run(TABLES)


def test_a_named_problem_takes_regret_and_any_spelling_of_its_size(run):
    named = 'problem = "treatment_choice"\n'
    assert run(named + "n = 1e3\nregret = true") == run(named + "n = 1000")


def test_every_action_of_a_randomised_rule_is_printed(run):
    guess = [[int(state != action) for action in range(8)] for state in range(8)]
    assert run(f"likelihood = {[[1]] * 8}\nloss = {guess}").count("(12.5%)") == 8


def test_names_are_neither_markup_nor_escapes(run):
    names = r'["[/red]:smile:", "\u001b[2J"]'
    text = f'title = "[/b]"\nstates = {names}\nactions = {names}\n{TABLES}[rules]\n"[/x]" = {names}'
    shown = run(text)
    assert "\x1b" not in shown
    assert all(name in shown for name in ("[/b]", "[/red]:smile:", r"\x1b[2J", "[/x]"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "`likelihood` is missing"),
        ("loss = [[1/3]]", "not valid TOML.*line 1"),
        (TABLES + "regert = true", "unknown key 'regert'"),
        (TABLES + 'regret = "no"', "true or false"),
        (TABLES + "prior = [0.5, 0.6]", "prior must sum to 1"),
        (TABLES + 'prior = ["0,5", "0,5"]', "'0,5' where a number belongs"),
        (TABLES + "prior = [true, false]", "where a number belongs"),
        (TABLES + "[rules]\nmine = [0, 2]", "rule 'mine': there is no action 2"),
        (TABLES + "[rules]\nprior = [1, 0]", r"move `prior` above \[rules\]"),
        (TABLES.replace("4", "inf"), "loss has a missing, infinite or huge value in row 2"),
        (TABLES + 'prior = ["1/", "0"]', "'1/' where a number belongs"),
        ("[problem]\n" + TABLES, "`problem` is written as a section"),
        (TABLES.replace("0.1], [0.2", "0.2], [0.1"), "swap its rows and columns"),
        ('problem = "poisson"', "no problem 'poisson'"),
        ('problem = "treatment_choice"', "n or target_regret"),
        ('problem = "bounded_normal_mean"\nn = 3', "unknown key 'n'"),
    ],
)
def test_faults_name_the_file_and_the_cause(run, text, message):
    with pytest.raises(InputError, match=f"problem.toml: .*{message}"):
        run(text)


def test_joined_emoji_survive(run):
    assert run(f'title = "👩\u200d🎨"\n{TABLES}').startswith("👩\u200d🎨")


def test_unreadable_files(run, tmp_path):
    with pytest.raises(InputError, match="must be UTF-8"):
        run(TABLES, encoding="utf-16")
    with pytest.raises(InputError, match="cannot read"):
        decide(tmp_path / "absent.toml")
