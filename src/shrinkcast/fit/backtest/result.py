"""The result of a backtest."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc

from shrinkcast.distributions.base import tails
from shrinkcast.errors import counted
from shrinkcast.fit.backtest.scores import PROBABILITIES, Record, Score, compare
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.numerics.arrays import Floats, Ints

METHODS = Score._fields[:3]
FORMATS = {"squared_error": (".3g", "+.2g", ".1g"), "coverage": (".1%", "+z.1%", ".1%")}
UNCLEAR = "no clear difference in"
KEY = "Means a unit, ± 1 standard error. High log scores and low errors are better."


class Backtest:
    """How a fit's forecasts fared on a later period, beside the naive forecast and a plug-in.

    Attributes:
        fit: The fit to the first period.
        units: How many units were scored.
        scores: A `Score` for each of `log_score`, `joint_log_score` (divided by `units`),
            `squared_error`, `weighted_error` (in naive variances) and `coverage`.
        notes: What the user should know, as sentences. They include the fit's.
    """

    def __init__(
        self,
        fit: Fit,
        records: Sequence[Record],
        naive_sd: Floats,
        level: float,
        plug_in: str,
        notes: list[str],
        clusters: Ints | None = None,
    ) -> None:
        self.fit, self.level, self.units = fit, level, naive_sd.size
        self.scores = compare(records, naive_sd, tails(level), clusters)
        self.notes = [*notes, *fit.notes]
        self.labels = dict(zip(METHODS, ("shrinkcast", "naive", f"{plug_in} plug-in"), strict=True))
        self._records = records

    def table(self) -> Any:
        """The scores as a Polars frame, with a row for each."""
        import polars as pl

        rows = [(name, *score) for name, score in self.scores.items()]
        return pl.DataFrame(rows, ["score", *Score._fields], orient="row").fill_nan(None)

    @cached_property
    def calibration(self) -> Any:
        """A Polars frame that has, for each `method` and `probability`, the share of later values
        `below` that quantile of their forecasts, and the share `inside` that central interval.
        """
        import polars as pl

        below, inside = np.hstack([record.calibration() for record in self._records])
        method = np.repeat(METHODS, PROBABILITIES.size)
        probability = np.tile(PROBABILITIES, len(METHODS))
        columns = {"method": method, "probability": probability, "below": below, "inside": inside}
        return pl.DataFrame(columns)

    def plot(self, ax: Any = None) -> Any:
        """Draw the calibration of the intervals on Matplotlib axes, and return those."""
        from shrinkcast.report.calibration import plot_calibration

        return plot_calibration(self, ax)

    def report(self, path: str | PathLike[str], title: str | None = None) -> None:
        """Write the scores, the plot and the notes as one self-contained HTML page."""
        from shrinkcast.report.calibration import write_backtest

        write_backtest(self, path, title)

    def _repr_html_(self) -> str:
        from shrinkcast.report.calibration import backtest_html

        return backtest_html(self)

    def findings(self) -> list[str]:
        """What was tested, a sentence for each comparison, and one on the intervals."""
        log, error = self.scores["log_score"], self.scores["squared_error"]
        prior = fitted_table(self.fit).model.name
        lines = [f"Backtest of the {prior} prior on {counted(self.units, 'unit')}."]
        for k, other in enumerate(("naive forecast", self.labels["plug_in"])):
            verdict = {1: "a better", -1: "a worse", 0: UNCLEAR}[log.clear_signs(self.units)[k]]
            change = error.change(k) if error.clear_signs(self.units)[k] else UNCLEAR
            lines.append(f"Against the {other}: {verdict} log score, {change} squared error.")
        return [*lines, _on_coverage(self.scores["coverage"].shrinkcast, self.level, self.units)]

    def cells(self) -> list[list[str]]:
        """The scores as text, under a row of headings."""
        rows = [["", "shrinkcast", "naive", "plug-in", "minus naive", "minus plug-in"]]
        for name, score in self.scores.items():
            of_mean, of_difference, of_se = FORMATS.get(name, ("z.3f", "+z.3f", ".3f"))
            differences = (
                f"{difference:{of_difference}}" + f" ± {se:{of_se}}" * (self.units > 1)
                for difference, se in score.differences
            )
            label = name.replace("_", " ").replace("coverage", f"{100 * self.level:g}% coverage")
            rows.append([label, *(f"{mean:{of_mean}}" for mean in score[:3]), *differences])
        return [[cell.replace("e-0", "e-") for cell in row] for row in rows]

    def __repr__(self) -> str:
        rows = self.cells()
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
        ]
        notes = (f"Note: {note}" for note in self.notes)
        return "\n".join([*self.findings(), "", *lines, "", KEY, *notes])


def _on_coverage(share: float, level: float, units: int) -> str:
    """By an exact binomial test at 5%.

    >>> _on_coverage(0.909, 0.95, 515)
    'The 95% intervals were too narrow: they held 90.9% of the later values.'
    """
    held = round(share * units)
    if min(bdtr(held, units, level), bdtrc(held - 1, units, level)) > 0.025:
        verdict = "were honest, to within chance"
    else:
        # A long table shows faults that are too small to matter.
        slightly = "slightly " * bool(abs(share - level) < 0.2 * (1 - level))
        verdict = f"were {slightly}{'too narrow' if share < level else 'wider than needed'}"
    return f"The {100 * level:g}% intervals {verdict}: they held {share:.1%} of the later values."
