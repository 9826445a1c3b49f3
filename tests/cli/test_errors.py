"""An error's fields, from which the command line words it."""

import pickle

import numpy as np
import pytest
from PIL import Image

import vkops
from tests.cli.test_run import in_a_new_folder, run  # noqa: F401


@pytest.mark.parametrize("size", [(1, 2, 3), [lambda: 0] * 3], ids=["plain", "unpicklable"])
def test_the_fields_survive_a_pickle(size):
    with pytest.raises(vkops.ArgumentError) as caught:
        vkops.max_pool2d(np.ones((1, 1, 8, 8), "float32"), size)
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        fix = "give one number, or one for each axis"
        assert (error.operator, error.argument, error.fix) == ("max_pool2d", "kernel_size", fix)
        assert (
            str(error) == f"max_pool2d: kernel_size={size} has 3 values for 2 spatial axes; {fix}"
        )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("interpolate --size 4 --scale-factor 2", "--size 4 and --scale-factor 2.0; give exactly"),
        ("interpolate --size 4 --no-align-corners", "--no-align-corners does not apply to nearest"),
        ("interpolate --size 4 --mode lanczos", "needs --antialias and no --align-corners"),
        ("max_pool2d --kernel-size 3 --padding 0:1 0:1 0:1", "--padding 0:1 0:1 0:1 has 3 values"),
        ("max_pool2d --kernel-size 0", "max_pool2d: --kernel-size holds 0; give a value from 1"),
        ("resize --size 4 --short-side 8 --fit stretch", "to --fit stretch; give --fit crop"),
    ],
)
def test_a_command_names_its_flags_once_for_all_files(words, message, capsys):
    assert run(words, "a.png", "b.png", "-o", "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_large_window_is_judged_by_each_file(capsys):
    np.save("large.npy", np.ones((1, 3000), "uint8"))
    np.save("small.npy", np.ones((1, 30), "uint8"))
    assert run("max_pool2d --kernel-size 1 2000 large.npy small.npy -o out") == 1
    assert "small.npy: max_pool2d: --kernel-size 1 2000 makes" in capsys.readouterr().err
    assert np.load("out/large.npy").shape == (1, 1)
    assert run("interpolate --scale-factor 1 0.0005 large.npy -o y.npy") == 0


IMAGE = np.ones((1, 1, 8, 8), "float32")


@pytest.mark.parametrize(
    ("call", "argument", "fix"),
    [
        (lambda: vkops.avg_pool2d(IMAGE.astype("int32"), 2), "input", "cast it"),
        (lambda: vkops.avg_pool2d(IMAGE, 1, out=IMAGE.astype("uint8")), "out", "give"),
        (
            lambda: vkops.avg_pool2d(Image.new("RGB", (8, 8)), 2, channel_axis=-1),
            "input",
            "asarray",
        ),
        (lambda: vkops.vision.preprocess([IMAGE[0, 0]], 4), "images", "give uint8"),
        (lambda: vkops.Device(tune="on"), "tune", "give True"),
        (lambda: vkops.tensor(IMAGE)[np.array([3])], None, "give"),
    ],
)
def test_any_refusal_has_its_fields(call, argument, fix):
    with pytest.raises(vkops.Error) as caught:
        call()
    assert caught.value.argument == argument
    assert fix in caught.value.fix
