"""HTML from the templates in this package. Every value is escaped on its way in."""

from functools import cache
from os import PathLike
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from shrinkcast._version import __version__
from shrinkcast.files.atomic import atomic_write
from shrinkcast.report.text import BLANK, chance, exactly, percent, plain


@cache
def environment() -> Environment:
    """A page extends `page.html`; `parts.html` has macros for tables, figures and notes."""
    jinja = Environment(
        loader=PackageLoader("shrinkcast.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters |= {each.__name__: each for each in (chance, exactly, percent, plain)}
    jinja.filters["commas"] = "{:,}".format
    jinja.globals |= {"version": __version__, "blank": BLANK}
    return jinja


def render(template: str, **values: Any) -> str:
    return environment().get_template(template).render(values)


def write_page(path: str | PathLike[str], template: str, **values: Any) -> None:
    """Write a whole page, or leave `path` as it was."""
    page = render(template, **values)
    with atomic_write(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
