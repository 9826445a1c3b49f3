"""An editor knows what comes back."""

import ast
import inspect

import vkops
from tests.processes import ROOT, succeed
from vkops import functional

USE = """
from typing import Any
import numpy as np
import torch
from typing_extensions import assert_type
import vkops
from vkops.dtypes import Array

x = np.zeros((1, 1, 4, 4), np.float32)
assert_type(vkops.avg_pool2d(x, 2), Array)
assert_type(vkops.interpolate(vkops.tensor(x), size=(2, 2)), vkops.Tensor)
assert_type(vkops.max_pool2d(torch.ones(1, 4, 4), 2), torch.Tensor)
assert_type(vkops.max_pool2d(x, 2, return_indices=True), tuple[Array, Array])
assert_type(vkops.adaptive_max_pool2d(vkops.tensor(x), 2, return_indices=True)[1], vkops.Tensor)
vkops.avg_pool2d(x, "2")  # type: ignore[arg-type]
"""


def test_mypy_follows_the_overloads(tmp_path):
    (tmp_path / "use.py").write_text(USE)
    assert "no issues" in succeed("-m", "mypy", tmp_path / "use.py").stdout


def test_the_stubs_match_the_operators():
    stubs = ast.parse((ROOT / "vkops/functional/signatures.pyi").read_text())
    overloads = {node.name: node.body for node in stubs.body if isinstance(node, ast.ClassDef)}
    for name, annotation in functional.__annotations__.items():
        stub = overloads[annotation.removeprefix("signatures.")][0].args
        parameters = inspect.signature(getattr(vkops, name)).parameters
        assert [arg.arg for arg in stub.args[1:] + stub.kwonlyargs] == list(parameters)
        defaults = [p.default for p in parameters.values() if p.default is not p.empty]
        assert list(map(ast.literal_eval, stub.defaults + stub.kw_defaults)) == defaults
