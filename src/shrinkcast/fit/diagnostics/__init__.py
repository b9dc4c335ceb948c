"""Notes on the ways in which a table seems to break the model, each saying what to do."""

import operator
from typing import NamedTuple

import numpy as np

from shrinkcast.fit.chunk_posterior import ChunkModel
from shrinkcast.fit.columns import Chunk
from shrinkcast.fit.diagnostics import selection, signs
from shrinkcast.fit.diagnostics.repeated_names import NameSketch
from shrinkcast.fit.diagnostics.sample import Sample, checkable, has_sizes
from shrinkcast.fit.diagnostics.wording import in_groups
from shrinkcast.numerics.arrays import Bools, Ints
from shrinkcast.numerics.chunks import Chunks, fieldwise

NEARLY_INDEPENDENT = 0.99
SELECTED = (
    "The estimates look selected for significance{where}: many lie just beyond {threshold:g} "
    "standard errors from no effect, and few just short of it. Expect the true effects to be "
    "smaller than shown. Add the results that were left out, or {first}set selected={threshold:g} "
    "(--selected {threshold:g})."
)
FROM_COUNTS = (
    "The standard errors seem to be computed from the estimates{where}, as those of raw "
    "proportions or rates are, so a unit that was low by chance looks precise. Give the counts "
    "instead, to shrink_rates (--successes and --trials) or shrink_counts (--events and "
    "--exposure)."
)
FOLLOWS_ESTIMATE = (
    "The standard errors are nearly a function of the estimates{where}, so noise decides which "
    "units look precise. For proportions use shrink_rates (--successes and --trials); otherwise "
    "change to a scale on which they are not, such as logs, or Fisher's z for correlations."
)
TREND = (
    "Precise and noisy units differ in level{where}, and the fit does not allow for it. If that "
    "is real, as when better units are measured more, set precision_trend=True "
    "(--precision-trend). Do not if the estimates were selected, or if the standard errors were "
    "computed from them: for proportions, use shrink_rates."
)
SIZE_TREND = (
    "Units with large and small samples differ in level{where}, and the fit does not allow for it. "
    "If that is real, as when better units are measured more, set size_trend=True (--size-trend)."
)
TOO_ALIKE = (
    "The estimates vary far less than their standard errors imply{where}. Check that the column "
    "holds standard errors in the estimates' units, not standard deviations or interval widths, "
    "and that the estimates were not smoothed already. If their errors are correlated, give cov."
)
BROKEN_ASSUMPTIONS = {
    SELECTED: "the estimates look selected for significance{where}, which biases them",
    FROM_COUNTS: "the standard errors seem to be computed from the estimates{where}",
    FOLLOWS_ESTIMATE: "the standard errors are nearly a function of the estimates{where}",
    TOO_ALIKE: "the estimates vary far less than their standard errors imply{where}",
}
"""The notes that void the guarantee, and why. It holds for any true values, so a trend does not."""


class Diagnosis(NamedTuple):
    """What the checks found in a table."""

    notes: list[str]
    broken: list[str]
    """A clause for each of the theorem's assumptions that the table seems to break."""
    at_fault: Bools
    """For each group, whether it breaks one."""


def diagnose(chunks: Chunks[Chunk], chunk_model: ChunkModel) -> Diagnosis:
    """Run the checks, in two passes.

    >>> import shrinkcast as sc
    >>> sc.shrink([5.1, 4.9, 5.0, 5.2, 4.8, 5.0], se=3).notes[0][:62]
    'The estimates vary far less than their standard errors imply. '
    """
    reader = chunk_model.reader
    # With periods or metrics a unit has many rows, and any true repeat was refused.
    unit = None if reader.columns.period or reader.columns.metric else reader.columns.unit

    def survey(chunk: Chunk) -> tuple[Ints, bool, NameSketch]:
        part = chunk_model(chunk)
        return checkable(part), has_sizes(part.rows), NameSketch.of(chunk, unit, part.rows.groups)

    sizes, sized, names = chunks.reduce(survey, fieldwise(np.add, operator.or_, operator.add))
    found: dict[str, Ints] = {}
    likelihood, details = chunk_model.model.likelihood, {}
    if sizes.any():
        # A group with nothing to test gives 0/0, and NaN is never significant.
        with np.errstate(all="ignore"):
            sample = Sample.of(chunks.map(reader), sizes, chunk_model.model)
            findings = {SIZE_TREND: signs.trend(sample)} if sized else _findings(sample)
        # A pooled variance that is too large by chance leaves too little spread, and is no fault.
        if getattr(likelihood, "errors", None) in ("plugin", "integrate"):
            findings.pop(TOO_ALIKE, None)
        found = {note: groups for note, groups in findings.items() if groups is not None}
        if SELECTED in found:
            from shrinkcast.likelihoods.selected import ROUNDING

            threshold, least = selection.likeliest_threshold(sample, found[SELECTED])
            short = least < (1 - ROUNDING) * threshold
            details = {"threshold": threshold, "first": "keep only the rows beyond it and " * short}
        if (given := getattr(likelihood, "threshold", None)) is not None:
            # Selection itself ties the estimates to their standard errors.
            higher = SELECTED in found and given < (1 - ROUNDING) * threshold
            kept = [FROM_COUNTS, SELECTED] if higher else [FROM_COUNTS]
            found = {note: groups for note, groups in found.items() if note in kept}
    labels = list(reader.grouping.places)
    diagnosis = Diagnosis(names.notes(chunks, unit), [], np.zeros(len(labels), dtype=bool))
    for note, groups in found.items():
        where = in_groups(groups, labels)
        diagnosis.notes.append(note.format(where=where, **details))
        if note in BROKEN_ASSUMPTIONS:
            diagnosis.broken.append(BROKEN_ASSUMPTIONS[note].format(where=where))
            diagnosis.at_fault[groups if groups.size else slice(None)] = True
    return diagnosis


def _findings(sample: Sample) -> dict[str, signs.Finding]:
    """One fault can set off several tests, so each is reported only where no earlier one is."""
    counts = signs.hidden_counts(sample)
    # Whole counts put z on a lattice with a least value, which looks like a threshold.
    elsewhere = _apart_from(selection.at_any_threshold(sample), counts)
    edge = _apart_from(selection.at_hard_edge(sample), counts)
    usual = selection.at_usual_threshold(sample)
    either = [groups for groups in (usual, elsewhere, edge) if groups is not None]
    selected = np.unique(np.concatenate(either)) if either else None
    if sample.weight.min() < NEARLY_INDEPENDENT:  # The other tests take no account of the weights.
        return {SELECTED: selected}
    found = {SELECTED: selected, FROM_COUNTS: counts}
    if counts is None:
        found[FOLLOWS_ESTIMATE] = _apart_from(signs.se_follows_estimate(sample), selected)
    # Each of those makes a trend of its own, and to follow that trend would do harm.
    if all(groups is None for groups in found.values()):
        trend = signs.trend(sample)
        binomial = trend is not None and signs.binomial_explains_trend(sample)
        found[FROM_COUNTS if binomial else TREND] = trend
    found[TOO_ALIKE] = _apart_from(signs.too_little_spread(sample), selected)
    return found


def _apart_from(finding: signs.Finding, cause: signs.Finding) -> signs.Finding:
    """What is left of a finding outside the groups in which another explains it."""
    if finding is None or cause is None:
        return finding
    left = np.setdiff1d(finding, cause)
    return left if left.size else None
