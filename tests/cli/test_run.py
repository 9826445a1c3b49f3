"""`vkops run` on files as people have them."""

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from tests.processes import script
from vkops import cli, reference
from vkops.cli import pipeline
from vkops.cli.tasks import Task
from vkops.operators import commands

HALVE = "interpolate --scale-factor 0.5 --mode bilinear --antialias"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(words, *paths):
    return cli.main(["run", *words.split(), *paths])


def halved(pixels):
    x = np.atleast_3d(pixels).transpose(2, 0, 1)[None].astype("float32")
    y = reference.interpolate(x, scale_factor=0.5, mode="bilinear", antialias=True)
    return y[0].transpose(1, 2, 0).squeeze()


def test_a_folder_of_photographs(tmp_path, rng, capsys):
    (photos := tmp_path / "photos").mkdir()
    names = ["a.png", "Été à Nice.JPG", "b.TIFF", "c.webp", "d.bmp"]
    for name in names:
        Image.fromarray(rng.integers(0, 256, (50, 70, 3), "uint8")).save(photos / name)
    for other in ("notes.txt", "._a.png", "Thumbs.db"):
        (photos / other).write_text("no image")
    (photos / "cut.png").write_bytes((photos / "a.png").read_bytes()[:200])
    assert run("interpolate --mode bicubic --antialias --size 24 32 photos/ -o small/") == 1
    assert "cut.png" in capsys.readouterr().err
    assert {
        path.name: Image.open(path).size for path in (tmp_path / "small").iterdir()
    } == dict.fromkeys(names, (32, 24))


@pytest.mark.parametrize(
    ("mode", "dtype", "channels", "name"),
    [
        ("L", "u1", 1, "x.png"),
        ("RGB", "u1", 3, "x.png"),
        ("CMYK", "u1", 4, "x.tif"),
        ("I;16", "<u2", 1, "x.png"),
        ("I;16", "<u2", 1, "x.tif"),
        ("I;16B", ">u2", 1, "x.tif"),
        ("F", "f4", 1, "x.tif"),
    ],
)
def test_modes_are_kept(mode, dtype, channels, name, rng):
    pixels = rng.integers(0, 256 if dtype == "u1" else 65536, (20, 30, channels)).astype(dtype)
    Image.frombytes(mode, (30, 20), pixels.tobytes()).save(name)
    assert run(HALVE, name, "-o", "out") == 0
    result = Image.open(f"out/{name}")
    assert result.mode == mode.replace("16B", "16")
    np.testing.assert_allclose(np.asarray(result), halved(pixels), atol=0.51)


@pytest.mark.parametrize("operator", [HALVE, "avg_pool2d --kernel-size 2"])
def test_clear_pixels_leave_no_dark_fringe(operator):
    pixels = np.zeros((16, 16, 4), "uint8")
    pixels[:, 7:] = 255, 200, 100, 255
    Image.fromarray(pixels).save("x.png")
    assert run(operator, "x.png", "-o", "y.png") == 0
    result = np.asarray(Image.open("y.png"))
    assert 0 < result[0, 3, 3] < 255
    assert (result[result[..., 3] > 0][:, :3] == (255, 200, 100)).all()


def test_a_palette_keeps_its_labels_or_is_blended_as_colours(rng):
    labels = rng.choice(np.array([0, 3, 17, 255], "uint8"), (10, 12))
    mask = Image.frombytes("P", (12, 10), labels.tobytes())
    mask.putpalette(rng.integers(0, 256, 768, "uint8").tobytes())
    mask.save("x.png")
    assert (
        run("interpolate --scale-factor 2 x.png -o near.png")
        == run(HALVE, "x.png", "-o", "soft.png")
        == 0
    )
    near = Image.open("near.png")
    assert (near.mode, near.getpalette()) == ("P", mask.getpalette())
    np.testing.assert_array_equal(near, labels.repeat(2, 0).repeat(2, 1))
    np.testing.assert_allclose(
        np.asarray(Image.open("soft.png")), halved(np.asarray(mask.convert("RGB"))), atol=0.51
    )


@pytest.mark.parametrize("name", ["x.png", "x.tif", "x.jpg"])
def test_exif_rotation_is_applied_once_and_the_profile_is_kept(name):
    pixels, exif = np.zeros((16, 32, 3), "uint8"), Image.Exif()
    pixels[:, :16], exif[0x0112] = 255, 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(pixels).save(name, exif=exif, icc_profile=profile)
    assert run("max_pool2d --kernel-size 2", name, "-o", "out") == 0
    result = Image.open(f"out/{name}")
    assert (result.getexif().get(0x0112, 1), result.info["icc_profile"]) == (1, profile)
    np.testing.assert_allclose(np.asarray(result), np.rot90(pixels[::2, ::2], -1), atol=4)


def test_a_stack_of_frames_is_not_cut_to_its_first(capsys):
    Image.new("L", (8, 8)).save("x.gif", save_all=True, append_images=[Image.new("L", (8, 8), 9)])
    assert run(HALVE, "x.gif", "-o", "out") == 1
    assert "several frames" in capsys.readouterr().err


def test_volumes_and_their_axes(rng, capsys):
    np.save("x.npy", x := rng.standard_normal((8, 10, 12), "float32"))
    assert run("avg_pool3d --kernel-size 2 x.npy -o a.npy") == 0
    np.testing.assert_allclose(np.load("a.npy"), reference.avg_pool3d(x[None], 2)[0], atol=1e-6)
    assert run("max_pool2d --kernel-size 2 x.npy -o b.npy") == 1
    assert "ambiguous; name them with --axes" in capsys.readouterr().err
    assert run("max_pool2d --kernel-size 2 --axes hwc x.npy -o b.npy") == 0
    np.testing.assert_array_equal(
        np.load("b.npy"), reference.max_pool2d(x.transpose(2, 0, 1), 2).transpose(1, 2, 0)
    )
    assert run("max_pool2d --kernel-size 2 --axes HW x.npy -o c.npy") == 1


def test_indices_go_beside_the_values_and_unpooling_finds_them(rng):
    np.save("x.npy", x := rng.random((1, 2, 6, 6), "float32"))
    assert run("max_pool2d --kernel-size 2 --return-indices x.npy -o pooled/") == 0
    assert run("max_unpool2d --kernel-size 2 pooled -o back") == 0
    expected = reference.max_unpool2d(*reference.max_pool2d(x, 2, return_indices=True), 2)
    np.testing.assert_array_equal(np.load("back/x.npy"), expected)


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_pickles_are_never_loaded(tmp_path, capsys):
    np.save("objects.npy", np.array([[Trap()]]))
    np.array([[Trap()]]).dump("pickle.npy")
    assert run("max_pool2d --kernel-size 1 objects.npy pickle.npy missing.npy -o out") == 1
    assert capsys.readouterr().err.count(".npy: ") == 3
    assert {path.name for path in tmp_path.rglob("*")} == {"objects.npy", "pickle.npy"}


def test_nothing_is_overwritten_unless_asked_or_left_half_written(tmp_path, monkeypatch, capsys):
    Image.new("L", (8, 8)).save("x.png", icc_profile=b"written after the header")
    (kept := tmp_path / "y.png").write_text("mine")
    assert run(HALVE, "x.png", "-o", "y.png") == 1
    assert "--overwrite" in capsys.readouterr().err

    def disk_full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(PngImagePlugin, "putchunk", disk_full)
        assert run(HALVE, "x.png", "-o", "y.png", "--overwrite") == 1
    assert (kept.read_text(), len(list(tmp_path.iterdir()))) == ("mine", 2)
    assert run(HALVE, "x.png", "-o", "y.png", "--overwrite") == 0
    assert Image.open(kept).size == (4, 4)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("interpolate a.png -o out", "give exactly one"),
        ("interpolate --size 4 a.png b.png -o c.png", "give a folder"),
        ("interpolate --size 4 a/x.png b/x.png -o out", "would both be"),
        ("interpolate --size 4 . -o out", "found no image"),
        ("interpolate --size 4 --antialias a.png -o out", ": --antialias does not apply"),
        (
            "avg_pool2d --kernel-size 2 --padding 2 a.png -o o",
            "--padding 2 is more than half of --kernel-size 2",
        ),
    ],
)
def test_a_bad_request_is_refused_once(words, message, capsys):
    assert run(words) == 1
    assert capsys.readouterr().err.count(message) == 1


@pytest.mark.parametrize("name", commands())
def test_help_has_every_argument_and_an_example(name, capsys):
    with pytest.raises(SystemExit):
        run(f"{name} --help")
    text = capsys.readouterr().out
    assert f"vkops run {name} --" in text
    assert all(f"--{option.name.replace('_', '-')}" in text for option in commands()[name].options)


def test_without_pillow_the_extra_is_named(tmp_path):
    Image.new("L", (8, 8)).save("x.png")
    code = """
        import sys
        sys.modules["PIL"] = None
        from vkops.cli import main
        main("run interpolate --size 2 x.png -o out".split())
    """
    assert "vkops[image]" in script(code, cwd=tmp_path).stderr


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_rotated_grey_tiff(dtype):
    pixels, exif = np.arange(6, dtype=dtype).reshape(2, 3), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save("x.tif", exif=exif)
    assert run("interpolate --scale-factor 1 x.tif -o y.tif") == 0
    np.testing.assert_array_equal(Image.open("y.tif"), np.rot90(pixels, -1))


def test_an_output_format_loses_nothing_silently(tmp_path, rng, capsys):
    Image.fromarray(pixels := rng.integers(0, 256, (8, 8, 3), "uint8")).save("x.png")
    assert run("interpolate --scale-factor 1 x.png -o x.webp") == 0
    np.testing.assert_array_equal(Image.open("x.webp"), pixels)
    Image.new("I;16", (8, 8)).save("deep.png")
    Image.new("RGBA", (8, 8)).save("clear.png")
    for source, target in ("deep.png", "y.webp"), ("clear.png", "y.jpg"):
        assert run(HALVE, source, "-o", target) == 1
        assert "tif" in capsys.readouterr().err.lower()


def test_an_integer_volume_is_cast_on_request(tmp_path, rng, capsys):
    np.save("x.npy", x := rng.integers(-1000, 3000, (4, 6, 8), "int32"))
    assert run("avg_pool3d --kernel-size 2 x.npy -o out/") == 1
    assert "give --float32" in capsys.readouterr().err
    assert run("avg_pool3d --kernel-size 2 --float32 x.npy -o out/") == 0
    np.testing.assert_array_equal(np.load("out/x.npy"), x.reshape(2, 2, 3, 2, 4, 2).mean((1, 3, 5)))
    assert len(list((tmp_path / "out").iterdir())) == 1


def test_a_number_that_names_a_folder(tmp_path, capsys):
    (tmp_path / "2024").mkdir()
    for name in ("2024/a.png", "b.bmp"):
        Image.new("L", (9, 9)).save(name)
    assert run("interpolate --size 8 6 2024 -o out") == 0
    assert Image.open("out/a.png").size == (6, 8)
    with pytest.raises(SystemExit):
        run("interpolate --size 8 2024 b.bmp -o out")
    assert "2024 is ambiguous" in capsys.readouterr().err


def test_an_npz_is_told_what_to_do(capsys):
    np.savez("x.npz", np.ones((2, 2)))
    assert run("interpolate --size 4 x.npz -o out") == 1
    assert "unzip it" in capsys.readouterr().err


def test_a_tree_of_folders_and_what_is_skipped(tmp_path, capsys):
    (tmp_path / "in/a/b").mkdir(parents=True)
    (tmp_path / "in/a/up").symlink_to(tmp_path / "in")
    for name in "x.png", "a/x.png", "a/b/y.jpg":
        Image.new("L", (8, 8)).save(f"in/{name}")
    for name in "notes.txt", "a/scan.dcm":
        (tmp_path / "in" / name).touch()
    assert run("resize --size 4 in -o flat") == 0
    said = capsys.readouterr().err
    assert "skipped 1 file of no known kind" in said
    assert "skipped 1 folder, for lack of --recursive" in said
    for _ in range(2):
        assert run("resize --size 4 --recursive in -o in/out --overwrite") == 0
    written = {
        str(path.relative_to(tmp_path / "in/out")) for path in tmp_path.glob("in/out/**/*.*")
    }
    assert written == {"x.png", "a/x.png", "a/b/y.jpg"}
    assert "skipped 1 DICOM file" in capsys.readouterr().err


def test_a_picture_is_cast_on_request():
    Image.fromarray(np.int32([[2**30, 0], [0, 0]])).save("x.tif")
    assert run("avg_pool2d --kernel-size 2 x.tif -o own.tif") == 0
    np.testing.assert_array_equal(Image.open("own.tif"), np.int32([[2**28]]), strict=True)
    assert run("avg_pool2d --kernel-size 2 --float32 x.tif -o y.tif") == 0
    np.testing.assert_array_equal(Image.open("y.tif"), np.float32([[2**28]]))
    assert Image.open("y.tif").mode == "F"


def test_a_png_or_a_jpeg_needs_only_pillow(tmp_path):
    (tmp_path / "in").mkdir()
    for mode, suffix in ("RGB", "jpg"), ("RGBA", "png"), ("I;16", "png"), ("P", "png"):
        Image.new(mode, (8, 8)).save(f"in/{mode}.{suffix}")
    code = """
        import sys
        sys.modules |= dict.fromkeys(["imagecodecs", "netpbmfile", "tifffile"])
        from vkops.cli import main
        assert main("run interpolate --size 2 in -o out".split()) == 0
    """
    assert "Wrote 4 of 4" in script(code, cwd=tmp_path).stderr


def test_links_that_lead_to_each_other_and_all_else_that_is_skipped(tmp_path, capsys):
    for folder, other in "ab", "ba":
        (tmp_path / "in" / folder).mkdir(parents=True)
        (tmp_path / "in" / folder / "link").symlink_to(f"../{other}")
    Image.new("L", (8, 8)).save("in/a/x.png")
    for name in ".x.png", "ct.nii.gz":
        (tmp_path / "in" / name).touch()
    assert run("resize --size 4 --recursive in -o out") == 0
    said = capsys.readouterr().err
    for kind in "1 hidden file", "1 scan", "2 links back up the tree":
        assert f"skipped {kind}" in said
    assert "Wrote 2 of 2" in said


def test_a_batch_is_bounded_by_its_pictures_and_its_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "_PIXELS_IN_BATCH", 100)
    tasks = [Task(tmp_path, tmp_path, None, side**2) for side in [2, 2, 2, 2, 9, 20, 2]]
    found = [[task.pixels for task in batch] for batch in pipeline.batches(tasks, 16)]
    assert found == [[4, 4, 4], [4, 81], [400], [4]]
