"""Whatever a file says of its values, geometry or channels is kept, or named as dropped."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from tests.cli.test_pyramid import pyramid
from tests.cli.test_run import in_a_new_folder, run  # noqa: F401
from vkops import cli, io
from vkops.errors import ArgumentError

SAME, HALVE = "interpolate --scale-factor 1", "avg_pool2d --kernel-size 2"
X = np.random.default_rng(0).integers(0, 200, (6, 16, 20), "uint16")


def read(name):
    return io.read(Path(name))


def names_in(raster):
    return tuple(channel.name for channel in raster.channels)


def refused(name, message, capsys):
    before = sorted(Path().iterdir())
    assert run(SAME, name, "-o", "y.tif") == cli.main(["pyramid", name, "-o", "y.zarr"]) == 1
    assert capsys.readouterr().err.count(message) == 2
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    "options", [{"imagej": True}, {"ome": True}, {"metadata": None}, {}], ids=str
)
def test_a_stack_that_is_cut_short(options, compression, capsys):
    tifffile.imwrite("x.tif", X, compression=compression, **options)
    with tifffile.TiffFile("x.tif") as file:
        ends = [page.dataoffsets[0] + page.databytecounts[0] for page in file.pages]
    whole = Path("x.tif").read_bytes()
    for end in ends[3], ends[3] + 40, ends[5] - 9:
        Path("x.tif").write_bytes(whole[:end])
        refused("x.tif", "cut short", capsys)


@pytest.mark.parametrize("options", [{"ome": True}, {"bigtiff": True, "metadata": None}], ids=str)
def test_a_cut_among_the_directories_or_in_the_description(options):
    """Both come after the pixels."""
    tifffile.imwrite("x.tif", X, **options)
    with tifffile.TiffFile("x.tif") as file:
        ends = [*range(file.pages[2].offset, file.pages[3].offset + 9, 3)]
    whole = Path("x.tif").read_bytes()
    for end in *ends, *([len(whole) - 9] if "ome" in options else []):
        Path("x.tif").write_bytes(whole[:end])
        with pytest.raises(ArgumentError, match="cut short"):
            read("x.tif")


def ome_xml(names, pixels=""):
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{name}">urn:uuid:{z}</UUID></TiffData>'
        for z, name in enumerate(names)
    )
    return (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"'
        ' UUID="urn:uuid:{}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT"'
        f' Type="uint16" SizeX="20" SizeY="16" SizeZ="{len(names)}" SizeC="1" SizeT="1" {pixels}>'
        f'<Channel ID="Channel:0:0"/>{planes}</Pixels></Image></OME>'
    )


def test_a_set_of_files_that_lacks_one(capsys):
    names = [f"z{z}.ome.tif" for z in range(3)]
    for z, name in enumerate(names):
        tifffile.imwrite(name, X[z], description=ome_xml(names).format(z), metadata=None)
    np.testing.assert_array_equal(pyramid(names[0])[0][0], X[:3])
    Path(names[1]).write_bytes(Path(names[1]).read_bytes()[:30])
    refused(names[0], "planes in z1.ome.tif, and it is cut short", capsys)
    Path(names[1]).unlink()
    refused(names[0], "z1.ome.tif are missing", capsys)


def test_binary_only_with_and_without_its_companion(capsys):
    names = ["a.ome.tif", "b.ome.tif"]
    for z, name in enumerate(names):
        head = ome_xml(names).format(z).partition("<Image")[0]
        pointer = '<BinaryOnly MetadataFile="x.companion.ome" UUID="urn:uuid:9"/></OME>'
        tifffile.imwrite(name, X[z], description=head + pointer, metadata=None)
    assert run(SAME, names[0], "-o", "alone.tif") == 0
    assert "dropped its OME metadata" in capsys.readouterr().err
    np.testing.assert_array_equal(tifffile.imread("alone.tif"), X[0])
    Path("x.companion.ome").write_text(ome_xml(names, 'PhysicalSizeZ="2"').format(9))
    assert run(SAME, names[0], "-o", "whole.tif") == 0
    np.testing.assert_array_equal(tifffile.imread("whole.tif"), X[:2])
    assert read("whole.tif").spacing["Z"].step == 2


def test_binary_only_whose_metadata_is_in_another_tiff():
    names = ["a.ome.tif", "b.ome.tif"]
    head = ome_xml(names).format(1).partition("<Image")[0]
    pointer = '<BinaryOnly MetadataFile="a.ome.tif" UUID="urn:uuid:0"/></OME>'
    tifffile.imwrite(names[0], X[0], description=ome_xml(names).format(0), metadata=None)
    tifffile.imwrite(names[1], X[1], description=head + pointer, metadata=None)
    np.testing.assert_array_equal(read(names[1]).values[...], X[:2])


@pytest.mark.parametrize("planes", [0, slice(None)])
def test_imagejs_calibration(planes, capsys):
    signed = X[planes].astype("int16") - 1000
    stored = (signed.astype("int32") + 32768).astype("uint16")
    tifffile.imwrite("x.tif", stored, imagej=True, metadata={"cf": 0, "c0": -32768.0, "c1": 1.0})
    assert run(SAME, "x.tif", "-o", "y.tif") == 0
    np.testing.assert_array_equal(tifffile.imread("y.tif"), signed, strict=True)
    tifffile.imwrite("x.tif", stored, imagej=True, metadata={"cf": 0, "c0": 3, "c1": 0.5})
    assert run(SAME, "x.tif", "-o", "z.tif") == 0
    assert "dropped ImageJ's calibration" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["y.tif", "y.zarr"])
def test_a_hyperstacks_step_of_one_and_its_origin(target):
    metadata = {"axes": "ZCYX", "unit": "micron", "xorigin": 10, "zorigin": -2}
    tifffile.imwrite(
        "x.tif", X.reshape(2, 3, 16, 20), imagej=True, resolution=(2, 2), metadata=metadata
    )
    assert run("avg_pool3d --kernel-size 2 x.tif -o", target) == 0
    spacing = read(target).spacing
    assert [spacing[a] for a in "ZX"] == [(2, "micrometer", 2.5), (1, "micrometer", -4.75)]


@pytest.mark.parametrize("dtype", ["uint16", "float16", "int64"])
def test_channels_names_go_everywhere(dtype, capsys):
    names = ("DAPI", "<GFP & µ>", "488")
    metadata = {"axes": "ZCYX", "Channel": {"Name": names}, "PhysicalSizeX": 0.5}
    tifffile.imwrite("x.ome.tif", X.reshape(2, 3, 16, 20), metadata=metadata)
    pyramid("x.ome.tif")
    array = zarr.open("out.zarr/0")
    zarr.create_array("out.zarr/0", data=array[...].astype(dtype), overwrite=True)
    assert run(SAME, "out.zarr", "-o", "y.tif") == run(SAME, "y.tif", "-o", "y.zarr") == 0
    for volume in map(read, ["out.zarr", "y.tif", "y.zarr"]):
        assert (names_in(volume), volume.spacing["X"].step, volume.values.dtype) == (
            names,
            0.5,
            dtype,
        )
    assert run(SAME, "y.zarr", "-o", "y.npy") == 0
    assert "dropped its voxels' size; its channels' names" in capsys.readouterr().err


def ome_zarr(axes, types, version="0.5", **more):
    moves = [{"type": "scale", "scale": [3, 0.7, 0.7]}]
    image = {
        "axes": [{"name": name, "type": kind} for name, kind in zip(axes, types, strict=True)],
        "datasets": [{"path": "0", "coordinateTransformations": moves}],
    }
    ome = {"version": version, "multiscales": [image], **more}
    group = zarr.create_group("x.zarr", attributes={"ome": ome})
    group.create_array("0", data=X, dimension_names=axes)
    return group


@pytest.mark.parametrize(
    ("axes", "first", "planes", "step"),
    [(["channel", "y", "x"], "channel", 6, 3), (["depth", "row", "col"], "space", 3, 6)],
)
def test_axes_are_read_by_their_type(axes, first, planes, step):
    ome_zarr(axes, [first, "space", "space"])
    found, image = pyramid("x.zarr --levels 2")
    assert (found[1].shape, [axis.name for axis in image.axes]) == ((planes, 8, 10), axes)
    assert image.datasets[1].coordinateTransformations[0].scale == [step, 1.4, 1.4]


def test_isotropic_halves_the_fine_axes_first(capsys):
    ome_zarr("zyx", ["space"] * 3)
    found, image = pyramid("x.zarr --isotropic --levels 4 --float32")
    assert [level.shape for level in found] == [(6, 16, 20), (6, 8, 10), (6, 4, 5), (3, 2, 3)]
    np.testing.assert_array_equal(
        found[1], X.reshape(6, 8, 2, 10, 2).mean((2, 4), "f"), strict=True
    )
    scale, translation = image.datasets[3].coordinateTransformations
    np.testing.assert_allclose(
        [scale.scale, translation.translation], [[6, 5.6, 5.6], [1.5, 2.45, 2.45]]
    )
    np.save("x.npy", X)
    assert cli.main(["pyramid", "x.npy", "--isotropic", "-o", "y.zarr"]) == 1
    assert "leave out --isotropic" in capsys.readouterr().err


def test_an_image_of_labels(capsys):
    colours = {"colors": [{"label-value": 1, "rgba": [255, 0, 0, 255]}]}
    ome_zarr("zyx", ["space"] * 3, **{"image-label": colours})
    np.save("x.npy", X)
    wanted = pyramid("x.npy --labels --levels 2")[0][1]
    assert read("out.zarr").labels == {}
    np.testing.assert_array_equal(pyramid("x.zarr --levels 2")[0][1], wanted)
    assert read("out.zarr").labels == colours
    assert run(HALVE, "x.zarr", "-o", "y.zarr") == 1
    assert "image of labels" in capsys.readouterr().err


def test_a_version_from_before_scales(capsys):
    image = {"version": "0.3", "axes": [*"zyx"], "datasets": [{"path": "0"}]}
    group = zarr.create_group("x.zarr", zarr_format=2, attributes={"multiscales": [image]})
    group.create_array("0", data=X)
    assert cli.main(["resample", "x.zarr", "--spacing", "2", "-o", "y.zarr"]) == 1
    assert "does not give its voxels' size" in capsys.readouterr().err
    assert run(SAME, "x.zarr", "-o", "y.zarr") == 0
    np.testing.assert_array_equal(zarr.open("y.zarr/0"), X)


def test_a_version_that_is_not_known(capsys):
    ome_zarr("zyx", ["space"] * 3, "0.6")
    refused("x.zarr", "OME-Zarr 0.6", capsys)


@pytest.mark.parametrize("planes", [0, slice(None)])
def test_a_grey_ramp_is_no_palette(planes):
    x, ramp = X[planes].astype("uint8"), np.outer([257] * 3, range(256)).astype("uint16")
    tifffile.imwrite("x.tif", x, colormap=ramp, metadata=None)
    assert run(HALVE, "x.tif", "-o", "y.tif") == 0
    means = x.reshape(*x.shape[:-2], 8, 2, 10, 2).mean((-3, -1))
    np.testing.assert_allclose(tifffile.imread("y.tif"), means, atol=0.5)
    pyramid("x.tif")


def test_a_slide(rng, capsys):
    x, head = rng.integers(0, 256, (64, 96, 3), "uint8"), "Aperio Image Library v11\n"
    with tifffile.TiffWriter("x.svs") as file:
        file.write(x, tile=(32, 32), description=head + "96x64|MPP = 0.25", metadata=None)
        file.write(x[::4, ::4], description=head + "96x64 -> 24x16", metadata=None)
    found, image = pyramid("x.svs")
    np.testing.assert_array_equal(found[0], x.transpose(2, 0, 1))
    assert image.datasets[0].coordinateTransformations[0].scale == [1, 0.25, 0.25]
    assert run(SAME, "x.svs", "-o", "y.png") == run(HALVE, "x.svs", "-o", "y.tif") == 0
    assert read("y.tif").spacing["X"].step == 0.5
    assert run("resize --size 8 x.svs -o z.png") == 0
    assert capsys.readouterr().err.count("the slide's thumbnail") == 4


def imagej(lines, **options):
    """As ImageJ itself saves a stack."""
    description = "\n".join(["ImageJ=1.54f", "images=6", *lines.split(), ""])
    options |= {"byteorder": ">", "resolution": (2, 2), "resolutionunit": "none"}
    tifffile.imwrite("x.tif", X, description=description, metadata=None, **options)


@pytest.mark.parametrize(
    ("lines", "unit", "depth"),
    [
        ("slices=6 unit=inch", "inch", 1),
        ("slices=6 unit=\\u00C5", "angstrom", 1),
        ("slices=6 unit=parsec spacing=3", "parsec", 3),
        ("unit=\\u00B5m", "micrometer", 1),
        ("slices=6 spacing=3", None, 3),
    ],
)
def test_imagejs_units(lines, unit, depth):
    imagej(lines)
    assert run(SAME, "x.tif", "-o", "y.zarr") == 0
    assert [read("y.zarr").spacing[a][:2] for a in "ZX"] == [(depth, unit), (0.5, unit)]


def test_imagejs_other_keys_are_named():
    imagej("slices=6 cf=0 c0=-32768.0 c1=1.0 vunit=HU min=0 max=9 inverty=true")
    assert read("x.tif").dropped == (
        "ImageJ's display range",
        "ImageJ's upward Y axis",
        "ImageJ's unit of values, HU",
    )


def ome(**more):
    return {"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeZ": 2} | more}


def planes_at(places, unit="µm"):
    return ome(Plane={"PositionZ": places, "PositionZUnit": [unit] * 6})


@pytest.mark.parametrize(
    ("options", "what"),
    [
        (planes_at([5, 7, 9.01, 11, 13, 15]), None),
        (planes_at([15, 13, 11, 9, 7, 5]), "its planes' own positions"),
        (planes_at([5, 7, 9, 11, 13, 15], "reference frame"), "its planes' own positions"),
        (ome(Plane={"DeltaT": [0, 1, 2, 3, 4, 9]}), "its planes' times"),
        (ome(Channel={"Color": 255, "Fluor": "GFP"}), "its channels' Fluor"),
        (ome(axes="CYX"), "its step along Z, which is not among its axes"),
        ({"metadata": {"spacing": 3, "Channel": "GFP"}}, "its description's Channel, spacing"),
        ({"extratags": [(34735, "H", 4, (1, 1, 0, 0))]}, "its place on Earth"),
        ({"extratags": [(274, "H", 1, 4)]}, "its orientation tag"),
        ({"photometric": "miniswhite"}, "that 0 is white"),
    ],
)
def test_what_else_a_tiff_says_is_named(options, what, capsys):
    tifffile.imwrite("x.tif", X, **options)
    assert run(SAME, "x.tif", "-o", "y.zarr") == 0
    assert capsys.readouterr().err.partition("dropped ")[2].partition("\n")[0] == (what or "")


def test_lifetimes_are_not_averaged_as_depth(capsys):
    tifffile.imwrite("x.tif", X, ome=True, metadata={"axes": "HYX"})
    assert pyramid("x.tif --levels 2")[0][1].shape == (6, 8, 10)
    assert "dropped that an axis is of lifetimes" in capsys.readouterr().err


def test_there_is_a_name_for_each_channel_or_none(capsys):
    metadata = {"axes": "ZYXS", "Channel": {"Name": ["bright"]}}
    tifffile.imwrite("x.tif", X.reshape(2, 16, 20, 3), ome=True, metadata=metadata)
    pyramid("x.tif")
    assert names_in(read("out.zarr")) == ("bright",) * 3
    metadata = {"axes": "CYX", "Channel": {"Name": [*"abcdef"]}}
    tifffile.imwrite("x.tif", X, ome=True, metadata=metadata)
    pyramid("x.tif --axes ZYX")
    assert read("out.zarr").channels == ()
    assert "dropped its description of 6 channels" in capsys.readouterr().err


def test_what_else_a_zarr_says_is_named(capsys):
    group = ome_zarr("zyx", ["space"] * 3, **{"image-label": {"version": "0.5"}})
    group.attrs["offset"] = group["0"].attrs["resolution"] = [1, 2, 3]
    group.create_group("tables")
    assert run(SAME, "x.zarr", "-o", "y.tif") == run(SAME, "x.zarr/0", "-o", "y.npy") == 0
    said = capsys.readouterr().err
    assert "dropped its tables group; its attributes offset, resolution;" in said
    assert "; its description as labels" in said
    assert "dropped its attributes resolution; what the image x.zarr says" in said


def test_the_plane_that_viewers_open_still_exists():
    ome_zarr("zyx", ["space"] * 3, omero={"channels": [], "rdefs": {"defaultZ": 3}})
    assert run("avg_pool3d --kernel-size 2 x.zarr -o y.zarr") == 0
    assert read("y.zarr").omero["rdefs"] == {"defaultZ": 1}


def test_a_flat_image_with_an_unmeasured_z():
    group = ome_zarr("zyx", ["space"] * 3)
    group.create_array("0", data=X[:1], overwrite=True)
    for axis in (described := group.attrs["ome"])["multiscales"][0]["axes"][1:]:
        axis["unit"] = "micrometer"
    group.attrs["ome"] = described
    assert pyramid("x.zarr --isotropic --levels 2")[0][1].shape == (1, 8, 10)
    assert cli.main(["resample", "x.zarr", "--spacing", "1.4", "--order", "0", "-o", "y.zarr"]) == 0
    np.testing.assert_array_equal(read("y.zarr").values, X[:1, 1::2, 1::2])


def test_float64_stays_float64(capsys):
    np.save("x.npy", x := X[0] / 3)
    tifffile.imwrite("x.tif", x)
    assert run(HALVE, "x.npy", "x.tif", "-o", "out") == 0
    full, half = pyramid("x.npy --levels 2")[0]
    np.testing.assert_array_equal(full, x)
    for found in half, np.load("out/x.npy"), tifffile.imread("out/x.tif"):
        np.testing.assert_allclose(found, x.reshape(8, 2, 10, 2).mean((1, 3)), 1e-14, strict=True)
    assert "dropped" not in capsys.readouterr().err


def test_what_a_picture_loses_is_named(capsys):
    Image.new("L", (4, 4)).save("x.tif", icc_profile=b"icc", resolution=9, resolution_unit=3)
    assert run(SAME, "x.tif", "-o", "y.bmp") == 0
    assert "dropped its pixels' size; its ICC profile" in capsys.readouterr().err
    assert run(SAME, "--float32", "x.tif", "-o", "y.png") == 1
    assert "float32; write a .tif" in capsys.readouterr().err


def test_volumes_that_no_operator_takes(capsys):
    np.save("x.npy", X * 1j)
    refused("x.npy", "it holds complex128; save its parts", capsys)
    Path("x.nii.gz").touch()
    refused("x.nii.gz", "use `vkops resample`", capsys)
    assert run("avg_pool3d --kernel-size 2 none.zarr -o y.zarr") == 1
    assert "none.zarr: No such file" in capsys.readouterr().err
