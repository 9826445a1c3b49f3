"""A file keeps its values, type, bands and tags, or is refused with the cause."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image, PngImagePlugin

from tests.cli.test_run import HALVE, halved, in_a_new_folder, run  # noqa: F401
from tests.processes import peak_bytes
from vkops import io, reference
from vkops.diagnostics.check.generate import values

SAME = "interpolate --scale-factor 1 --mode nearest"


def copied(name):
    assert run(SAME, name, "-o", "out") == 0
    return Path("out", name)


@pytest.mark.parametrize(
    ("dtype", "bands", "options"),
    [
        ("uint16", 3, {"photometric": "rgb", "planarconfig": "separate"}),
        ("uint8", 3, {"photometric": "minisblack", "planarconfig": "contig"}),
        ("uint8", 4, {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        ("uint16", 4, {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
        ("int16", 1, {"byteorder": ">", "compression": "zlib"}),
        ("float32", 3, {"photometric": "rgb", "tile": (16, 16)}),
        ("uint8", 1, {"photometric": "miniswhite", "compression": "lzw"}),
        ("uint8", 1, {"colormap": np.arange(768, dtype="uint16").reshape(3, 256) * 85}),
        *((name, 1, {}) for name in ("bool", "int8", "uint32", "uint64", "float16", "float64")),
    ],
)
def test_tiff(dtype, bands, options, rng):
    pixels = values(rng, (5, 7, bands), np.dtype(dtype)).squeeze()
    is_planar = options.get("planarconfig") == "separate"
    tifffile.imwrite("x.tif", np.moveaxis(pixels, 2, 0) if is_planar else pixels, **options)
    with tifffile.TiffFile("x.tif") as before, tifffile.TiffFile(copied("x.tif")) as after:
        np.testing.assert_array_equal(after.asarray(), pixels, strict=True)
        for name in ("photometric", "extrasamples", "colormap"):
            np.testing.assert_array_equal(*(getattr(f.pages[0], name) for f in (before, after)))


@pytest.mark.parametrize("dtype", ["int16", "int32", "float64"])
@pytest.mark.parametrize("extra", ["assocalpha", "unspecified"])
def test_blending_keeps_the_type_and_weights_only_by_straight_alpha(dtype, extra, rng):
    pixels = rng.integers(-9999, 9999, (20, 30, 4)).astype(dtype)
    tifffile.imwrite("x.tif", pixels, photometric="rgb", extrasamples=[extra])
    assert run(HALVE, "x.tif", "-o", "y.tif") == 0
    assert tifffile.imread("y.tif").dtype == dtype
    np.testing.assert_allclose(tifffile.imread("y.tif"), halved(pixels), atol=0.51)


def png(rows, width, depth, colour_type, *chunks):
    header = b"IHDR", struct.pack(">2I5B", width, len(rows), depth, colour_type, 0, 0, 0)
    data = b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows))
    with open("x.png", "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for chunk in (header, *chunks, data, (b"IEND", b"")):
            PngImagePlugin.putchunk(file, *chunk)
    return "x.png"


def test_a_colour_key_stays_clear():
    deep = png(
        [struct.pack(">6H", 264, 2, 3, 264, 2, 4)],
        2,
        16,
        2,
        (b"tRNS", struct.pack(">3H", 264, 2, 3)),
    )
    assert imagecodecs.imread(copied(deep)).tolist() == [[[264, 2, 3, 0], [264, 2, 4, 65535]]]
    Path("out/x.png").unlink()
    shallow = png([b"\x5f"], 2, 4, 0, (b"tRNS", b"\0\5"))
    assert imagecodecs.imread(copied(shallow)).tolist() == [[[85, 0], [255, 255]]]


def test_tags_are_kept():
    with Image.open(
        copied(png([bytes(6)], 1, 16, 2, (b"gAMA", struct.pack(">I", 55000))))
    ) as image:
        assert image.info["gamma"] == 0.55
    exif = Image.Exif()
    exif.update(
        {
            271: "Zeiß",
            306: "2020:01:02 03:04:05",
            34665: {33434: 0.25, 36867: "2019:01:01 00:00:00"},
        }
    )
    Image.new("L", (4, 4)).save("x.tif", exif=exif.tobytes())
    with tifffile.TiffFile("x.tif") as before, tifffile.TiffFile(copied("x.tif")) as after:
        found = [after.pages[0].tags[code].value for code in (271, 306, 33434, 36867)]
        assert found == [before.pages[0].tags[271].value, exif[306], 0.25, "2019:01:01 00:00:00"]


@pytest.mark.parametrize(
    ("name", "options"),
    [("x.avif", {"level": 100, "bitspersample": 10}), ("x.jp2", {"level": 0}), ("x.png", {})],
)
def test_deep_colour(name, options, rng):
    pixels = rng.integers(0, 2 ** options.get("bitspersample", 16), (20, 30, 3), "uint16")
    imagecodecs.imwrite(name, pixels, **options)
    np.testing.assert_array_equal(imagecodecs.imread(copied(name)), pixels, strict=True)
    assert np.array_equal(Image.open(name), Image.open(f"out/{name}"))  # So its depth is the same.


def test_netpbm_keeps_its_maximum():
    Path("x.pgm").write_bytes(b"P5\n# A comment\n4 1\n20\n\0\1\2\x14")
    assert copied("x.pgm").read_bytes().split()[-2:] == [b"20", b"\0\1\2\x14"]


def test_16_bit_sgi_is_refused(capsys):
    Image.new("L", (4, 4)).save("x.sgi", bpc=2)
    assert run(SAME, "x.sgi", "-o", "out") == 1
    assert "SGI's 16 bits" in capsys.readouterr().err


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_rotated_jpeg_whose_resolution_is_text(orientation, rng):
    entries = struct.pack("<2HI4s2H2I", 282, 2, 3, b"72\0\0", 274, 3, 1, orientation)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Image.fromarray(rng.integers(0, 256, (6, 9), "uint8")).save("x.jpg", exif=exif)
    assert run(SAME, "x.jpg", "-o", "y.png") == run(SAME, "x.jpg", "-o", "y.jpg") == 0
    with Image.open("x.jpg") as image:
        turns = [
            None,
            "FLIP_LEFT_RIGHT",
            "ROTATE_180",
            "FLIP_TOP_BOTTOM",
            "TRANSPOSE",
            "ROTATE_270",
            "TRANSVERSE",
            "ROTATE_90",
        ]
        turn = turns[orientation - 1]
        np.testing.assert_array_equal(
            Image.open("y.png"), image.transpose(Image.Transpose[turn]) if turn else image
        )


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_stack_is_a_volume(compression, rng):
    x = rng.integers(0, 4096, (3, 6, 2, 10, 12), "uint16")
    metadata = {"axes": "TZCYX", "PhysicalSizeZ": 2.5, "PhysicalSizeX": 0.1, "PhysicalSizeY": 0.1}
    tifffile.imwrite("x.ome.tif", x, compression=compression, metadata=metadata, byteorder=">")
    assert run("max_pool3d --kernel-size 2 x.ome.tif -o y.tif") == 0
    with tifffile.TiffFile("y.tif") as file:
        np.testing.assert_array_equal(
            file.asarray(), reference.max_pool3d(x.swapaxes(1, 2), 2).swapaxes(1, 2), strict=True
        )
        assert (file.series[0].axes, 'PhysicalSizeZ="5.0"' in file.ome_metadata) == ("TZCYX", True)
    assert (
        run("max_pool2d --kernel-size 2 x.ome.tif -o y.zarr")
        == run(SAME, "y.zarr", "-o", "y.npy")
        == 0
    )
    for found in (zarr.open("y.zarr/0")[...], np.load("y.npy")):
        np.testing.assert_array_equal(
            found.swapaxes(1, 2), x.reshape(3, 6, 2, 5, 2, 6, 2).max((4, 6)), strict=True
        )


def test_a_plain_stack_of_colour_pages(rng):
    pages = rng.integers(0, 256, (5, 8, 9, 3), "uint8")
    first, *rest = map(Image.fromarray, pages)
    first.save("x.tif", save_all=True, append_images=rest)
    np.testing.assert_array_equal(tifffile.imread(copied("x.tif")), pages, strict=True)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGB", "RGBA", "I;16"])
def test_a_png_that_is_read_in_bands(mode, rng, monkeypatch):
    monkeypatch.setattr("vkops.io.pictures._SMALL", 0)
    image = Image.frombytes(mode, (7, 300), rng.bytes(7 * 300 * 4))
    image.save("x.png")
    np.testing.assert_array_equal(Image.open(copied("x.png")), np.asarray(image), strict=True)


@pytest.mark.slow
def test_large_pictures_take_under_three_times_the_pixels_of_one(tmp_path):
    pixels = np.full((6000, 8000, 4), 200, "uint8")
    pixels[..., 3] = np.arange(8000) % 256
    (tmp_path / "in").mkdir()
    for name in "ab":
        imagecodecs.imwrite(f"in/{name}.png", pixels, level=1)
    words = "run interpolate --size 600 800 --mode bilinear --antialias in -o out --device llvmpipe"
    assert (
        peak_bytes(f"from vkops import cli; assert not cli.main({words.split()})", cwd=tmp_path)
        < 3 * pixels.nbytes
    )
    assert (imagecodecs.imread("out/b.png")[..., :3] == 200).all()


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_stack_written_page_by_page(compression, rng):
    x = rng.integers(0, 999, (5, 8, 9), "uint16")
    with tifffile.TiffWriter("x.tif") as writer:
        for plane in x:
            writer.write(plane, compression=compression)
    np.testing.assert_array_equal(tifffile.imread(copied("x.tif")), x, strict=True)


def test_imagejs_units_and_display_colours():
    metadata = {
        "axes": "TZYX",
        "unit": "um",
        "zunit": "nm",
        "spacing": 300,
        "finterval": 5,
        "tunit": "min",
    }
    green = np.outer([0, 257, 0], range(256)).astype("uint16")
    tifffile.imwrite(
        "x.tif", np.ones((2, 4, 6, 6), "uint8"), imagej=True, colormap=green, metadata=metadata
    )
    assert run("avg_pool3d --kernel-size 2 x.tif -o y.tif") == 0
    spacing = io.read(Path("y.tif")).spacing
    assert [spacing[a][:2] for a in "TZX"] == [(5, "minute"), (600, "nanometer"), (2, "micrometer")]


def test_a_single_plane_keeps_its_pixel_size_and_its_channels_name():
    metadata = {"PhysicalSizeX": 0.5, "Channel": {"Name": ["DAPI"]}}
    tifffile.imwrite("x.ome.tif", np.ones((6, 6), "uint16"), metadata=metadata)
    assert run(HALVE, "x.ome.tif", "-o", "y.tif") == run(HALVE, "x.ome.tif", "-o", "y.png") == 0
    assert all(part in tifffile.tiffcomment("y.tif") for part in ('PhysicalSizeX="1.0"', "DAPI"))


@pytest.mark.parametrize("target", ["y.bmp", "y.gif"])
def test_transparency_is_never_dropped(target, capsys):
    Image.new("RGB", (4, 4)).save("x.png", transparency=(0, 0, 0))
    assert run(SAME, "x.png", "-o", target) == 1
    assert "write a .png" in capsys.readouterr().err
