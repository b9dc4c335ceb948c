"""The file around a saved prior: its text, its version and its checksum."""

from __future__ import annotations

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

from shrinkcast._version import __version__
from shrinkcast.errors import InputError
from shrinkcast.files.atomic import atomic_write

FORMAT, VERSION = "shrinkcast prior", 1
MOST_BYTES = 2_000_000_000


def write_document(path: str | PathLike[str], content: dict[str, Any]) -> None:
    document = {"format": FORMAT, "format_version": VERSION, "written_by": __version__} | content
    document["checksum"] = _checksum(json.dumps(document, allow_nan=False))
    # A lone surrogate in a label has no UTF-8, but its escape is JSON's own.
    text = f"{_laid_out(document, '')}\n".encode(errors="backslashreplace")
    if len(text) > MOST_BYTES:
        raise InputError(f"this fit is too large to save: the limit is {MOST_BYTES:,} bytes")
    with atomic_write(path) as temporary:
        temporary.write_bytes(text)


def read_document(path: str | PathLike[str]) -> dict[str, Any]:
    try:
        if Path(path).stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over the limit of {MOST_BYTES:,} bytes for a saved prior")
        text = Path(path).read_bytes()
    except (OSError, TypeError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        if FORMAT.encode() in text:
            raise damaged(path, f"it is not complete JSON ({error})") from None
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved prior. Make one with fit.save or --save.")
    version = document.get("format_version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path} is in format {version}, from a newer shrinkcast, and this one ({__version__}) "
            f"reads formats up to {VERSION}. Upgrade shrinkcast."
        )
    if version != VERSION or document.get("checksum") != _checksum(text):
        raise damaged(path, "its contents do not match its checksum")
    return document


def damaged(path: str | PathLike[str], cause: str) -> InputError:
    return InputError(f"{path} is damaged or was edited: {cause}. Restore it, or save it again.")


def _checksum(text: str | bytes) -> str:
    """Of the data and not of the text, so that it survives a change of layout or line ends."""
    data = json.loads(text, parse_int=float)
    data.pop("checksum", None)
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def _laid_out(value: Any, indent: str) -> str:
    """With a line for each key of an object, and for each row of a table."""
    inner = f"{indent}  "
    if isinstance(value, dict) and any(isinstance(own, dict | list) for own in value.values()):
        lines = [f"{_on_one_line(key)}: {_laid_out(own, inner)}" for key, own in value.items()]
        return "{\n" + ",\n".join(inner + line for line in lines) + f"\n{indent}}}"
    if isinstance(value, list) and len(value) > 0 and isinstance(value[0], dict | list):
        lines = [_laid_out(v, inner) if isinstance(v, dict) else _on_one_line(v) for v in value]
        return "[\n" + ",\n".join(inner + line for line in lines) + f"\n{indent}]"
    return _on_one_line(value)


_on_one_line = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
