"""`fit.save` and `sc.load`."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from typing import Any

from shrinkcast.errors import counted
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.reader import Reader
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.saved.document import damaged, read_document, write_document
from shrinkcast.saved.model_format import MODEL
from shrinkcast.saved.reader_format import READER
from shrinkcast.saved.table_format import (
    PARAMETERS,
    learned_effects,
    read_remembered,
    write_effects,
    write_remembered,
)


class SavedPrior:
    """What a fit learned, without its rows. Each method is that of `Fit`, and gives its answers.

    It knows the effects of the fit's levels and, where there are periods, each unit's latest
    state. Any other unit is new to it, even one that the fit had.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    def predict(self, *measured: Any, **keywords: Any) -> Fit:
        """Apply the prior to new rows, given as to the call that made it."""
        return self._fit.predict(*measured, **keywords)

    def forecast(self, *arguments: Any, **keywords: Any) -> Fit:
        """Each unit in a coming period, for a prior that was fitted with `unit` and `period`."""
        return self._fit.forecast(*arguments, **keywords)

    def parameters(self, level: float = 0.95) -> Any:
        """What was learned about the population, as a Polars table."""
        return self._fit.parameters(level)

    def value_of_test(self, se: Any, above: Any = None, below: Any = None) -> Any:
        """The expected gain from testing a new unit, and shipping it if it then looks better."""
        return self._fit.value_of_test(se, above, below)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the prior again, in today's format."""
        self._fit.save(path)

    def __repr__(self) -> str:
        fitted = fitted_table(self._fit)
        rows = counted(int(fitted.model.design.count.sum()), "row")
        return "\n".join(
            [f"Saved {fitted.model.name} prior, from {rows}.", *fitted.learned.describe()]
        )


def reader_of(prior: SavedPrior) -> Reader[Any]:
    """How the command learns which columns a prior was fitted to."""
    return fitted_table(prior._fit).reader


def save(fitted: FittedTable, path: str | PathLike[str]) -> None:
    model, reader = MODEL.write(fitted.model), fitted.training[1]
    remembered = write_remembered(fitted)
    if labelling := reader.labelling:
        # Names that have neither an effect nor a state are no part of what was learned.
        used = {
            level for own in learned_effects(fitted) for part in own.parts for level in part.levels
        }
        levels = [
            labels if level in used or len(labels) == 1 else {}
            for level, labels in enumerate(labelling.levels)
        ]
        units = labelling.units if remembered["latest_rows"] else labelling.units and {}
        reader = replace(reader, labelling=replace(labelling, units=units, levels=levels))
    learned = {"parameters": PARAMETERS.write(fitted.learned), "effects": write_effects(fitted)}
    write_document(path, learned | {"input": READER.write(reader), "model": model} | remembered)


def load(path: str | PathLike[str]) -> SavedPrior:
    """Read a prior that `fit.save` or `--save` wrote. The file is only data: no code is run.

    >>> import tempfile, shrinkcast as sc
    >>> fit = sc.shrink([-1.0, 0.2, 0.9, 2.5, 4.0, 1.1], [1, 0.5, 1, 2, 1, 0.7])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/prior.json")
    ...     saved = sc.load(f"{folder}/prior.json")
    >>> bool(saved.predict(3.0, 1.5).posterior.mean() == fit.predict(3.0, 1.5).posterior.mean())
    True
    """
    document = read_document(path)
    try:
        model, reader = MODEL.read(document["model"]), READER.read(document["input"])
        source = read_remembered(document, reader, PARAMETERS.read(document["parameters"]))
    except (LookupError, TypeError, ValueError, AttributeError, AssertionError) as error:
        raise damaged(path, f"a part is missing or wrong ({error!r})") from error
    return SavedPrior(Fit(source, reader, model))
