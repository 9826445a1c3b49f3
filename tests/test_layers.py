"""Imports point down the layers and form no cycle, and no module uses another's private names."""

import ast
import graphlib
from pathlib import Path

from tests.processes import ROOT

# The layers are listed from the top. The parts of one layer do not import each other.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"io"},
    {"diagnostics", "torch", "dask"},
    {"__init__"},
    {"grad", "graph", "meta", "reference"},
    {"ndimage", "vision"},
    {"tensors"},
    {"tracer"},
    {"operators"},
    {"calls"},
    {"device"},
    {"engine"},
    {"schedules"},
    {"compiler"},
    {"runtime"},
    {"dtypes"},
    {"errors", "support", "version"},
]
DEPTHS = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
MODULES = {
    path.relative_to(ROOT / "vkops"): ast.parse(path.read_text())
    for path in (ROOT / "vkops").rglob("*.py")
}


def imported_names(tree):
    """Yield the dotted name of each import, even in a function or under `TYPE_CHECKING`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imported_parts(tree):
    """Yield the top-level part of vkops that each import names."""
    for package, part, *_ in (f"{name}.__init__".split(".") for name in imported_names(tree)):
        if package == "vkops":
            yield part if part in DEPTHS else "__init__"


def test_imports_point_down():
    upward = set()
    for path, tree in MODULES.items():
        own = path.parts[0].removesuffix(".py")
        upward |= {(own, p) for p in imported_parts(tree) if p != own and DEPTHS[p] <= DEPTHS[own]}
    # These imports happen on first use, so that `import vkops` does not import PyTorch.
    assert upward == {
        ("__init__", "dask"),
        *((part, "torch") for part in ("__init__", "graph", "calls")),
    }


def import_cycle(modules):
    """Return the modules on an import cycle within one top-level package, or an empty set.

    `test_imports_point_down` already covers the imports between packages.
    """
    trees = {
        ".".join(("vkops", *path.with_suffix("").parts)).removesuffix(".__init__"): tree
        for path, tree in modules.items()
    }
    sorter = graphlib.TopologicalSorter()
    for module, tree in trees.items():
        for name in imported_names(tree):
            imported = name if name in trees else name.rpartition(".")[0]
            if imported in trees and imported.split(".")[:2] == module.split(".")[:2]:
                sorter.add(module, imported)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


def test_no_package_has_an_import_cycle():
    assert import_cycle(MODULES) == set()
    hidden = ast.parse("if TYPE_CHECKING: from vkops.calls.operator import Operator")
    cycle = import_cycle(MODULES | {Path("calls/routing.py"): hidden})
    assert cycle == {"vkops.calls.operator", "vkops.calls.routing"}


def private_names(tree):
    """Return the private names that a module defines, and those that it uses."""
    defined, used = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.alias):
            used.add(node.name)
        elif isinstance(node, ast.Attribute):
            is_own = isinstance(node.ctx, ast.Store) and getattr(node.value, "id", "") == "self"
            (defined if is_own else used).add(node.attr)
    return [{n for n in names if n[0] == "_" and n[-1] != "_"} for names in (defined, used)]


def intrusions(modules):
    """Return each use of another module's private name, as a path and that name."""
    names = {path: private_names(tree) for path, tree in modules.items()}
    ours = set().union(*(defined for defined, _ in names.values()))
    return {(str(p), n) for p, (defined, used) in names.items() for n in (used & ours) - defined}


def test_no_module_uses_anothers_private_names():
    assert intrusions(MODULES) == set()
    intruder = ast.parse("def peek(device): return device._engine")
    assert intrusions(MODULES | {"intruder": intruder}) == {("intruder", "_engine")}
