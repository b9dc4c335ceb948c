"""Reading the table of comparisons as `Arms`, for a fit and for new tests."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.comparisons import COUNTS, compare, naming_rows
from shrinkcast.fit.inputs import Columns
from shrinkcast.fit.reader import Reader
from shrinkcast.fit.sources import Source
from shrinkcast.likelihoods.lifts import Arms
from shrinkcast.likelihoods.working_lifts import raw_log_lifts
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.groups import Groups

KEYWORDS = (*COUNTS, "test", "arm")


@dataclass(frozen=True)
class ReadArms:
    """Makes `Arms` from the table of comparisons."""

    def __call__(
        self,
        chunk: Chunk,
        columns: dict[str, Column],
        groups: Groups,
        covariates: Floats,
        first_row: int,
    ) -> Arms:
        """An arm is blank unless it and its control have trials, and its test has a success."""
        successes, trials, trials_next = (
            np.array([chunk.numbers(columns[f"{role} of {side}"]) for side in ("arm", "control")])
            for role in COUNTS
        )
        test = np.nan_to_num(chunk.numbers(columns["test"])).astype(np.intp)
        successes, trials = np.nan_to_num([successes, trials])
        estimate, se = raw_log_lifts(successes, trials, 0.5 * (successes == 0).any(axis=0))
        estimate[np.bincount(test, successes.sum(axis=0))[test] == 0] = np.nan
        se = np.where(np.isnan(estimate), np.nan, se)
        se_next = raw_log_lifts(successes * trials_next / trials.clip(1), trials_next, 0.5)[1]
        counts = {"successes": successes, "trials": trials, "trials_next": trials_next}
        return Arms(groups, covariates, first_row, estimate, se, se_next, test=test, **counts)


@dataclass(frozen=True, eq=False)
class LiftReader(Reader[Arms]):
    """Reads the table of comparisons, and makes one from the arms of new tests."""

    raw: Columns
    control: Any
    notes_on_tests: list[str]

    knows_units = False

    @property
    def notes(self) -> list[str]:
        return [*self.notes_on_tests, *super().notes]

    def for_new_rows(
        self, fitted: Source, /, *measured: Any, **given: Any
    ) -> tuple[Source, Reader[Arms]]:
        control, data = given.pop("control", self.control), given.get("data")
        if given.get("unit") is not None:
            raise InputError("lifts are named by test and arm, so predict takes no unit")
        of_arms = Reader(self.make_rows, KEYWORDS, self.raw, self.coding, self.grouping)
        source, reader = of_arms.for_new_rows(fitted, *measured, **given | {"data": data})
        lost = {"test", "arm"} & set(self.raw.values) - set(reader.columns.values)
        if data is not None and "arm" in lost - set(given) and control is not None:
            raise InputError("predict needs arm, to tell which row is the control")
        table, columns, pairs, _ = compare(source, reader.columns, control)
        new = replace(self, columns=columns, raw=reader.columns)
        with naming_rows(pairs[0]):
            new.grouping(table.whole(), columns.by)
            if columns.covariates:
                new.coding(table.whole(), columns.covariates)
        return table, new
