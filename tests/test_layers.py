"""Imports only point down the layers, and no module uses another's private names."""

import ast

from tests.processes import ROOT

# From the top. Modules of one layer do not import each other.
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


def imported_parts(tree):
    for node in ast.walk(tree):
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
    for path, tree in MODULES.items():
        own = path.parts[0].removesuffix(".py")
        upward |= {(own, p) for p in imported_parts(tree) if p != own and DEPTHS[p] <= DEPTHS[own]}
    # These are late, so that `import vkops` does not import PyTorch.
    assert upward == {
        ("__init__", "dask"),
        *((part, "torch") for part in ("__init__", "graph", "calls")),
    }


def private_names(tree):
    """Those that a module defines, and those that it uses."""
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
    names = {path: private_names(tree) for path, tree in modules.items()}
    ours = set().union(*(defined for defined, _ in names.values()))
    return {(str(p), n) for p, (defined, used) in names.items() for n in (used & ours) - defined}


def test_no_module_uses_anothers_private_names():
    assert intrusions(MODULES) == set()
    intruder = ast.parse("def peek(device): return device._engine")
    assert intrusions(MODULES | {"intruder": intruder}) == {("intruder", "_engine")}
