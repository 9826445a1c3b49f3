"""Every tile that `vkops tune` or a GPU's defaults could pick gives the right answer."""

import dataclasses
import json

import numpy as np
import pytest

import vkops
from tests import oracle
from tests.conftest import DRIVERS, open_device, shared_device, specialised
from vkops.compiler import tuning
from vkops.diagnostics.bench import tuner
from vkops.diagnostics.bench.copies import copier
from vkops.diagnostics.check.cases import Case


@pytest.mark.parametrize("family", [family for family in tuner.FAMILIES if family != "copy/4"])
def test_every_candidate(family, rng):
    name, lanes = family.split("/")
    x = rng.standard_normal((1, 5, 70, 44), "float32")
    cases = [Case(operator, (x,), kwargs) for operator, kwargs, _ in tuner.CALLS[name]]
    for tile in tuning.candidates(family):
        # Rows are a push constant. Each pipeline goes to one driver and one kind of call.
        turn = tile.workgroup.bit_length()
        case = cases[(turn // 2 + tile.columns.bit_length()) % len(cases)]
        with (
            shared_device(DRIVERS[turn % len(DRIVERS)], "vulkan") as device,
            specialised(device, {family: tile}),
        ):
            with device._engine.executor.stream.captured() as commands:
                result = oracle.run(case, "planar" if lanes == "1" else "packed")
            assert commands[-1].kernel.constants[0] == tile.workgroup
            oracle.check(case, result, case.expected, tile)


def test_every_copy_candidate(driver_device):
    call, expected = copier(driver_device, 2 * 40_012)
    for tile in tuning.candidates("copy/4"):
        with specialised(driver_device, {"copy/4": tile}):
            np.testing.assert_array_equal(call(), expected)


@pytest.mark.parametrize("kind", ["discrete", "integrated", "software", "virtual"])
def test_defaults_are_candidates_that_any_device_can_run(kind):
    for family, tile in tuning.default(kind).tiles.items():
        assert tile in tuning.candidates(family)
        assert tile.workgroup <= 128  # The least that Vulkan allows a device to offer.


def test_a_tile_with_a_wrong_result_never_wins(monkeypatch):
    device, said = open_device(DRIVERS[0], "vulkan"), []
    usual = tuning.default(device.info.kind).tiles["copy/4"]
    current = lambda: device._engine.executor.tuning.tiles["copy/4"]  # noqa: E731
    monkeypatch.setattr(
        tuner, "mismatch", lambda *_, **__: None if current() == usual else "spoilt"
    )
    assert tuner.tune(device, "copy/4", said.append) == (usual, 1.0)
    assert len(said) == 6


def test_one_data_file_gives_a_vendor_its_defaults(tmp_path, monkeypatch):
    info, tile = vkops.devices()[0], tuning.Tile(32, 2, 8)
    monkeypatch.setattr(tuning, "SHIPPED", tmp_path)
    contents = json.dumps(tuning.for_shipping(info, {"blocks/1": tile}))
    (tmp_path / tuning.shipped_name(info, "discrete")).write_text(contents)
    usual = tuning.default("discrete").tiles
    device = vkops.Device(info.index, limits={"kind": "discrete"})
    assert device._engine.executor.tuning.tiles == usual | {"blocks/1": tile}
    assert tuning.load(dataclasses.replace(info, vendor="amd"), "discrete").tiles == usual
    assert tuning.load(info, "integrated").tiles == tuning.default("integrated").tiles
