"""From a saved prior, the options and the file to the keywords of `predict`."""

from dataclasses import asdict, replace
from typing import Any

from shrinkcast.cli import job
from shrinkcast.cli.options import Options, spelled
from shrinkcast.errors import InputError
from shrinkcast.files.header import Wanted
from shrinkcast.files.writing import check_destination
from shrinkcast.fit.inputs import Columns
from shrinkcast.fit.limits import ERRORS
from shrinkcast.fit.reader import Reader
from shrinkcast.saved.prior import load, reader_of


def prepare_with_prior(path: str, file: str, options: Options) -> job.Job:
    """A column that no option names is the one that the prior was fitted to."""
    job.check_outputs(options, [file, path])
    prior, given = load(path), job.given_in(asdict(options))
    reader = reader_of(prior)
    fitted = reader.given_columns
    form = job.form_of(_names(fitted, {}))
    labels = [key for key in ("period", "metric", "levels") if getattr(fitted, key)]
    for keyword in given.keys() - {*reader.keywords, *labels, *fitted.values, "unit", "control"}:
        raise InputError(f"{spelled(keyword)} does not go with {path}, which was fitted without it")

    names = _names(fitted, given)
    needed = {*given, *job.needed(names, form), "period", "metric"}
    wanted = {
        keyword: own if keyword in needed else replace(own, optional=True)
        for keyword, own in job.wanted_for(names, form).items()
    }
    described = _described(reader, options)
    table = job.read(file, options, wanted, [c for own in described.values() for c in own], given)
    if form not in (job.OBSERVATIONS, job.LIFTS):
        check_destination(options.output, rows=table.rows)
    keywords = given | job.found_in(table, wanted)
    for keyword, columns in described.items():
        found = [table.names[own.name] for own in columns if own.name in table.names]
        # Known units need none of these columns, so the library says which are missed.
        keywords |= {keyword: found} if found and len(found) == len(columns) else {}
    if form is not job.LIFTS and not reader.labelling:
        keywords["unit"] = keywords.get("unit") or job.first_column_if_free(table, distinct=False)
    return job.Job(form, prior.predict, table, keywords, options)


def _names(fitted: Columns, given: dict[str, Any]) -> dict[str, Any]:
    """The options that the fit would have had, replaced by those that are `given`."""
    columns = fitted.values | {key: getattr(fitted, key) for key in ("period", "metric")}
    names = {
        keyword: own.name if own.values is None or own.values.ndim else str(own.values)
        for keyword, own in ({"unit": fitted.unit} | columns).items()
        if own and not (keyword in ERRORS and given.keys() & {*ERRORS})
    }
    if given.keys() & {"low", "high"} and "low" in fitted.values:
        names |= {keyword: fitted.values[keyword].name for keyword in ("low", "high")}
    return names | given


def _described(reader: Reader[Any], options: Options) -> dict[str, list[Wanted]]:
    """The columns of covariates and labels, which may be absent unless an option names them."""
    fitted = reader.given_columns
    by = [column for column in fitted.by if column is not fitted.metric]
    found = {
        keyword: [Wanted(name, kind, not own) for name in own or [c.name for c in columns]]  # type: ignore[arg-type]
        for keyword, kind, own, columns in (
            ("covariates", "covariate", options.covariate, fitted.covariates),
            ("by", "group", options.by, by),
            ("levels", "label", options.levels, fitted.levels),
        )
    }
    # A few new rows may hold only categories that look like numbers.
    pairs = zip(reader.columns.covariates, reader.coding.categories, strict=True)
    text = {column.name for column, categories in pairs if categories}
    found["covariates"] = [
        replace(own, kind="label") if own.name in text else own for own in found["covariates"]
    ]
    return found
