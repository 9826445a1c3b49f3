"""The tuner, and the files that keep what it finds."""

import contextlib
import dataclasses
import json

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS, open_device
from vkops.compiler.target import Choice, Target, Tile
from vkops.device import target_of
from vkops.diagnostics import probes
from vkops.diagnostics.bench import tuner
from vkops.schedules import pool_tile, search, table, tiles, tuning


@pytest.mark.parametrize("kind", ["discrete", "integrated", "software", "virtual"])
def test_default_tiles_fit_the_least_that_vulkan_allows_a_device(kind):
    limits = vkops.devices()[0].limits
    target = Target(dataclasses.replace(limits, kind=kind, workgroup_size=128, shared_bytes=16384))
    for defaults in tiles.FAMILIES.values():
        tile = target.fitted(getattr(defaults, target.kind))
        assert tile.workgroup <= 128
        assert tile.shared <= 16


def test_a_default_that_is_wrong_is_reported_and_gets_no_winner(monkeypatch):
    configs, said = pool_tile.PoolTile.configs, []

    def spoilt(self, task, tile):
        return [c._replace(invocations=c.invocations // 2) for c in configs(self, task, tile)]

    monkeypatch.setattr(pool_tile.PoolTile, "configs", spoilt)
    monkeypatch.setattr(search, "rivals", lambda task: iter(()))
    key = "block_pool/packed/1B/odd"
    assert not list(tuner.tune(open_device(DRIVERS[0], "vulkan"), [key], said.append))
    assert [line.partition(" (")[0] for line in said] == [f"{key} is wrong by default"]


def test_rivals_start_with_the_other_way_and_climb_while_they_win():
    with open_device(DRIVERS[-1], "vulkan", kind="discrete"):
        x = vkops.tensor(np.ones((1, 8, 99, 99), "float32"), layout="planar")
        (task,) = probes.tasks_of(lambda x: vkops.max_pool2d(x, 3, 2), [x])
    rivals, tried, has_won = search.rivals(task), [], None
    with contextlib.suppress(StopIteration):
        while rival := rivals.send(has_won):
            tried.append(str(rival).replace(" ", ""))
            has_won = tried[-1] in ("pool_tile", "pool_tile,128x8x4", "pool_tile,64x8x4")
    assert search.current(task).schedule == "staged_pool_tile"
    assert [name.removeprefix("pool_tile,") for name in tried] == [
        *("pool_tile", "pool", "128x4x4", "128x8x4", "128x16x4"),
        *("128x8x8", "128x8x2", "256x8x4", "64x8x4", "32x8x4"),
    ]


def test_a_gpu_starts_direct_where_that_moves_little_and_mali_always_does():
    device = open_device(DRIVERS[-1], "vulkan", kind="integrated")
    mali = tuning.shipped(dataclasses.replace(device.info, vendor="arm"), device.limits)
    x, photo = np.ones((1, 64, 99, 99), "float32"), np.ones((300, 300, 3), "uint8")

    def schedules(layout):
        calls = (
            lambda t: vkops.max_pool2d(t, 2),
            lambda t: vkops.upsample_nearest2d(t, scale_factors=2),
            lambda t: vkops.interpolate(t, 30, mode="bicubic", antialias=True),
            lambda t: vkops.vision.resize(photo, 99),
        )
        held = vkops.tensor(x, layout=layout, device=device)
        return [table.choose(probes.tasks_of(call, [held])[0]).is_staged for call in calls]

    assert schedules("planar") == [True] * 4
    assert schedules("channels_last")[:2] == [False] * 2
    device._engine.retune(mali)
    assert schedules("planar") == [False] * 4


@pytest.mark.slow
def test_the_tuners_tiles_reach_the_kernel(monkeypatch):
    device, tried = open_device(DRIVERS[0], "vulkan"), set()

    def steps(launch, *rest, own=device._engine.executor.steps, **named):
        tried.update([launch.tile[:2]] * (launch.schedule == "mode"))
        return own(launch, *rest, **named)

    monkeypatch.setattr(device._engine.executor, "steps", steps)
    assert len(list(tuner.tune(device, ["mode/planar/1B/even"], pytest.fail))) == 1
    assert {workgroup for workgroup, _ in tried} >= {64, 128}
    assert len({rows for _, rows in tried}) > 1


def test_entries_that_this_release_does_not_know_are_left_out(tmp_path, monkeypatch):
    monkeypatch.setenv("VKOPS_CACHE_DIR", str(tmp_path))
    info, known = vkops.devices()[0], {"nearest/planar/4B/odd": Choice("gather", Tile(32, 2, 8))}
    unknown = {
        "nearest/planar/2B/odd": Choice("warp", Tile(32)),
        "nearest/planar/1B/odd": Choice("gather", Tile(33)),
        "spline/planar/4B/odd": Choice("gather", Tile(32)),
    }
    tuning.store(info, info.kind, known | unknown)
    assert tuning.stored(info, info.kind) == known


def test_one_data_file_gives_a_vendor_its_defaults(tmp_path, monkeypatch):
    info, entries = vkops.devices()[0], {"block_pool/planar/4B/even": Choice("pool", Tile(32, 2))}
    monkeypatch.setattr(tuning, "SHIPPED", tmp_path)
    contents = json.dumps(tuning.for_shipping(info, entries))
    (tmp_path / tuning.shipped_name(info, "discrete")).write_text(contents)
    with vkops.Device(info.index, limits={"kind": "discrete"}) as device:
        x = np.ones((16, 16, 128, 128), "float32")
        assert "# pool, 32 x 2 x 1, measured" in vkops.explain(
            vkops.max_pool2d, vkops.tensor(x, layout="planar"), 2
        )
    assert target_of(device).choices == entries
    assert not tuning.load(dataclasses.replace(info, vendor="amd"), device.limits).choices
    assert not tuning.load(info, dataclasses.replace(device.limits, kind="integrated")).choices
