"""Programs and data from every release still work."""

import json
import pickle
import shutil

import numpy as np
import pytest
import torch
import zarr

import vkops
import vkops.torch
from tests.released import record
from tests.released.record import FOLDER, X
from vkops import cli, reference
from vkops.dtypes import Array
from vkops.schedules import tuning


@pytest.fixture(params=["ce44eef", "44b4348", "df1d520"])
def release(request):
    return FOLDER / request.param


def promised(release):
    return json.loads((release / "surface.json").read_text())


def stored(release, name):
    return pickle.loads((release / f"{name}.pickle").read_bytes())


def test_every_function_keeps_its_parameters(release):
    now = record.surface()["functions"]
    for name, parameters in promised(release)["functions"].items():
        owner, _, member = name.rpartition(".")
        if name not in now:  # It may be inherited now.
            assert hasattr(eval(owner), member), name
            assert not parameters
            continue
        # A parameter that was required may gain a default, which no earlier call can notice.
        found = [bare if (bare := p.partition("=")[0]) in parameters else p for p in now[name]]
        assert [p for p in found if p in parameters] == parameters, name
        added = [p for p in found if p not in parameters]
        assert all("KEYWORD_ONLY=" in parameter for parameter in added), name


def test_every_flag_and_schema_is_still_there(release):
    now = record.surface()
    for command, flags in promised(release)["flags"].items():
        gone = set(flags) - set(now["flags"][command])
        # The changelog has the step from the families that `tune --only` took.
        assert all(flag.startswith("--only=") and command == "vkops tune" for flag in gone), gone
    assert set(promised(release)["schemas"]) <= set(now["schemas"])
    assert Array.__origin__ is np.ndarray


def test_a_tensor(release):
    t = stored(release, "tensor")
    assert (type(t), t.layout) == (vkops.Tensor, "packed")
    np.testing.assert_array_equal(t, X, strict=True)


def test_operators(release):
    namespaces = vkops, vkops.grad, vkops.meta, reference, reference.grad
    assert stored(release, "operators") == [namespace.avg_pool2d for namespace in namespaces]


def test_compiled_functions(release):
    for compiled in stored(release, "compiled"):
        np.testing.assert_array_equal(compiled(X, 2), reference.max_pool2d(X, 2))


def test_a_converted_model_and_its_report(release):
    model, x = torch.load(release / "converted.pt", weights_only=False), torch.tensor(X)
    assert "vkops" in model(x.requires_grad_()).grad_fn.name()
    torch.testing.assert_close(model(x), record.model()(x))
    assert stored(release, "report") == vkops.torch.convert(record.model())
    vkops.torch.revert(model)
    assert "vkops" not in model(x).grad_fn.name()


@pytest.mark.parametrize("batch", [2, 3])
def test_an_exported_program(release, batch):
    program = torch.export.load(release / "exported.pt2")
    assert "vkops.max_pool2d" in program.graph_module.code
    x = torch.randn(batch, *X.shape[1:], requires_grad=True)
    ours, theirs = program.module()(x), record.model()(x)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (ours, theirs)))


def test_a_tuning_file(release, tmp_path, monkeypatch):
    monkeypatch.setenv("VKOPS_CACHE_DIR", str(tmp_path))
    info = vkops.devices()[0]
    shutil.copy(release / "tuning", tmp_path / f"tuning-{info.driver_id}")
    assert tuning.stored(info, info.kind)["block_pool/planar/4B/even"].tile[:3] == (32, 2, 8)
    x = np.ones((1, 64, 256, 256), "float32")
    with vkops.Device(info.index):
        assert "pool_tile, 32 x 2 x 8" in vkops.explain(vkops.max_pool2d, x, 2)


def test_every_family_of_a_tuning_file_keeps_its_tile(tmp_path, monkeypatch):
    monkeypatch.setenv("VKOPS_CACHE_DIR", str(tmp_path))
    info, old = vkops.devices()[0], FOLDER / "44b4348/tuning"
    shutil.copy(old, tmp_path / f"tuning-{info.driver_id}")
    families, found = json.loads(old.read_text().splitlines()[1]), tuning.stored(info, info.kind)
    for family, key, schedule in (
        ("blocks/4", "block_pool/packed/2B/odd", "pool_tile"),
        ("sliding/1", "sliding_pool/planar/4B/even", "pool_tile"),
        ("sweep/1", "interpolation/planar/1B/small", "filter_sweep"),
        ("nearest/4", "nearest/packed/4B/even", "repeat"),
        ("table/1", "pool/planar/4B/even", "pool_runs"),
        ("table/4", "filter/packed/4B/even", "filter_axis"),
        ("copy/4", "copy", "copy"),
    ):
        assert (found[key].schedule, found[key].tile[:3]) == (schedule, tuple(families[family]))


def test_presets():
    photo = np.arange(20 * 30 * 3).astype("uint8").reshape(20, 30, 3)
    for old, new in zip(stored(FOLDER / "df1d520", "presets"), record.presets(), strict=True):
        np.testing.assert_equal(old([photo]), new([photo]))


@pytest.mark.parametrize("commit", ["44b4348", "df1d520"])
def test_a_pyramid(tmp_path, commit):
    source, result = FOLDER / commit / "pyramid.zarr", tmp_path / "again.zarr"
    assert cli.main(["pyramid", str(source), "--levels", "2", "-o", str(result)]) == 0
    old, new = (zarr.open_group(path, mode="r") for path in (source, result))
    np.testing.assert_array_equal(new["0"], record.VOLUME)
    np.testing.assert_array_equal(new["1"], old["1"])
