"""The tuner, and the files that keep what it finds."""

import dataclasses
import json

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS, open_device
from vkops.compiler.target import Choice, Target, Tile
from vkops.device import target_of
from vkops.diagnostics.bench import tuner
from vkops.schedules import pool_tile, tiles, tuning


@pytest.mark.parametrize("kind", ["discrete", "integrated", "software", "virtual"])
def test_default_tiles_fit_the_least_that_vulkan_allows_a_device(kind):
    limits = vkops.devices()[0].limits
    target = Target(dataclasses.replace(limits, kind=kind, workgroup_size=128, shared_bytes=16384))
    for defaults in tiles.FAMILIES.values():
        tile = target.fitted(getattr(defaults, target.kind))
        assert tile.workgroup <= 128
        assert tile.shared <= 16


def test_every_schedule_is_raced_and_a_wrong_one_never_wins(monkeypatch):
    """The default is made to skip its last workgroups, which leaves a gap in a reused result."""
    configs, said, raced = pool_tile.PoolTile.configs, [], set()

    def spoilt(self, task, tile):
        return [c._replace(invocations=c.invocations // 2) for c in configs(self, task, tile)]

    def costs(self, choices, own=tuner._Track.costs):
        choices = list(choices)
        raced.update(choice.schedule for choice in choices)
        return own(self, choices)

    monkeypatch.setattr(pool_tile.PoolTile, "configs", spoilt)
    monkeypatch.setattr(tuner._Track, "costs", costs)
    monkeypatch.setattr(tuner, "_search", lambda track, task, best, deadline: best)
    key = "block_pool/packed/1B/odd"
    (result,) = tuner.tune(open_device(DRIVERS[0], "vulkan"), [key], said.append)
    assert raced == {"staged_pool_tile", "pool_tile", "pool"}
    assert result.key == key
    assert result.winner.schedule != "pool_tile"
    assert said
    assert all(f"{key} is wrong with pool_tile" in line for line in said)


@pytest.mark.slow
def test_the_tuners_tiles_reach_the_kernel(monkeypatch):
    device, tried = open_device(DRIVERS[0], "vulkan"), set()

    def steps(launch, *rest, own=device._engine.executor.steps, **named):
        tried.update([launch.tile[:2]] * (launch.schedule == "mode"))
        return own(launch, *rest, **named)

    monkeypatch.setattr(device._engine.executor, "steps", steps)
    assert len(list(tuner.tune(device, ["mode/planar/1B/even"], pytest.fail))) == 1
    assert {workgroup for workgroup, _ in tried} >= {32, 64, 128}
    assert {rows for _, rows in tried} >= {1, 2, 4, 8}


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
        assert "# pool, 32 x 2 x 1" in vkops.explain(
            vkops.max_pool2d, vkops.tensor(x, layout="planar"), 2
        )
    assert target_of(device).choices == entries
    assert not tuning.load(dataclasses.replace(info, vendor="amd"), device.limits).choices
    assert not tuning.load(info, dataclasses.replace(device.limits, kind="integrated")).choices
