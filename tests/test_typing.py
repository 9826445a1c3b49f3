"""An editor knows what comes back."""

import inspect
import re

import vkops
from tests.processes import succeed
from vkops.operators import OPERATORS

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
vkops.interpolate(x, 2, mode="bilnear")  # type: ignore[arg-type]
assert_type(vkops.grad.avg_pool2d(x, (1, 1, 8, 8), 2), Array)
assert_type(vkops.grad.max_pool2d(vkops.tensor(x), vkops.tensor(x), 1), vkops.Tensor)
assert_type(vkops.meta.avg_pool2d(x, 2), tuple[int, ...])
batch = vkops.vision.preprocess([x, x], 8)
assert_type(batch, Array)
assert_type(vkops.vision.preprocess(x, 8), Array)
assert_type(vkops.vision.preprocess([torch.ones(4, 4)], 8), torch.Tensor)
assert_type(vkops.vision.warp(torch.ones(4, 4), x, 8), torch.Tensor)
assert_type(vkops.vision.resize(vkops.tensor(x), 8), vkops.Tensor)
unknown: Any = x
small = vkops.vision.preprocess(unknown, 8)
"""


def test_mypy_follows_the_overloads(tmp_path):
    (tmp_path / "use.py").write_text(USE)
    assert "no issues" in succeed("-m", "mypy", tmp_path / "use.py").stdout


def test_an_editor_completes_every_name_of_meta():
    declared = re.findall(r"^    (\w+): _Shape$", inspect.getsource(vkops.meta), re.MULTILINE)
    assert declared == sorted(OPERATORS)
