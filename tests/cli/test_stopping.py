"""Commands that are stopped, or cannot write."""

import asyncio
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import zarr
from PIL import Image

from tests.cli.test_pyramid import pyramid
from tests.cli.test_run import in_a_new_folder, run  # noqa: F401
from vkops import cli
from vkops.cli import levels
from vkops.io.arrays import MappedFile

PYRAMID = ["pyramid", "x.npy", "--levels", "2", "-o", "y.zarr"]


@pytest.fixture(autouse=True)
def volume(in_a_new_folder):  # noqa: F811
    np.save("x.npy", np.ones((8, 8, 8), "uint8"))


def before_halving(monkeypatch, action):
    monkeypatch.setattr(levels, "halved", lambda *x, real=levels.halved: action() or real(*x))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_nothing(number, monkeypatch):
    handler = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
    usual = signal.signal(number, handler)
    before_halving(monkeypatch, lambda: os.kill(os.getpid(), number))
    try:
        assert cli.main(PYRAMID) == 128 + number
    finally:
        assert signal.signal(number, usual) == handler
    assert os.listdir() == ["x.npy"]


def test_what_a_killed_run_or_worker_leaves(monkeypatch, capsys):
    Path(".vkops-00.partial").mkdir()
    before_halving(
        monkeypatch, lambda: (next(Path().glob(".vkops-*/*/1")) / "0.f00d.partial").touch()
    )
    pyramid("x.npy --levels 2")
    assert run("max_pool3d --kernel-size 2 x.npy -o y.npy") == 0
    assert capsys.readouterr().err.count(".vkops-00.partial is from a run that was killed") == 2
    assert not [*Path("out.zarr").rglob("*.partial")]


@pytest.mark.parametrize("command", [PYRAMID, "run max_pool3d --kernel-size 2 x.npy -o y.zarr"])
def test_a_failure_names_the_file_at_fault(command, monkeypatch, capsys):
    def fail(*_):
        raise OSError(5, "Input/output error")

    for owner, method, says in (
        (zarr.Array, "__setitem__", "y.zarr: Input/output"),
        (MappedFile, "__getitem__", "vkops: x.npy: Input/output"),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(owner, method, fail)
            assert cli.main(command.split() if isinstance(command, str) else command) == 1
        assert says in capsys.readouterr().err


@pytest.mark.parametrize("is_signal", [True, False])
def test_chunks_that_zarr_is_still_writing_leave_nothing(is_signal, monkeypatch):
    async def slowly(store, key, *rest, real=zarr.storage.LocalStore.set):
        if key == "c/0/0/0":
            if not is_signal:
                raise OSError(28, "No space left on device")
            os.kill(os.getpid(), signal.SIGINT)
        if key.startswith("c/"):
            await asyncio.sleep(0.05)
        await real(store, key, *rest)

    def in_chunks(*given, real=zarr.create_array, **named):
        return real(*given, **named | {"chunks": (2, 4, 4)})

    monkeypatch.setattr(zarr.storage.LocalStore, "set", slowly)
    monkeypatch.setattr(zarr, "create_array", in_chunks)
    assert run("max_pool3d --kernel-size 2 x.npy -o y.zarr") == (130 if is_signal else 1)
    time.sleep(0.15)
    assert os.listdir() == ["x.npy"]


def test_an_encoders_refusal_names_the_output(capsys):
    Image.new("L", (16384, 1)).save("x.png")
    assert run("interpolate --scale-factor 1 x.png -o y.webp") == 1
    assert "vkops: cannot write y.webp: " in capsys.readouterr().err


def test_a_damaged_chunk_names_the_input(capsys):
    zarr.create_array("x.zarr", data=np.load("x.npy"))
    Path("x.zarr/c/0/0/0").write_bytes(b"damaged")
    assert run("max_pool3d --kernel-size 2 x.zarr -o y.npy") == 1
    assert "vkops: x.zarr: " in capsys.readouterr().err


def test_a_bad_scheduler_is_not_a_failure_to_write(capsys):
    assert cli.main([*PYRAMID, "--scheduler", "no-such-protocol://x"]) == 1
    assert "cannot reach --scheduler no-such-protocol://x" in capsys.readouterr().err


def test_overwriting_a_link_or_the_inputs_own_group(capsys):
    zarr.create_group("x.zarr").create_array("a", data=np.load("x.npy"))
    Path("link.zarr").symlink_to("x.zarr")
    assert run("max_pool3d --kernel-size 2 --overwrite x.npy -o link.zarr") == 0
    assert sorted(os.listdir()) == ["link.zarr", "x.npy", "x.zarr"]
    assert run("max_pool3d --kernel-size 2 --overwrite x.zarr/a -o x.zarr") == 1
    assert "would replace the input" in capsys.readouterr().err
    assert zarr.open("x.zarr/a").shape == (8, 8, 8)


@pytest.mark.parametrize(
    "command",
    [
        "resample s.zarr -o s.zarr --spacing 2",
        "run max_pool3d --kernel-size 2 s.zarr -o s.zarr",
        "run max_pool3d --kernel-size 2 s.zarr -o s.zarr/0.zarr",
        "pyramid x.npy -o s.zarr",
    ],
)
def test_no_command_destroys_what_it_does_not_carry_over(command, capsys):
    assert cli.main(["pyramid", "x.npy", "--levels", "1", "-o", "s.zarr"]) == 0
    zarr.open_group("s.zarr").create_array("0.zarr", data=np.ones(3))
    before = {path: path.read_bytes() for path in Path("s.zarr").rglob("*") if path.is_file()}
    assert cli.main([*command.split(), "--overwrite"]) == 1
    assert "give another" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in before}


def test_a_file_is_not_replaced_by_a_result_that_drops_some_of_it(capsys):
    zarr.create_array("a.zarr", data=np.load("x.npy"), attributes={"patient": "A"})
    assert run("max_pool3d --kernel-size 2 --overwrite a.zarr -o a.zarr") == 1
    assert "would destroy its attributes patient" in capsys.readouterr().err
    assert zarr.open("a.zarr").attrs["patient"] == "A"


def test_a_pyramid_is_not_written_under_another_formats_name(capsys):
    assert cli.main(["pyramid", "x.npy", "-o", "p.ome.tif"]) == 1
    assert "ends in .zarr" in capsys.readouterr().err
    assert not Path("p.ome.tif").exists()
