"""`vkops info`, `check`, `bench` and `tune`."""

import dataclasses
import json

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS
from tools import record_answers
from vkops import cli
from vkops.compiler.target import Choice, Tile
from vkops.diagnostics.bench import jobs, photos, timing, workloads
from vkops.diagnostics.check import answers
from vkops.diagnostics.check.compare import mismatch
from vkops.operators import OPERATORS
from vkops.operators.average.spec import Average
from vkops.operators.resampling import taps
from vkops.schedules import tuning


def test_info(driver, runtime, capsys):
    assert cli.main(["info", "--device", driver, "--runtime", runtime]) == 0
    text = capsys.readouterr().out
    (in_use,) = (line for line in text.splitlines() if line.startswith("In use"))
    assert driver in in_use.lower()
    assert runtime in in_use
    assert ("software driver" in in_use) == (driver in ("swiftshader", "llvmpipe"))
    assert "binding_bytes" in text
    assert cli.main(["info", "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["devices"]) == len(vkops.devices())


def rows_of(table):
    return {words[0]: words[1:] for words in map(str.split, table.splitlines()) if words}


@pytest.mark.slow
def test_check_passes_with_a_row_for_each_operator(capsys):
    assert cli.main(["check", "--device", DRIVERS[-1], "--seconds", "1"]) == 0
    captured = capsys.readouterr()
    rows = rows_of(captured.out)
    for operator in OPERATORS:  # Forward, backward and recorded, though a second is far too short.
        assert "0" not in rows[operator][:3]
    assert "%" in captured.err


def off_by_one(monkeypatch):
    def lower(spec, builder, x, right=Average.lower):
        return right(dataclasses.replace(spec, divisor=spec.divisor + 1), builder, x)

    monkeypatch.setattr(Average, "lower", lower)


@pytest.mark.slow
def test_check_names_a_wrong_result_and_a_wrong_tap_that_the_reference_shares(monkeypatch, capsys):
    off_by_one(monkeypatch)
    monkeypatch.setattr(taps, "keys_cubic", lambda x, a, right=taps.keys_cubic: right(x, a * 0.9))
    assert cli.main(["check", "--device", DRIVERS[-1], "--seconds", "1"]) == 1
    text = capsys.readouterr().out
    assert "avg_pool2d(float" in text
    assert rows_of(text)["upsample_bicubic2d"][-1] != "0" == rows_of(text)["max_pool2d"][-1]
    assert "FAILED" in text


def test_the_recorded_answers_are_pytorchs():
    for stored, fresh in zip(answers.load(), record_answers.from_pytorch(), strict=True):
        assert mismatch(stored.case.operands, fresh.case.operands, exact=True) is None
        assert mismatch(stored.results, fresh.results, exact=fresh.case.is_exact) is None
    np.testing.assert_equal(dict(np.load(answers.RESIZED)), record_answers.resized())


@pytest.mark.slow
def test_bench_runs_every_workload(monkeypatch, capsys):
    monkeypatch.setattr(timing, "_SETTLE_SECONDS", 0)  # No time is judged here.
    assert cli.main(["bench", "--device", DRIVERS[-1], "--repeats", "1", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert [row["id"] for row in results["workloads"]] == [
        workload.id for workload in workloads.load()
    ]
    for row in results["workloads"]:
        peers = {"onnxruntime"} if row["id"] == "roi-align" else {"torch-cpu", "torch-cpu-nhwc"}
        assert {"vkops", *peers} <= set(row["array_ms"])
        assert row["gb_per_s"] == pytest.approx(row["nbytes"] / row["device_ms"] / 1e6)
    assert len(results["chain_ms"]) == 4
    assert [row["id"] for row in results["jobs"]] == [job.id for job in jobs.JOBS]
    assert all("torch-cpu" in row["array_ms"] for row in results["jobs"])
    assert [row["id"] for row in results["photos"]] == [job.id for job in photos.JOBS]
    for row in results["photos"]:
        peers = {"vkops-rgb"} if "yuv" in row["id"] else {"pillow", "torch-cpu"}
        assert {"vkops", "opencv", *peers} <= set(row["array_ms"])


@pytest.mark.slow
def test_bench_on_each_runtime(runtime, capsys):
    assert cli.main(["bench", "--runtime", runtime, "--only", "yolo-neck", "--repeats", "1"]) == 0
    said = capsys.readouterr()
    assert runtime in said.out
    assert "yolo-neck, array to array, in ms: vkops" in said.err


@pytest.mark.slow
def test_bench_options(capsys):
    flags = "--only yolo-sppf --layout texture --dtype float16 --scale 2 --repeats 1 --no-peers"
    assert cli.main(["bench", *flags.split()]) == 0
    text = capsys.readouterr().out
    assert all(
        word in text for word in ("yolo-sppf", "texture", "float16", "compiled, on the device")
    )


def test_bench_refuses_to_time_a_wrong_result(monkeypatch, capsys):
    off_by_one(monkeypatch)
    assert cli.main(["bench", "--only", "inception-avg"]) == 1
    assert "wrong result" in capsys.readouterr().err


@pytest.mark.slow
def test_tune_stores_winners_that_new_devices_use(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("VKOPS_CACHE_DIR", str(tmp_path))
    assert cli.main(["tune", "--only", "nearest/packed/2B/odd", "copy"]) == 0
    assert "gain" in capsys.readouterr().out
    info, key = vkops.Device().info, "nearest/packed/2B/odd"
    assert set(tuning.stored(info, info.kind)) == {key, "copy"}
    tuning.store(info, info.kind, {key: Choice("gather", Tile(32, 2, 8))})
    for driver in DRIVERS:
        x = vkops.tensor(
            np.ones((1, 8, 99, 99), "f2"), layout="packed", device=vkops.Device(driver)
        )
        is_tuned = "gather, 32 x 2 x 8" in vkops.explain(vkops.interpolate, x, scale_factor=2)
        assert is_tuned == (driver == DRIVERS[0])
    assert cli.main(["tune", "--reset"]) == 0
    assert tuning.stored(info, info.kind) == {}
