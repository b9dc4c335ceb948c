"""A fit's notes for someone who did not run it: the findings, without the advice on options."""

import re
from collections.abc import Iterable

from shrinkcast.model.notes import FORECAST, UNSEEN, UNSEEN_COUNTS

QUOTED = r"""(?<!\w)'.*?'(?!\w)|".*?\""""
"""A user's own names, which are left as they are."""
ADVICE = re.compile(r"\w[=_(]|--\w|^(Add|Check|Give|To keep|Use)\b|, (give|use) ")
ON_BLANK_ROWS = tuple(note.removeprefix("{rows}") for note in (FORECAST, UNSEEN, UNSEEN_COUNTS))
"""The page says the same with the rows' names."""
LAY_TERMS = {
    "got its posterior": "got that unit's shrunk estimate",
    "got the prior of a new unit": "got what is expected of a new unit",
    "'s prior has no heavy tails": " does not allow for outliers",
    "the naive forecast": "their usual intervals",
    "no finite mean or sd": "no best estimate",
    "no finite sd, and perhaps no mean": "a very wide range, and perhaps no best estimate",
    "leave the distribution of an unseen one with heavy tails": "say little about a new one",
    ", or a flat prior": ", or was told not to shrink",
    "on the prior's shape": "on the model's assumptions",
    "on the prior": "on the model's assumptions",
    "Where a raw rate is shown for such a row, it is that of the range's middle, or of its only "
    "end.": "Such a row has no raw number, so the range of its rate is shown instead.",
    "two-sided p <": "a p-value under",
    "the stabilised scale is biased": "the approximation that was used is biased",
    "got a pooled variance": "got a noise level learned from all the units",
    "with slopes learned": "with effects learned",
    "only censored counts": "only ranges for counts",
    "differ in level": "differ on average",
    "Under this prior": "In this model",
    "under this prior": "in this model",
    "unit (column": "the names (column",
    "covariates": "background values",
    "covariate": "column",
}


def lay_notes(notes: Iterable[str]) -> list[str]:
    """Each note up to its first sentence of advice, in a reader's words.

    >>> lay_notes(["Under this prior 'log_x' is odd. It matters. Set df=3 (--df). Or not."])
    ["In this model 'log_x' is odd. It matters."]
    """
    terms = re.compile("|".join([QUOTED, *map(re.escape, LAY_TERMS)]))
    return [
        terms.sub(lambda found: LAY_TERMS.get(found[0], found[0]), _finding(note))
        for note in notes
        if not note.endswith(ON_BLANK_ROWS)
    ]


def _finding(note: str) -> str:
    masked = re.sub(QUOTED, lambda found: "'" * len(found[0]), note)
    for sentence in re.finditer(r"(?<=\. )[A-Z].*?(\.(?= [A-Z])|$)", masked):
        if ADVICE.search(sentence[0]):
            return note[: sentence.start() - 1]
    return note
