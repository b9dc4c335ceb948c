"""Shrink the relative lifts of the arms of many A/B tests."""

from typing import Any

from shrinkcast.errors import InputError
from shrinkcast.fit.arms import LiftReader, ReadArms
from shrinkcast.fit.coding import Coding, Grouping
from shrinkcast.fit.comparisons import compare, naming_rows
from shrinkcast.fit.default_prior import prior_or_default
from shrinkcast.fit.inputs import gather
from shrinkcast.fit.reader import FLAT
from shrinkcast.fit.result import Fit
from shrinkcast.likelihoods.lifts import fit_lifts
from shrinkcast.model.prior import Prior
from shrinkcast.progress import progress


@progress("Fitting")
def shrink_lifts(
    successes: Any,
    trials: Any,
    trials_next: Any = None,
    *,
    test: Any = None,
    arm: Any = None,
    control: Any = "control",
    data: Any = None,
    covariates: Any = None,
    by: Any = None,
    prior: Prior | None = None,
) -> Fit:
    """Estimate each arm's lift over its control, from the counts of many A/B tests.

    A lift is the arm's rate over its control's, less 1, so 0.05 means +5% and 0 is no effect. The
    result has a row for each arm that is not a control. The logs of the ratios share the prior of
    `shrink`, heavy tails included. Within a test they share the control's error, and their true
    values have a correlation that is learned from the table.

    Args:
        successes: Each arm's successes, the controls' too, or the name of their column.
        trials: Each arm's trials.
        trials_next: Those of a repeat of the test, for the forecast. The default is `trials`.
        test: The test that each row belongs to.
        arm: Each arm's name within its test. Without it, a test's first row is its control.
        control: The name of the controls in `arm`, or None for each test's first row.
        data: A table, as for `shrink`. It is held in memory.
        covariates: Columns that the lifts may depend on. Those of the controls are not read.
        by: A column or columns whose groups are fitted separately. Each has its own controls.
        prior: One of `shrinkcast.priors`, for the logs of the ratios.

    >>> clicks = [50, 55, 48, 47, 61, 66, 40, 38, 52, 58, 45, 44, 70, 75, 50, 150]
    >>> tests = [row // 2 for row in range(16)]
    >>> fit = shrink_lifts(clicks, 1000, test=tests, arm=["control", "new"] * 8)
    >>> bool(1.5 < fit.posterior.mean()[-1] < 2)
    True
    >>> fit.predict([50, 50, 80], 1000).posterior.prob_best().round().tolist()
    [0.0, 1.0]
    """
    values = {"successes": successes, "trials": trials, "test": test}
    for keyword in (keyword for keyword, given in values.items() if given is None):
        raise InputError(f"{keyword} is needed: give its values, or a column of data=")
    if arm is None and control not in (None, "control"):
        raise InputError("control is the name of an arm, so it needs arm")
    control = None if arm is None else control
    values |= {"arm": arm, "trials_next": trials_next}
    whole, raw = gather(data, values, covariates, by)
    source, columns, pairs, notes = compare(whole, raw, control)
    with naming_rows(pairs[0]):
        coding = Coding(source.chunks, columns.covariates)
        grouping = Grouping(source.chunks, columns.by)
        keywords = ("lift", "trials", "trials_next")
        reader = LiftReader(ReadArms(), keywords, columns, coding, grouping, raw, control, notes)
        arms = reader(source.whole())
    return Fit(source, reader, fit_lifts(prior_or_default(prior, FLAT), arms))
