"""What all the commands on files share: sets of files, extras, progress and cost."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from tests.cli.test_metadata import X, ome_xml
from tests.cli.test_pyramid import check_means, pyramid
from tests.cli.test_run import in_a_new_folder, run  # noqa: F401
from vkops import cli, io, reference
from vkops.cli import levels, pipeline
from vkops.io.raster import Channel

SIZES = " ".join(f'PhysicalSize{axis}="1"' for axis in "XYZ")


@pytest.mark.parametrize("words", ["run interpolate --scale-factor 1", "resample --spacing 1"])
def test_a_set_of_files_is_one_volume(words, capsys):
    names = [f"z{z}.ome.tif" for z in range(6)]
    Path("in").mkdir()
    for z, name in enumerate(names):
        text = ome_xml(names, SIZES).format(z)
        tifffile.imwrite(f"in/{name}", X[z], description=text, metadata=None)
    assert cli.main([*words.split(), "in", "-o", "out"]) == 0
    assert cli.main([*words.split(), *(f"in/{name}" for name in names), "-o", "y.tif"]) == 0
    for path in (*Path("out").iterdir(), "y.tif"):
        np.testing.assert_array_equal(tifffile.imread(path), X)
    assert len([*Path("out").iterdir()]) == 1
    assert cli.main([*words.split(), "in", "-o", "in", "--overwrite"]) == 1
    assert "is one of its 6 files" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words", ["run avg_pool2d --kernel-size 2", "run resize --size 4 6", "resample --spacing 1"]
)
def test_an_rgb_plane_keeps_its_pixel_size(words, rng):
    metadata = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite("x.ome.tif", rng.integers(0, 256, (8, 12, 3), "uint8"), metadata=metadata)
    assert cli.main([*words.split(), "x.ome.tif", "-o", "y.tif"]) == 0
    with tifffile.TiffFile("y.tif") as file:
        assert (file.series[0].shape, file.pages[0].photometric.name) == ((4, 6, 3), "RGB")
        assert 'PhysicalSizeX="1.0"' in file.ome_metadata


def test_channels_keep_their_colours(capsys):
    metadata = {"axes": "ZCYX", "Channel": {"Color": [-16776961, 16711935, -1]}}
    tifffile.imwrite("x.ome.tif", X.reshape(2, 3, 16, 20), metadata=metadata)
    pyramid("x.ome.tif")
    assert run("max_pool2d --kernel-size 2 x.ome.tif -o y.tif") == 0
    assert "dropped" not in capsys.readouterr().err
    assert 'Color="-16776961"' in tifffile.tiffcomment("y.tif")
    for name in "out.zarr", "y.tif":
        wanted = Channel(colour="FF0000"), Channel(colour="00FF00"), Channel()
        assert io.read(Path(name)).channels == wanted


@pytest.mark.parametrize("words", ["resample --spacing 2", "run max_pool3d --kernel-size 2"])
def test_a_pyramid_does_not_lose_its_levels_in_place(words, capsys):
    np.save("x.npy", X)
    before, _ = pyramid("x.npy --levels 2")
    assert cli.main([*words.split(), "out.zarr", "-o", "out.zarr", "--overwrite"]) == 1
    assert "would destroy its coarser levels" in capsys.readouterr().err
    np.testing.assert_array_equal(zarr.open("out.zarr/1"), before[1])


@pytest.mark.parametrize(
    ("library", "words"),
    [
        ("nibabel", "resample --spacing 1 a.nii b.nii -o out"),
        ("PIL", "run interpolate --size 2 a.npy b.png c.png -o out"),
        ("zarr", "run interpolate --size 2 a.npy -o out.zarr"),
        ("zarr", "pyramid a.npy -o out.zarr"),
    ],
)
def test_a_missing_extra_stops_at_once(library, words, monkeypatch, capsys):
    np.save("a.npy", X[0])
    for name in "a.nii", "b.nii", "b.png", "c.png":
        Path(name).touch()
    for module in "scans", "pictures", "ome_zarr":
        monkeypatch.delitem(sys.modules, f"vkops.io.{module}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    assert cli.main(words.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"vkops: this needs {library}; run `pip install 'vkops[")
    assert not [*Path().glob("out*")]


def test_a_codec_that_is_missed_later_is_named_once(monkeypatch, capsys):
    for name in "abcd":
        Image.new("L", (8, 8)).save(f"{name}.tif", compression="tiff_lzw")
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    assert run("interpolate --size 2 . -o out") == 1
    assert capsys.readouterr().err.count("this needs imagecodecs") == 1


def test_progress_within_one_file(monkeypatch, capsys):
    monkeypatch.setattr(pipeline.Job, "stream_bytes", 1 << 18)
    np.save("x.npy", np.ones((64, 128, 128), "float32"))
    assert run("max_pool3d --kernel-size 2 x.npy -o y.npy") == 0
    assert capsys.readouterr().err.count("% x.npy") > 5


@pytest.fixture
def chunks_touched(monkeypatch):
    counts = Counter()

    def counting(method):
        real = getattr(zarr.storage.LocalStore, method)

        async def counted(store, key, *rest, **named):
            counts[method, store.root, key] += "c/" in key
            return await real(store, key, *rest, **named)

        return counted

    for method in "get", "set":
        monkeypatch.setattr(zarr.storage.LocalStore, method, counting(method))
    return counts


@pytest.mark.parametrize("rank", [2, 3])
def test_many_frames_touch_each_chunk_a_few_times(rank, rng, chunks_touched):
    x = rng.integers(0, 999, (200, 2, 4, 8, 8), "uint16")
    zarr.create_array("x.zarr", data=x, chunks=(100, 2, 4, 8, 8), dimension_names=[*"tczyx"])
    assert run(f"max_pool{rank}d --kernel-size 2 x.zarr -o y.zarr") == 0
    assert max(chunks_touched.values()) <= 2
    assert chunks_touched.total() < 20
    wanted = reference.max_pool3d(x, (rank - 1, 2, 2))
    np.testing.assert_array_equal(zarr.open("y.zarr"), wanted)


@pytest.mark.parametrize("stored", [1, 7, 300])
def test_tiny_time_points_are_halved_together(stored, rng, monkeypatch):
    x, calls = rng.integers(0, 999, (300 if stored > 1 else 40, 4, 8, 8), "uint16"), []
    zarr.create_array("x.zarr", data=x, chunks=(stored, 4, 8, 8), dimension_names=[*"tzyx"])
    monkeypatch.setattr(
        levels, "halved", lambda *a, real=levels.halved: calls.append(1) or real(*a)
    )
    check_means(pyramid("x.zarr --levels 3")[0], x)
    assert len(calls) <= 4
