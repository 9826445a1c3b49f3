"""Small inputs for kinds of fault that users have reported against other back ends."""

import json
from pathlib import Path

import numpy as np
import pytest

import vkops
from tests import oracle
from tests.conftest import layouts_of
from vkops.diagnostics.check.cases import Case

CASES = json.loads((Path(__file__).parent / "cases.json").read_text())
FILLS = {
    "randn": lambda rng, shape: rng.standard_normal(shape),
    "arange": lambda rng, shape: np.arange(np.prod(shape)).reshape(shape),
    "neg_inf": lambda rng, shape: np.full(shape, -np.inf),
    "nan_mix": lambda rng, shape: np.where(
        rng.random(shape) < 0.2, np.nan, rng.standard_normal(shape)
    ),
    "ties": lambda rng, shape: rng.integers(0, 3, shape),
    "large_fp16": lambda rng, shape: rng.uniform(59_000, 61_000, shape),
    "rand_uint8": lambda rng, shape: rng.integers(0, 256, shape),
}
STRIDES = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.swapaxes(-1, -2).copy().swapaxes(-1, -2),
    "channels_last": lambda x: np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1),
}


@pytest.mark.parametrize("entry", CASES, ids=lambda entry: entry["id"])
def test_case(device, entry, rng):
    x = FILLS[entry["fill"]](rng, entry["shape"]).astype(entry["dtype"])
    case = Case(entry["op"], (STRIDES[entry["layout"]](x),), entry["kwargs"])
    if entry["expect"] == "error":
        with pytest.raises(vkops.Error):
            oracle.run(case)
        return
    expected = oracle.answer(case)
    for layout in (None, layouts_of(device)[-1]):
        oracle.check(case, oracle.run(case, layout), expected, entry["why"])
    if entry["id"].startswith("bwd-"):
        backward = case.backward(rng)
        oracle.check(backward, oracle.run(backward), oracle.gradient(case, backward))
        assert oracle.run(backward).tobytes() == oracle.run(backward).tobytes()
