"""`shrinkcast decide`: solve the decision problem in a TOML file."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shrinkcast.decision import Problem
    from shrinkcast.decision.summary import Summary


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
    from shrinkcast.decision import Problem
    from shrinkcast.decision.summary import Summary, label
    from shrinkcast.files.problem_toml import read_problem

    given = read_problem(problem)
    regret = given.regret if regret is None else regret
    solution = given.problem.minimax(regret)
    sections = [Summary([label(given.title)], [])] if given.title else []
    sections.append(solution.summary())
    if isinstance(given.problem, Problem):
        compared = [("minimax", solution.rule)]
        if given.prior is not None:
            compared.append(("Bayes", given.problem.bayes(given.prior)))
            sections.append(_bayes_section(given.problem, given.prior, regret))
        sections.append(_risk_section(given.problem, [*compared, *given.rules.items()], regret))
        sections += _verdicts(given.problem, given.rules)
    _show(sections)


def _bayes_section(problem: "Problem", prior: list[float], regret: bool) -> "Summary":
    from shrinkcast.decision.summary import Summary, measure, rule_table

    risk = problem.bayes_risk(prior, regret=regret)
    table = rule_table("Bayes rule", problem.outcomes, problem.actions, problem.bayes(prior))
    return Summary([f"Bayes {measure(regret)} under your prior: {risk:.6g}."], [table])


def _risk_section(problem: "Problem", rules: list[tuple[str, Any]], regret: bool) -> "Summary":
    from shrinkcast.decision.summary import Summary, Table, label, measure

    risks = [problem.risk(rule, regret=regret) for _, rule in rules]
    rows = [
        (label(state), *(f"{risk[position]:.6g}" for risk in risks))
        for position, state in enumerate(problem.states)
    ]
    header = ("state", *(label(name) for name, _ in rules))
    return Summary([], [Table(f"{measure(regret).capitalize()} in each state", header, rows)])


def _verdicts(problem: "Problem", rules: dict[str, Any]) -> Iterator["Summary"]:
    from shrinkcast.decision.summary import Summary, label, rule_table

    for name, rule in rules.items():
        verdict = problem.admissibility(rule)
        if verdict.better_rule is None:
            yield Summary([f'"{label(name)}" is admissible: no rule dominates it.'], [])
        else:
            title = "A rule that is never worse, and sometimes better"
            table = rule_table(title, problem.outcomes, problem.actions, verdict.better_rule)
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
