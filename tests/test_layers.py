"""Imports point one way, as the map of the code says."""

import ast
from pathlib import Path

import pytest

import shrinkcast

PACKAGE = Path(shrinkcast.__file__).parent
BELOW = {
    "numerics": set(),
    "decision": {"numerics"},
    "distributions": {"numerics"},
    "priors": {"distributions", "numerics"},
    "paper": {"priors", "distributions", "numerics"},
    "risk": {"paper", "priors", "distributions", "numerics"},
    "fit": {"priors", "distributions", "numerics"},
    "files": {"decision", "numerics"},
    "report": {"files", "fit", "risk", "paper", "priors", "distributions", "decision", "numerics"},
}


def imported_layers(statement):
    if isinstance(statement, ast.ImportFrom) and statement.module.startswith("shrinkcast"):
        paths = (f"{statement.module}.{alias.name}".split(".") for alias in statement.names)
        return {path[1] for path in paths} & {*BELOW, "cli"}
    return set()


@pytest.mark.parametrize("layer", BELOW)
def test_imports_point_down(layer):
    allowed = BELOW[layer] | {layer}
    for path in (PACKAGE / layer).rglob("*.py"):
        module = ast.parse(path.read_text("utf-8"))
        assert set().union(*map(imported_layers, module.body)) <= allowed, path
        # A result's plot and report methods import theirs when called.
        assert set().union(*map(imported_layers, ast.walk(module))) <= allowed | {"report"}, path
