"""Imports point one way, as the map of the code says."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import shrinkcast

PACKAGE = Path(shrinkcast.__file__).parent
CORE = ["numerics", "distributions", "model", "likelihoods", "priors"]
BELOW = {layer: set(CORE[:place]) for place, layer in enumerate(CORE)} | {
    "decision": {"numerics"},
    "paper": {*CORE},
    "risk": {"paper", *CORE},
    "fit": {*CORE},
    "files": {"decision", "numerics"},
    "saved": {"files", "fit", *CORE},
    "report": {"files", "fit", "risk", "paper", "decision", *CORE},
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
        # A result's plot, report and save methods import theirs when called.
        assert set().union(*map(imported_layers, ast.walk(module))) <= allowed | {
            "report",
            "saved",
        }, path


def import_graph(folder, root):
    """The modules of a package that each imports, in functions and for type checking too."""
    paths = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for path in folder.rglob("*.py")
    }

    def imported(statement):
        if isinstance(statement, ast.Import):
            return {alias.name for alias in statement.names}
        if not isinstance(statement, ast.ImportFrom):
            return set()
        # `from a import b` needs only the module a.b if there is one, and otherwise a itself.
        names = (f"{statement.module}.{alias.name}" for alias in statement.names)
        return {name if name in paths else statement.module for name in names}

    return {
        name: set().union(*map(imported, ast.walk(ast.parse(path.read_text("utf-8"))))) & {*paths}
        for name, path in paths.items()
    }


@pytest.mark.parametrize("layer", [*BELOW, "cli"])
def test_the_modules_of_a_package_form_no_cycle(layer):
    graph = import_graph(PACKAGE / layer, PACKAGE.parent)
    order = list(TopologicalSorter(graph).static_order())
    assert sorted(order) == sorted(graph)


def test_a_cycle_is_found_even_if_only_type_checking_sees_it(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "a.py").write_text("from shop import b")
    (tmp_path / "shop" / "b.py").write_text("if TYPE_CHECKING:\n    from shop.a import A")
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(tmp_path / "shop", tmp_path)).prepare()
