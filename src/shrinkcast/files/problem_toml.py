"""Read a decision problem from a TOML file: either its tables, or a named problem and its size."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shrinkcast import decision
from shrinkcast.decision import checks
from shrinkcast.errors import InputError

MOST_BYTES = 20_000_000
SHARED_KEYS = ("title", "regret")
TABLE_KEYS = ("states", "outcomes", "actions", "likelihood", "loss", "prior", "rules")
NAMED_PROBLEMS: dict[str, tuple[Callable[[Any], decision.ContinuousProblem], str]] = {
    "binomial_estimation": (decision.binomial_estimation, "n"),
    "binomial_prediction": (decision.binomial_prediction, "n"),
    "bounded_normal_mean": (decision.bounded_normal_mean, "m"),
    "treatment_choice": (decision.treatment_choice, "n"),
}


@dataclass(frozen=True)
class ProblemFile:
    """A problem, and the questions that its file asks about it."""

    title: str
    problem: decision.Problem | decision.ContinuousProblem
    regret: bool = False
    prior: list[float] | None = None
    rules: dict[str, Any] = field(default_factory=dict)


def read_problem(path: Path) -> ProblemFile:
    """Read and check the file. Any fault raises `InputError`, naming the file."""
    try:
        settings = _load(path)
        _refuse_sections(settings)
        title = str(settings.pop("title", ""))
        regret = settings.pop("regret", False)
        if not isinstance(regret, bool):
            raise InputError(f"regret must be true or false, without quotes; got {regret!r}")
        return (_named if "problem" in settings else _tabled)(title, regret, settings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _load(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise InputError(f"the file is past the limit of {MOST_BYTES // 10**6} MB")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("a TOML file must be UTF-8; save it again with that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"not valid TOML: {error}. Text, fractions and percentages need straight quotes, "
            'as in "1/3"; a decimal needs its zero, as in 0.5; and commas part rows and numbers'
        ) from None


def _tabled(title: str, regret: bool, settings: dict[str, Any]) -> ProblemFile:
    _refuse_unknown(settings, TABLE_KEYS)
    rules = settings.get("rules", {})
    if not isinstance(rules, dict):
        raise InputError('rules must be a section: [rules], then lines of "name" = [actions]')
    # TOML gives every line after [rules] to that section, wherever the writer meant it to go.
    if misplaced := [key for key in rules if key in (*SHARED_KEYS, *TABLE_KEYS)]:
        raise InputError(f"move `{misplaced[0]}` above [rules], or it is read as a rule's name")
    if missing := [key for key in ("likelihood", "loss") if key not in settings]:
        raise InputError(
            f"`{missing[0]}` is missing; give `likelihood` and `loss`, with a row for each state, "
            f"or a `problem`: one of {', '.join(NAMED_PROBLEMS)}"
        )
    problem = decision.Problem(
        _numbers(settings["likelihood"], "likelihood"),
        _numbers(settings["loss"], "loss"),
        **{key: settings.get(key) for key in ("states", "outcomes", "actions")},
    )
    prior = _numbers(settings["prior"], "prior") if "prior" in settings else None
    if prior is not None:
        checks.distribution(prior, "prior", len(problem.states), "state")
    tables = {name: _rule(name, rule, problem) for name, rule in rules.items()}
    return ProblemFile(title, problem, regret, prior, tables)


def _named(title: str, regret: bool, settings: dict[str, Any]) -> ProblemFile:
    name = str(settings.pop("problem"))
    checks.position(name, tuple(NAMED_PROBLEMS), "problem")
    make, size_key = NAMED_PROBLEMS[name]
    keys = (size_key, "target_regret") if name == "treatment_choice" else (size_key,)
    _refuse_unknown(settings, keys)
    if len(settings) != 1:
        raise InputError(f"{name} needs one line that sets {' or '.join(keys)}")
    ((key, value),) = settings.items()
    size = _numbers(value, key)
    if key == "target_regret":
        size = decision.trials_for_regret(size)
    problem = make(size)
    heading = f"{name.replace('_', ' ').capitalize()}, {size_key} = {size:,.12g}"
    heading += " trials an arm" * (name == "treatment_choice")
    return ProblemFile(f"{title}. {heading}" if title else heading, problem, regret)


def _refuse_sections(settings: dict[str, Any]) -> None:
    for key, value in settings.items():
        if isinstance(value, dict) and key != "rules":
            raise InputError(
                f"`{key}` is written as a section or with names, and only [rules] may be; "
                'write plain lines such as states = ["well", "ill"] and loss = [[0, 1], [4, 0]]'
            )


def _refuse_unknown(settings: dict[str, Any], known: tuple[str, ...]) -> None:
    if unknown := [key for key in settings if key not in known]:
        keys = ", ".join(SHARED_KEYS + known)
        raise InputError(f"unknown key {unknown[0]!r}; the keys here are {keys}")


def _rule(name: str, rule: Any, problem: decision.Problem) -> Any:
    try:
        if isinstance(rule, list) and all(isinstance(row, list) for row in rule):
            rule = _numbers(rule, "rule")
        return checks.rule_table(rule, len(problem.outcomes), problem.actions)
    except InputError as error:
        raise InputError(f"in the rule {name!r}: {error}") from None


def _numbers(value: Any, key: str) -> Any:
    """The numbers in nested lists, reading text such as "1/3" and "5%" as well."""
    if isinstance(value, list):
        return [_numbers(item, key) for item in value]
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    try:
        text = str(value).strip()
        top, slash, bottom = (f"{text[:-1]}/100" if text.endswith("%") else text).partition("/")
        return float(top) / float(bottom if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise InputError(
            f'{key} has {value!r} where a number belongs; write it as 1500, 0.25, "1/4" or "25%"'
        ) from None
