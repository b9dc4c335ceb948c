"""The result of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np

from shrinkcast.distributions.base import Distribution, distribution_of, tails
from shrinkcast.fit.chunk_posterior import result_names
from shrinkcast.fit.columns import Chunk
from shrinkcast.fit.diagnostics.named_rows import blank_rows, outlier_notes
from shrinkcast.fit.fitted_table import FittedTable, Training
from shrinkcast.fit.ratio_note import ratio_notes
from shrinkcast.fit.reader import Reader
from shrinkcast.fit.sources import Source
from shrinkcast.fit.subtables import free_name, some_rows
from shrinkcast.fit.trend_note import trend_notes
from shrinkcast.model.claims import Status, unproved
from shrinkcast.model.fitted import FittedPrior
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.progress import progress

NEW_ROWS = unproved("The guarantee is about the rows of a fit, and these are new rows.")


@dataclass(frozen=True, eq=False)
class Guarantee:
    """Whether a theorem says that the fit is no worse than the raw numbers.

    The claim is about the covered rows as a whole, on average over the noise. `reason` gives the
    loss in words.
    """

    status: Status
    """For the estimates: "proved", "approximate" or "none"."""
    forecasts: Status
    """The same for the joint forecast of the next measurements, by its log score."""
    covers: Bools
    """For each row, whether the claim includes it."""
    reason: str

    @property
    def holds(self) -> bool:
        """Whether the status of the estimates is "proved"."""
        return self.status == "proved"

    def __repr__(self) -> str:
        return f"Guarantee ({self.status}): {self.reason}"


class Fit:
    """Shrunk estimates and forecasts for a table. Everything is computed when first asked for.

    >>> import shrinkcast as sc
    >>> fit = sc.shrink([-1.0, 0.2, 0.9, 2.5, 4.0, 1.1], 1, se_next=2)
    >>> (fit.predictive.var() - fit.posterior.var()).round(9).tolist()
    [4.0, 4.0, 4.0, 4.0, 4.0, 4.0]
    >>> fit.table().columns[3:]  # doctest: +NORMALIZE_WHITESPACE
    ['shrunk', 'shrunk_sd', 'shrunk_low', 'shrunk_high', 'next_sd', 'next_low', 'next_high',
     'prob_positive', 'rank']
    """

    def __init__(
        self,
        source: Source,
        reader: Reader[Any],
        model: FittedPrior,
        training: Training | None = None,
    ) -> None:
        self._fitted = FittedTable(source, reader, model, training)

    @cached_property
    def posterior(self) -> Distribution:
        """The distribution of the true values."""
        return distribution_of(self._fitted.whole.posterior)

    @cached_property
    def predictive(self) -> Distribution:
        """The distribution of the next measurements."""
        return distribution_of(self._fitted.whole.predictive)

    def predict(self, *measured: Any, **keywords: Any) -> Fit:
        """Apply the fit to new rows, given as to the call that made it.

        A row whose `unit` is named in the fit (in the same `by` group) gets that unit's
        posterior, updated by the row's value if it has one, and needs no covariates or `by`.
        Any other row is a new unit. With no arguments there is one unseen unit for each group,
        at the fit's average covariates. With `levels`, `period` or `metric`, a row uses what the
        fit knows of its labels, and other labels are new. For estimates, `cov` gives the new rows
        correlated errors, as when the arms of a test share a control.

        The result has a `posterior`, a `predictive`, a `table` and `notes` for those rows.

        >>> import shrinkcast as sc
        >>> fit = sc.shrink([-3, -2, -1, 0, 1, 2, 3], 1, unit=list("abcdefg"))
        >>> bool(0 < fit.predict([2.5], [1.5]).posterior.mean()[0] < 2.5)
        True
        >>> fit.predict(unit=["a", "g"]).posterior.mean().round().tolist()
        [-3.0, 3.0]
        """
        training = fitted_source, fitted_reader = self._fitted.training
        source, reader = fitted_reader.for_new_rows(fitted_source, *measured, **keywords)
        predicted = Fit(source, reader, self._fitted.model, training)
        # One pass now, so that bad rows are refused by this call.
        predicted._fitted.posteriors.reduce(lambda part: 0)
        return predicted

    def forecast(self, se_next: Any = None, steps: int = 1, **size_next: Any) -> Fit:
        """Each unit in a coming period, for a fit with `unit` and `period`.

        The result is like that of `predict`, with a row for each unit and metric. Its `posterior`
        is of the true values in that period, and its `predictive` of their measurements. A unit
        keeps the levels and covariates of its latest row, but a covariate that rises steadily with
        the period, such as an age, goes on rising. To give other values, use `predict`.

        Args:
            se_next: The standard errors of those measurements: a number, one for each row of the
                result, or a column, whose latest value is taken. The default is the unit's latest.
                For counts and means, give `trials_next`, `exposure_next` or `n_next` instead.
            steps: How far after the last period with data, in median gaps between periods.

        >>> import shrinkcast as sc
        >>> x = [1.0, 1.4, 0.9, 5.2, 4.7, 5.1, 3.1, 2.8, 3.0]
        >>> fit = sc.shrink(x, 0.3, unit=list("aaabbbccc"), period=[2021, 2022, 2023] * 3)
        >>> coming = fit.forecast().table()
        >>> coming["period"].to_list(), coming["shrunk"].round().to_list()
        ([2024, 2024, 2024], [1.0, 5.0, 3.0])
        """
        from shrinkcast.fit.forecast import coming_rows

        return self.predict(**coming_rows(self._fitted, se_next, steps, size_next))

    def parameters(self, level: float = 0.95) -> Any:
        """What was learned about the population, as a table: `term`, `estimate`, `low` and `high`.

        Each has a posterior median (for an sd, a mode) and an interval at `level`. `mean` is the
        average true value where every covariate is 0 and every category is its most common one, and
        `sd` is that of the true values about their centre. Each covariate has its slope, which for
        rates, counts and ratios is a factor, and each level its `sd(name)`. A term that the table
        cannot estimate is blank. With `by` or `metric`, each group has its own rows.

        >>> import shrinkcast as sc
        >>> x = [8.1, 9.7, 12.2, 10.4, 7.5, 11.6, 13.0, 9.1, 10.9, 7.7]
        >>> learned = sc.shrink(x, 0.5).parameters()
        >>> learned["term"].to_list(), learned["estimate"].round().to_list()
        (['mean', 'sd'], [10.0, 2.0])
        """
        return some_rows(self._fitted.training[0], [], np.arange(0), self._fitted.parameters(level))

    def save(self, path: str | PathLike[str]) -> None:
        """Write what was learned, and none of the rows, as JSON that `sc.load` reads."""
        from shrinkcast.saved.prior import save

        save(self._fitted, path)

    def effects(self, name: str | None = None, level: float = 0.95) -> Any:
        """The shrunk effects of one of the fit's `levels`, as a table with a row for each label.

        An effect is how far the label moves its rows' true values, given the other levels and the
        covariates. It is in the estimates' units; for rates it is in log odds, and for counts in
        the log of the rate. `rows` counts the label's measured rows, and `effect_low` and
        `effect_high` are an interval at `level`. With a single level, `name` can be left out.

        >>> import shrinkcast as sc
        >>> x = [1.0, 1.4, 0.9, 5.2, 4.7, 5.1, 3.1, 2.8, 3.0]
        >>> effects = sc.shrink(x, 0.3, levels={"shop": list("aaabbbccc")}).effects("shop")
        >>> effects["shop"].to_list(), effects["effect"].round().cast(int).to_list()
        (['a', 'b', 'c'], [-2, 2, 0])
        """
        from shrinkcast.fit.level_effects import effects_table

        return effects_table(self._fitted, name, level)

    @progress("Choosing")
    def select(self, above: Any = None, below: Any = None, fdr: float = 0.1) -> Bools:
        """Whether to pick each row, so that about `fdr` of each group's picks are false, or fewer.

        A pick is false unless its true value is strictly beyond the threshold. Each row gets a
        chance of being false, under a prior that lets true values lie exactly at the threshold
        (Stephens, 2017). Rows are taken from the surest, for as long as those chances average no
        more than `fdr` and the next row is more likely right than wrong.

        Args:
            above: The threshold, in the units of the results: a number, or one for each row. The
                default is no effect, which is 0, or 1 for ratios. Rates and counts have none.
            below: In place of `above`, to pick low values.
            fdr: The false discovery rate.

        >>> import shrinkcast as sc
        >>> fit = sc.shrink([-1.2, 0.3, 5.1, 1.4, -0.6, 4.4, 0.1, -4.8], 1)
        >>> fit.select(above=0).nonzero()[0].tolist(), fit.select(below=0).nonzero()[0].tolist()
        ([2, 5], [7])
        """
        from shrinkcast.fit.choosing.selection import select

        return select(self._fitted, above, below, fdr)

    def value_of_test(self, se: Any, above: Any = None, below: Any = None) -> Any:
        """The expected gain from testing a new unit, and shipping it if it then looks better.

        It is E max(E[μ | x] − above, 0), for a unit like that of `predict()` and a measurement x.
        So it is measured against not shipping, which is taken to be worth `above`. Less its value
        at `se=math.inf`, it is the expected value of sample information (Raiffa and Schlaifer,
        1961). For ratios and lifts the gain is in their logs, and so is about a relative gain.

        Args:
            se: The test's standard error, or an array of them. For rates and counts, its trials
                or exposure.
            above: What a unit must be worth to ship, as in `select`.
            below: In its place, if low values are the better ones.

        Returns:
            A value for each `se`. With `by` or `metric` there is a last axis for the groups, in
            the order of the rows of `predict().table()`.

        >>> import shrinkcast as sc
        >>> fit = sc.shrink([0.3, -0.8], 1, prior=sc.priors.Normal(0, 1))
        >>> fit.value_of_test([2, 1, 0.1]).round(3)  # 1/√(2π (1 + se²))
        array([0.178, 0.282, 0.397])
        """
        from shrinkcast.fit.choosing.value_of_test import value_of_test

        return value_of_test(self.predict()._fitted, se, above, below)

    @cached_property
    def guarantee(self) -> Guarantee:
        """What is proved about this fit, and for which rows."""
        status, forecasts, reason = NEW_ROWS if self._fitted.new else self._fitted.model.claim
        at_fault = np.zeros(len(self._fitted.reader.grouping.places), dtype=bool)
        if status != "none" and (diagnosis := self._fitted.diagnosis).broken:
            at_fault, broken = diagnosis.at_fault, ", and ".join(diagnosis.broken)
            status, forecasts, reason = unproved(
                f"The table breaks the theorem's assumptions: {broken}."
            )
        covers = np.concatenate(
            self._fitted.posteriors.reduce(
                lambda part: [part.covers & ~part.rows.groups.broadcast(at_fault)]
            )
        )
        share = f"covers {covers.sum():,} of {covers.size:,} rows."
        if status != "none" and not covers.all():
            reason = f"{reason} It {share}"
        elif status == "none" and covers.any():
            reason = f"{reason} In the other groups, the prior's guarantee {share}"
        return Guarantee(status, forecasts, covers, reason)

    @cached_property
    def notes(self) -> list[str]:
        """What the user should know about this table, as sentences."""
        fitted = self._fitted
        if fitted.new:
            from shrinkcast.fit.diagnostics.predicted import predicted_notes

            return predicted_notes(fitted)
        model, rows = fitted.model, fitted.source.chunks.map(fitted.reader)
        of_model = [
            *model.notes(partial(blank_rows, fitted)),
            *trend_notes(model),
            *ratio_notes(fitted),
            *model.likelihood.notes(rows, model.design),
        ]
        return [*fitted.reader.notes, *of_model, *fitted.diagnosis.notes, *outlier_notes(fitted)]

    @property
    def error_saved(self) -> float:
        """An unbiased estimate of the share of Σ ((x − μ)/se)² that shrinking saved.

        It is Stein's (1981) estimate. Being unbiased, it can fall below 0 or pass 1. It is
        NaN for counts, for new rows, and when a note finds that the table breaks its assumptions.
        """
        return self._fitted.totals.error_saved

    @cached_property
    def result_names(self) -> dict[str, str]:
        """The name that each result has in the table, where an input column may have taken it."""
        return result_names(self._fitted.source.names, self._fitted.model.likelihood.signed)

    @progress("Making the table")
    def table(
        self, level: float = 0.95, above: Any = None, below: Any = None, fdr: float | None = None
    ) -> Any:
        """The input's rows and columns, in a table of its kind, with the results added.

        `shrunk`, `shrunk_sd`, `shrunk_low` and `shrunk_high` describe the true value, and
        `next_sd`, `next_low` and `next_high` the next measurement, with intervals at `level`.
        `rank` is the expected rank within the group, 1 being the highest. Given `above`, `below` or
        `fdr`, a last column `selected` has the picks of `select`.
        """
        ends, names, rule = tails(level), self.result_names, None
        if any(given is not None for given in (above, below, fdr)):
            from shrinkcast.fit.choosing.selection import Selection, as_boolean

            rule = Selection.of(self._fitted, above, below, fdr)
            names = names | {"selected": free_name("selected", self._fitted.source.names)}
        chunk_model, reference = self._fitted.chunk_model, self._fitted.rank_reference

        def results(chunk: Chunk) -> dict[str, Floats]:
            part = chunk_model(chunk)
            columns = part.results(ends, reference)
            if rule:
                columns["selected"] = rule(part).astype(float)
            return {name: columns[result] for result, name in names.items()}

        table = self._fitted.source.extended(list(names.values()), results)
        return as_boolean(table, names["selected"]) if rule else table

    @property
    def target_weights(self) -> Floats:
        """The posterior weight of each prior in a `Mixture`: equation (41) of the paper."""
        return self._fitted.model.target_weights

    def plot(self, kind: str = "estimates", **options: Any) -> Any:
        """Draw the fit on Matplotlib axes: see `shrinkcast.report.plots.plot_fit`."""
        from shrinkcast.report.plots import plot_fit

        return plot_fit(self, kind, **options)

    def report(self, path: str | PathLike[str], **options: Any) -> None:
        """Write one self-contained HTML page: see `shrinkcast.report.page.write_report`."""
        from shrinkcast.report.page import write_report

        write_report(self, path, **options)

    def _repr_html_(self) -> str:
        from shrinkcast.report.notebook import fit_html

        return fit_html(self)

    def __repr__(self) -> str:
        lines = self._fitted.describe()
        lines += [] if self._fitted.new else self._fitted.learned.describe()
        return "\n".join([*lines, repr(self.guarantee), *(f"Note: {note}" for note in self.notes)])


def fitted_table(fit: Fit) -> FittedTable:
    """The one way in which the rest of the package reaches behind a fit."""
    return fit._fitted
