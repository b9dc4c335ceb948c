"""`shrinkcast decide`: solve the decision problem in a TOML file."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shrinkcast.decision.summary import Summary
    from shrinkcast.files.problem_toml import ProblemFile


def decide(problem: Path, /, *, regret: bool | None = None) -> None:
    """Find the minimax rule for a decision problem, and judge your own rules.

    The file gives `likelihood` (states × outcomes) and `loss` (states × actions), and optionally
    names, a `prior` and a section of `rules`. Or it names a standard `problem` and its size.

    Example: `shrinkcast decide examples/launch.toml --regret`

    Parameters
    ----------
    problem
        A TOML file that describes the problem.
    regret
        Minimise the largest regret instead of the largest risk. Overrides the file's `regret`.
    """
    from shrinkcast.files.problem_toml import read_problem

    given = read_problem(problem)
    _show(list(_answers(given, given.regret if regret is None else regret)))


def _answers(given: "ProblemFile", regret: bool) -> Iterator["Summary"]:
    """The minimax rule and, for tables, the Bayes rule, the risks and a verdict on each rule."""
    from shrinkcast.decision import Problem
    from shrinkcast.decision.summary import Summary, Table, label, measure, rule_table

    problem, solution, word = given.problem, given.problem.minimax(regret), measure(regret)
    if given.title:
        yield Summary([label(given.title)], [])
    yield solution.summary()
    if not isinstance(problem, Problem):
        return

    found = {"minimax": solution.rule}
    if given.prior is not None:
        found["Bayes"] = problem.bayes(given.prior)
        risk = problem.bayes_risk(given.prior, regret=regret)
        table = rule_table("Bayes rule", problem.outcomes, problem.actions, found["Bayes"])
        yield Summary([f"Bayes {word} under your prior: {risk:.6g}."], [table])

    rules = [*found.values(), *given.rules.values()]
    risks = [[f"{risk:.6g}" for risk in problem.risk(rule, regret=regret)] for rule in rules]
    header = ("state", *found, *map(label, given.rules))
    rows = list(zip(map(label, problem.states), *risks, strict=True))
    yield Summary([], [Table(f"{word.capitalize()} in each state", header, rows)])

    for name, rule in given.rules.items():
        better = problem.admissibility(rule).better_rule
        if better is None:
            yield Summary([f'"{label(name)}" is admissible: no rule dominates it.'], [])
        else:
            title = "A rule that is never worse, and sometimes better"
            table = rule_table(title, problem.outcomes, problem.actions, better)
            yield Summary([f'"{label(name)}" is inadmissible.'], [table])


def _show(sections: list["Summary"]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, emoji=False, highlight=False)
    # Rich would exit by itself on a closed pipe; a plain print leaves that to the caller.
    console.begin_capture()
    for sentences, tables in sections:
        if sentences:
            console.print(*sentences, sep="\n", end="\n\n")
        for title, header, rows in tables:
            columns = (Column(name, overflow="fold") for name in header)
            table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
            for row in rows:
                table.add_row(*row)
            console.print(title, style="bold")
            console.print(table)
            console.print()
    print(console.end_capture(), end="")
