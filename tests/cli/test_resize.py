"""`vkops run resize`."""

import numpy as np
import pytest
from PIL import Image

from tests.vision import libraries
from vkops import cli


@pytest.fixture
def resized(tmp_path, rng):
    def run(mode, *flags):
        image = Image.fromarray(rng.integers(0, 256, (48, 64, 4), "uint8"))
        image = (image if "A" in mode else image.convert("RGB")).convert(mode)
        image.save(source := tmp_path / "a.png")
        assert cli.main(["run", "resize", *flags, str(source), "-o", str(tmp_path / "b.png")]) == 0
        with Image.open(tmp_path / "b.png") as result:
            return image, result.copy()

    return run


@pytest.mark.parametrize(
    ("mode", "name"),
    [*((m, "lanczos") for m in ("RGB", "RGBA", "L", "LA")), ("P", "nearest"), ("1", "nearest")],
)
def test_it_gives_pillows_image(resized, mode, name):
    image, result = resized(mode, "--filter", name, "--size", "20", "31")
    assert result == image.resize((31, 20), Image.Resampling[name.upper()])


def test_a_short_side_keeps_the_shape(resized):
    image, result = resized("RGB", "--short-side", "20", "--like", "opencv")
    np.testing.assert_array_equal(result, libraries.opencv(np.asarray(image), (20, 26), "bilinear"))


def test_a_short_side_and_a_size_crop(resized):
    image, result = resized("RGB", "--short-side", "24", "--size", "20")
    assert result == image.resize((32, 24), Image.Resampling.BILINEAR).crop((6, 2, 26, 22))


def test_a_letterbox_is_opaque(resized):
    assert resized("RGBA", "--fit", "letterbox", "--size", "32")[1].getpixel((0, 0)) == (
        114,
        114,
        114,
        255,
    )


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ([], "no --size"),
        (["--size", "4", "--like", "torch", "--filter", "box"], "give one of nearest, bilinear"),
        (["--size", "4"], "holds uint16, not bytes"),
    ],
)
def test_refusals(tmp_path, capsys, flags, says):
    Image.new("I;16", (8, 8)).save(source := tmp_path / "a.png")
    assert cli.main(["run", "resize", *flags, str(source), "-o", str(tmp_path / "b.png")])
    assert says in capsys.readouterr().err


def test_each_picture_of_a_batch_gets_its_own_result(tmp_path, rng):
    images = {}
    for n, mode in enumerate(["RGB", "RGBA", "RGB", "L", "RGBA"] * 2):
        images[f"{n}.png"] = Image.frombytes(mode, (9 + n, 7), rng.bytes(600))
        images[f"{n}.png"].save(tmp_path / f"{n}.png")
    assert cli.main(["run", "resize", "--size", "5", str(tmp_path), "-o", f"{tmp_path}/out"]) == 0
    for name, image in images.items():
        wanted = image.resize((5, 5), Image.Resampling.BILINEAR)
        np.testing.assert_array_equal(Image.open(tmp_path / "out" / name), wanted)


def test_the_help_gives_the_order_of_sizes(capsys):
    with pytest.raises(SystemExit):
        cli.main(["run", "resize", "--help"])
    assert "height and then width" in capsys.readouterr().out
