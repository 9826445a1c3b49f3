"""`vkops resample`."""

import gzip
from pathlib import Path

import nibabel
import numpy as np
import pytest
import scipy.ndimage
import tifffile
import zarr

from tests.cli.test_run import in_a_new_folder  # noqa: F401
from tests.processes import peak_bytes
from vkops import cli, io

OBLIQUE = np.eye(4)
OBLIQUE[:3, :3] = nibabel.eulerangles.euler2mat(0.3, -0.2, 0.1) * (-0.7, 0.7, 3)
OBLIQUE[:3, 3] = 40, -25, 110


def resample(words):
    return cli.main(["resample", *words.split(), "--device", "llvmpipe"])


def scipys(x, shape, order=3):
    zoom = np.divide(shape, x.shape)
    return scipy.ndimage.zoom(x * 1.0, zoom, order=order, mode="nearest", grid_mode=True)


def test_every_point_stays_where_it_was():
    """Each volume of the series holds one of the scanner's coordinates."""
    places = nibabel.affines.apply_affine(OBLIQUE, np.moveaxis(np.indices((20, 23, 10)), 0, -1))
    image = nibabel.Nifti1Image(places.astype("float32"), OBLIQUE)
    image.set_qform(OBLIQUE, 1)
    image.header["pixdim"][4] = 2.5
    image.to_filename("x.nii")
    assert resample("x.nii -o y.nii.gz --spacing 1 0.5 2 --order 1") == 0
    found = nibabel.load("y.nii.gz")
    assert found.shape == (14, 32, 15, 3)
    np.testing.assert_allclose(found.header.get_zooms(), (1, 16.1 / 32, 2, 2.5), 1e-5)
    inner = np.moveaxis(np.indices(found.shape[:3]), 0, -1)[1:-1, 1:-1, 1:-1]
    for affine, code in found.get_sform(True), found.get_qform(True):
        wanted = nibabel.affines.apply_affine(affine, inner)
        np.testing.assert_allclose(found.get_fdata()[1:-1, 1:-1, 1:-1], wanted, atol=1e-4)
        assert code


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_scaling_type_and_extensions_are_kept(kind, rng, capsys):
    raw = rng.integers(0, 4000, (12, 14, 6)).astype(">i2")
    image = kind(raw, OBLIQUE, kind.header_class(endianness=">"), dtype=raw.dtype)
    image.header.set_slope_inter(0.5, -1024)
    image.header.extensions.append(
        nibabel.nifti1.Nifti1Extension("comment", b"a note of 24 bytes, even")
    )
    image.header.set_dim_info(slice=2)
    image.header["slice_duration"] = 0.1
    image.to_filename("x.nii.gz")
    assert resample("--spacing 1 x.nii.gz -o y.nii") == 0
    found = nibabel.load("y.nii")
    assert (type(found), found.get_data_dtype(), found.dataobj.slope) == (kind, raw.dtype, 0.5)
    np.testing.assert_allclose(found.get_fdata(), scipys(raw, found.shape) / 2 - 1024, atol=0.26)
    assert found.header.extensions[0].get_content() == b"a note of 24 bytes, even"
    assert "dropped its slices' times" in capsys.readouterr().err


def test_a_single_slice_keeps_its_depth_and_its_repetition_time(rng):
    """Its integers are wide, and small enough to blend."""
    x = rng.integers(-(2**17), 2**17, (8, 6), "int32")
    image = nibabel.Nifti1Image(x, OBLIQUE)
    image.set_qform(OBLIQUE, 1)
    image.header["pixdim"][4] = 2.5
    image.to_filename("x.nii")
    assert resample("x.nii -o y.nii --spacing 1.4") == 0
    found = nibabel.load("y.nii")
    np.testing.assert_allclose(found.header["pixdim"][1:5], (1.4, 1.4, 3, 2.5), 1e-6)
    np.testing.assert_allclose(found.get_qform(), found.get_sform(), atol=1e-5)
    np.testing.assert_allclose(found.dataobj, scipys(x, (4, 3)), atol=1)
    assert found.get_data_dtype() == x.dtype


def test_a_mask_needs_a_flag(capsys):
    zarr.create_array("x.zarr", data=np.ones((4, 4), bool))
    assert resample("x.zarr -o y.zarr --spacing 2") == 1
    assert "holds bool, which cannot be blended; give --float32 or" in capsys.readouterr().err


def test_labels_even_as_floats(rng):
    labels = rng.choice([0.0, 5, 700], (6, 6, 4))
    nibabel.Nifti1Image(labels, np.eye(4)).to_filename("x.nii")
    assert resample("x.nii -o y.nii --spacing 0.4 --labels") == 0
    weights = [scipys(labels == n, (15, 15, 10), 1).round(9) for n in (0, 5, 700)]
    np.testing.assert_array_equal(
        nibabel.load("y.nii").dataobj, np.take([0, 5, 700], np.argmax(weights, 0))
    )


def test_from_a_hyperstack_to_zarr_and_to_tiff(rng):
    x = rng.integers(0, 4000, (6, 2, 20, 30), "uint16")
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 3, "xorigin": 4}
    tifffile.imwrite("x.tif", x, imagej=True, resolution=(2, 2), metadata=metadata)
    assert resample("x.tif -o y.zarr --spacing 1") == resample("y.zarr -o z.tif --spacing 1") == 0
    for name in "y.zarr", "z.tif":
        volume = io.read(Path(name))
        np.testing.assert_allclose(
            volume.values[...], scipys(x, (18, 2, 10, 15)).swapaxes(0, 1).clip(0), atol=0.51
        )
        assert [volume.spacing[a] for a in "ZX"] == [
            (1, "micrometer", -1),
            (1, "micrometer", -1.75),
        ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("x.nii -o y.nii --spacing 1 2", "--spacing 1.0 2.0 does not fit the axes XYZ"),
        ("x.nii -o y.nii --spacing 0", "give one size above 0"),
        ("x.nii -o y.zarr --spacing 1", "write NIfTI from NIfTI"),
        ("x.nii -o y.nii --spacing 2 --labels --order 3", "--order 3 would spoil"),
        ("x.nii -o x.nii --spacing 2", "--overwrite"),
        ("cut.nii -o y.nii --spacing 2", "cut.nii: it is cut short by 9 bytes"),
        ("cut.nii.gz -o y.nii --spacing 2", "cut.nii.gz: "),
        ("none.nii -o y.nii --spacing 2", "none.nii: No such file"),
        ("x.zarr -o y.zarr --spacing 2", "does not give its voxels' size along Z, Y, X"),
    ],
)
def test_refusals(words, message, rng, tmp_path, capsys):
    nibabel.Nifti1Image(x := rng.integers(0, 2**30, (20, 20, 20), "int32"), np.eye(4)).to_filename(
        "x.nii"
    )
    Path("cut.nii").write_bytes(Path("x.nii").read_bytes()[:-9])
    Path("cut.nii.gz").write_bytes(gzip.compress(Path("x.nii").read_bytes())[:-99])
    zarr.create_array("x.zarr", data=x)
    assert resample(words) == 1
    assert message in capsys.readouterr().err
    assert len([*tmp_path.iterdir()]) == 4


@pytest.mark.slow
def test_a_scan_of_over_a_gibibyte_needs_less_than_one(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((1024, 1024, 260))
    with open("x.nii", "wb") as file:
        header.write_to(file)
        file.truncate(header.get_data_offset() + 4 * 260 * 2**20)
    words = ["resample", "x.nii", "-o", "y.nii", "--spacing", "4", "--device", "llvmpipe"]
    assert (
        peak_bytes(f"from vkops import cli; assert not cli.main({words})", cwd=tmp_path) < 1 << 30
    )
    assert nibabel.load("y.nii").shape == (256, 256, 65)
