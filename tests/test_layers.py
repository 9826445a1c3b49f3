"""Imports only point down the layers."""

import ast

from tests.processes import ROOT

# From the top. Modules of one layer do not import each other.
LAYERS = [
    {"__main__"},
    {"cli", "torch"},
    {"diagnostics"},
    {"__init__"},
    {"functional", "grad", "graph"},
    {"routing"},
    {"bridge", "tracing"},
    {"calls"},
    {"tensors"},
    {"device", "hosts"},
    {"dispatch"},
    {"ops"},
    {"runtime", "reference"},
    {"arrays"},
    {"meta"},
    {"dtypes", "manifest"},
    {"errors", "files", "lru", "trees", "version"},
]
DEPTHS = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
STRANGERS = {"runtime": {"meta", "arrays"}, "meta": {"manifest"}, "reference": {"manifest"}}


def imported_parts(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            paths = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            paths = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for package, part, *_ in (f"{path}.__init__".split(".") for path in paths):
            if package == "vkops":
                yield part if part in DEPTHS else "__init__"


def test_imports_point_down():
    upward = set()
    for path in (ROOT / "vkops").rglob("*.py*"):
        own = path.relative_to(ROOT / "vkops").parts[0].removesuffix(".py")
        for part in imported_parts(path.read_text()) if path.suffix != ".pyc" else ():
            if part != own and (DEPTHS[part] <= DEPTHS[own] or part in STRANGERS.get(own, ())):
                upward.add((own, part))
    assert upward == {
        ("__init__", "torch")
    }  # For type checkers only, so that `vkops.torch` resolves.
