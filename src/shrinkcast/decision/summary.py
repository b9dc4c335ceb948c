"""A solution in words and small tables, for the terminal and the notebook."""

from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from shrinkcast.numerics.arrays import Floats
from shrinkcast.printable import printable

ROWS_SHOWN = 12
INVISIBLE_CHANCE = 1e-9


class Table(NamedTuple):
    """Rows of printable text under a heading."""

    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]

    def shortened(self) -> "Table":
        """The first and last rows, around one that counts the rest."""
        hidden, half = len(self.rows) - ROWS_SHOWN, ROWS_SHOWN // 2
        if hidden <= 1:
            return self
        marker = (f"… {hidden:,} more", *[""] * (len(self.header) - 1))
        return self._replace(rows=[*self.rows[:half], marker, *self.rows[-half:]])


class Summary(NamedTuple):
    """Sentences, then tables."""

    sentences: list[str]
    tables: list[Table]

    def as_text(self) -> str:
        """Plain text, with long tables shortened."""
        lines = list(self.sentences)
        for title, header, rows in (table.shortened() for table in self.tables):
            widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
            lines += ["", title]
            lines += ["  " + "  ".join(map(str.ljust, r, widths)).rstrip() for r in [header, *rows]]
        return "\n".join(lines)

    def as_html(self) -> str:
        """Escaped HTML, with long tables shortened."""

        def row(tag: str, cells: Sequence[str]) -> str:
            inner = (f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)
            return f"<tr>{''.join(inner)}</tr>"

        parts = [f"<p>{escape(' '.join(self.sentences))}</p>"]
        for title, header, rows in (table.shortened() for table in self.tables):
            body = "".join(row("td", cells) for cells in rows)
            parts.append(
                f"<table><caption>{escape(title)}</caption>"
                f"<thead>{row('th', header)}</thead><tbody>{body}</tbody></table>"
            )
        # The classes stop a notebook from typesetting names that hold dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def label(name: Any) -> str:
    """A name or number as one line of text, with control characters spelled out.

    >>> label(0.1 + 0.2), label((1, 0.5)), label("a\\tb")
    ('0.3', '(1, 0.5)', 'a\\\\tb')
    """
    if isinstance(name, tuple | list):
        return f"({', '.join(map(label, name))})"
    text = f"{name:.6g}" if isinstance(name, float) else str(name)
    return printable(text)


def measure(regret: bool) -> str:
    """The word for what is being averaged."""
    return "regret" if regret else "risk"


def tidy(values: Floats) -> list[Any]:
    """Numbers for display, with what is only rounding around zero set to zero."""
    return np.where(np.abs(values) > 1e-7 * np.abs(values).max(), values, 0).tolist()


def chosen_actions(chances: Floats, actions: Sequence[Any]) -> dict[Any, float]:
    """The actions that one row of a rule can take, with their chances."""
    possible = np.flatnonzero(chances > INVISIBLE_CHANCE).tolist()
    return {actions[a]: float(chances[a]) for a in possible}


def rule_table(
    title: str, outcomes: Sequence[Any], actions: Sequence[Any] | None, rule: Floats
) -> Table:
    """What to do after each outcome. A run of outcomes with the same action shares a row."""
    if actions is None:
        advice = [label(action) for action in tidy(rule)]
    else:
        advice = [_mixture(chosen_actions(chances, actions)) for chances in rule]
    starts = [x for x, text in enumerate(advice) if x == 0 or text != advice[x - 1]]
    rows: list[tuple[str, ...]] = []
    for start, stop in zip(starts, [*starts[1:], len(advice)], strict=True):
        if stop - start > 3:
            rows.append((f"{label(outcomes[start])} … {label(outcomes[stop - 1])}", advice[start]))
        else:
            rows += [(label(outcome), advice[start]) for outcome in outcomes[start:stop]]
    return Table(title, ("outcome", "action"), rows)


def prior_table(kind: str, atoms: Sequence[Any], weights: Floats) -> Table:
    """The atoms of a least favourable prior that carry weight."""
    held = np.flatnonzero(weights > INVISIBLE_CHANCE).tolist()
    rows: list[tuple[str, ...]] = [(label(atoms[i]), f"{weights[i]:.4g}") for i in held]
    return Table("Least favourable prior", (kind, "weight"), rows)


def _mixture(chances: dict[Any, float]) -> str:
    if len(chances) == 1:
        return label(*chances)
    return " or ".join(f"{label(a)} ({100 * chance:.4g}%)" for a, chance in chances.items())
