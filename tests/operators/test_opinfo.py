"""PyTorch's own samples and error inputs, from its installed package."""

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db

import vkops
from tests import oracle
from vkops.diagnostics.check.compare import as_arrays, mismatch
from vkops.operators import commands

INFOS = [info for info in op_db if info.name.removeprefix("nn.functional.") in commands()]


def _call(namespace, info, sample):
    def plain(value):
        return value.detach().numpy() if isinstance(value, torch.Tensor) else value

    function = getattr(namespace, info.name.removeprefix("nn.functional."))
    kwargs = {key: plain(value) for key, value in sample.kwargs.items()}
    return function(plain(sample.input), *map(plain, sample.args), **kwargs)


@pytest.mark.slow
def test_the_samples_are_all_there():
    samples = (
        info.sample_inputs("cpu", torch.float32) for info in INFOS if "unpool" not in info.name
    )
    assert sum(len(list(some)) for some in samples) == 3142


@pytest.mark.parametrize("info", INFOS, ids=lambda info: info.full_name)
@pytest.mark.slow
def test_samples(driver_device, info):
    name = info.name.removeprefix("nn.functional.")
    for sample in info.sample_inputs("cpu", torch.float32):
        x = sample.input.contiguous()
        expected = as_arrays(oracle.function(name)(x, *sample.args, **sample.kwargs))
        exact = "max" in name or "nearest" in sample.kwargs.get(
            "mode", "nearest" * (name == "interpolate")
        )
        assert mismatch(_call(vkops, info, sample), tuple(expected), exact=exact) is None, sample


@pytest.mark.parametrize(
    "info", [i for i in INFOS if i.error_inputs_func], ids=lambda info: info.full_name
)
def test_error_inputs(info):
    for error in info.error_inputs("cpu"):
        if "adaptive" in info.name and error.sample_input.input.ndim == int(info.name[-2]):
            continue  # vkops takes an input with no channels.
        with pytest.raises((vkops.ArgumentError, vkops.ArgumentTypeError)):
            _call(vkops, info, error.sample_input)
