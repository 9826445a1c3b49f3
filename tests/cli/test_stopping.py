"""Commands that are stopped, or cannot write."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
import zarr

from tests.cli.test_pyramid import pyramid
from tests.cli.test_run import in_a_new_folder, run  # noqa: F401
from vkops import cli
from vkops.cli import levels
from vkops.cli.formats.volume import MappedFile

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
        monkeypatch, lambda: (next(Path().glob(".vkops-*/1")) / "0.f00d.partial").touch()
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
