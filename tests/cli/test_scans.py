"""`vkops resample` on every kind of scan, onto other grids, and on folders."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import scipy.ndimage
import skimage.transform
from nibabel.processing import resample_from_to

from tests.cli.test_resample import OBLIQUE, resample, scipys
from tests.cli.test_run import in_a_new_folder  # noqa: F401
from vkops import io
from vkops.io.raster import Raster, Spacing

X = np.random.default_rng(0).normal(100, 30, (14, 12, 6)).astype("float32")
OTHER = nibabel.affines.from_matvec(np.diag([-1.1, 0.9, 2]), [41, -26, 111])


def save(name, x=X, affine=OBLIQUE):
    nibabel.Nifti1Image(x, affine).to_filename(name)
    return nibabel.load(name)


@pytest.mark.parametrize("degrees", [5, 11, 23])
def test_an_sform_and_a_qform_give_the_same_sides(degrees):
    tilt = nibabel.eulerangles.euler2mat(x=np.radians(degrees)) * (1, 1, 2.5)
    for form in "sform", "qform":
        image = nibabel.Nifti1Image(np.zeros((2, 2, 45), "int16"), None)
        getattr(image, f"set_{form}")(nibabel.affines.from_matvec(tilt), 1)
        image.to_filename("x.nii")
        assert resample(f"x.nii -o {form}.nii --spacing 1") == 0
        assert nibabel.load(f"{form}.nii").shape == (2, 2, 112)


def test_one_slice_stays_one():
    save("x.nii", X[..., :1])
    spacing = {
        axis: Spacing(step, "micrometer") for axis, step in zip("ZYX", (3, 1, 1), strict=True)
    }
    io.write(Raster(X.T[:1], "ZYX", spacing), Path("x.zarr"))
    assert resample("x.nii x.zarr -o out --spacing 1") == 0
    for found in map(io.read, Path("out").iterdir()):
        assert (found.sizes["Z"], found.spacing["Z"].step) == (1, pytest.approx(3))


@pytest.mark.parametrize("shift", [0, 10])
def test_a_conflict_of_the_forms_is_named(shift, capsys):
    image, qform = nibabel.Nifti1Image(X, OBLIQUE), OBLIQUE.copy()
    qform[0, 3] += shift
    image.set_qform(qform, 1)
    image.set_sform(OBLIQUE, 2)
    image.to_filename("x.nii")
    assert resample("x.nii -o y.nii --spacing 1") == 0
    assert ("its qform disagree by up to 10 mm" in capsys.readouterr().err) == bool(shift)
    found = nibabel.load("y.nii")
    np.testing.assert_allclose(
        (found.get_qform() - found.get_sform())[0], [0, 0, 0, shift], atol=1e-4
    )


@pytest.mark.parametrize(
    ("kind", "source", "target"),
    [
        (nibabel.Nifti1Pair, "x.hdr", "y.hdr"),
        (nibabel.Nifti2Pair, "x.img", "y.nii"),
        (nibabel.AnalyzeImage, "x.hdr", "y.img"),
        (nibabel.Nifti1Image, "x.nii.bz2", "y.nii.bz2"),
        (nibabel.MGHImage, "x.mgz", "y.mgz"),
        (nibabel.MGHImage, "x.mgh", "y.nii.gz"),
    ],
)
def test_what_nibabel_reads(kind, source, target, capsys):
    kind(X, OBLIQUE).to_filename(source)
    assert resample(f"{source} -o {target} --spacing 1.4 1.4 2") == 0
    found, change = nibabel.load(target), np.diag([2, 2, 2 / 3, 1])
    change[:3, 3] = 0.5, 0.5, -1 / 6
    np.testing.assert_allclose(found.get_fdata(), scipys(X, (7, 6, 9)), atol=1e-3)
    np.testing.assert_allclose(found.affine, nibabel.load(source).affine @ change, atol=1e-4)
    assert "dropped" not in capsys.readouterr().err


def test_other_formats_are_refused_by_name(capsys):
    Path("x.nrrd").write_text("NRRD0004\n")
    Path("IM0001").write_bytes(bytes(128) + b"DICM")
    axes = nibabel.cifti2.ScalarAxis(["a"]), nibabel.cifti2.BrainModelAxis.from_mask(np.ones(3))
    nibabel.Cifti2Image(np.ones((1, 3), "float32"), axes).to_filename("x.dscalar.nii")
    for name, kind in ("x.nrrd", "NRRD"), ("IM0001", "DICOM"), ("x.dscalar.nii", "CIFTI"):
        assert resample(f"{name} -o y.nii --spacing 1") == 1
        assert f"{name}: it is a {kind} file" in capsys.readouterr().err
    save("x.nii")
    assert resample("x.nii -o y.nrrd --spacing 1") == 1
    assert "y.nrrd names a NRRD file" in capsys.readouterr().err


@pytest.mark.parametrize("order", [0, 1, 3])
def test_like_equals_nibabel(order):
    image, grid = save("x.nii"), save("r.nii.gz", np.zeros((11, 13, 8), "uint8"), OTHER)
    assert resample(f"x.nii -o y.nii --like r.nii.gz --order {order}") == 0
    found, wanted = nibabel.load("y.nii"), resample_from_to(image, grid, order)
    assert 0.2 < np.mean(wanted.get_fdata() != 0) < 0.9
    np.testing.assert_allclose(found.get_fdata(), wanted.get_fdata(), atol=1e-3)
    np.testing.assert_array_equal(found.affine, grid.affine)


@pytest.mark.parametrize(
    ("own", "own_scale", "other", "other_scale", "written"),
    [
        ("micron", 1000, "mm", 1, "mm"),
        ("mm", 1, "meter", 0.001, "meter"),
        ("micron", 1000, "unknown", 1000, "micron"),
        ("unknown", 1000, "micron", 1000, "micron"),
    ],
)
def test_like_between_scans_in_other_units(own, own_scale, other, other_scale, written):
    for name, affine, unit, scale in (
        ("x", OBLIQUE, own, own_scale),
        ("r", OTHER, other, other_scale),
    ):
        image = nibabel.Nifti1Image(X, np.diag([scale] * 3 + [1]) @ affine)
        image.header.set_xyzt_units(unit, "sec")
        image.to_filename(f"{name}.nii")
    assert resample("x.nii -o y.nii --like r.nii --order 1") == 0
    found = nibabel.load("y.nii")
    expected = resample_from_to(nibabel.Nifti1Image(X, OBLIQUE), (X.shape, OTHER), 1).get_fdata()
    assert expected.any()
    np.testing.assert_allclose(found.get_fdata(), expected, atol=0.01)
    np.testing.assert_array_equal(found.affine, nibabel.load("r.nii").affine)
    assert found.header.get_xyzt_units() == (written, "sec")


def test_mgh_stays_in_millimetres():
    nibabel.MGHImage(X, OBLIQUE).to_filename("x.mgz")
    reference = nibabel.Nifti1Image(X, np.diag([1000, 1000, 1000, 1]) @ OTHER)
    reference.header.set_xyzt_units("micron")
    reference.to_filename("r.nii")
    assert resample("x.mgz -o y.mgz --like r.nii --order 1") == 0
    found = nibabel.load("y.mgz")
    expected = resample_from_to(nibabel.Nifti1Image(X, OBLIQUE), (X.shape, OTHER), 1)
    np.testing.assert_allclose(found.affine, OTHER, atol=1e-4)
    np.testing.assert_allclose(found.get_fdata(), expected.get_fdata(), atol=0.01)


def test_like_on_a_scaled_series_is_0_outside():
    image = nibabel.Nifti1Image(np.stack([X, 2 * X], 3).astype("int16"), OBLIQUE)
    image.header.set_slope_inter(0.5, -1024)
    image.to_filename("x.nii")
    grid = save("r.nii", X, OTHER)
    assert resample("x.nii -o y.nii --like r.nii") == 0
    wanted = resample_from_to(nibabel.load("x.nii").slicer[..., 1], grid).get_fdata()
    np.testing.assert_allclose(nibabel.load("y.nii").get_fdata()[..., 1], wanted, atol=0.26)


def test_labels_go_to_a_spacing_and_back_to_their_grid():
    save("x.nii", mask := (X > 100).astype("uint8").repeat(2, 0) * np.uint8(5))
    assert resample("x.nii -o y.nii --spacing 0.35 0.35 1 --labels") == 0
    assert resample("y.nii -o z.nii --like x.nii --labels") == 0
    assert resample("x.nii -o same.nii --like x.nii --labels") == 0
    for name in "z.nii", "same.nii":
        np.testing.assert_array_equal(nibabel.load(name).dataobj, mask)


def test_a_mask_with_a_nan_background_looks_like_labels(capsys):
    save("x.nii", np.float32([1, 5, np.nan, 1]).repeat(4)[:, None, None] * np.ones_like(X[:1]))
    assert resample("x.nii -o y.nii --spacing 0.7") == 1
    assert "look like labels" in capsys.readouterr().err


def test_a_singular_affine_is_named(capsys):
    image = save("x.nii")
    image.header["srow_x"] = image.header["srow_y"]
    nibabel.Nifti1Image(X, None, image.header).to_filename("flat.nii")
    assert resample("flat.nii -o y.nii --like x.nii") == 1
    assert "two axes one direction" in capsys.readouterr().err


def test_like_between_stacks_in_other_units(capsys):
    io.write(Raster(X, "ZYX", dict.fromkeys("ZYX", Spacing(1, "micrometer"))), Path("x.zarr"))
    grid = dict.fromkeys("ZYX", Spacing(2000, "nanometer", 1000))
    io.write(Raster(X[::2, ::2, ::2], "ZYX", grid), Path("r.tif"))
    assert resample("x.zarr -o y.zarr --like r.tif --order 1") == 0
    found = io.read(Path("y.zarr"))
    np.testing.assert_allclose(found.values, X[1::2, 1::2, 1::2], 1e-6)
    assert found.spacing["X"] == (pytest.approx(2), "micrometer", pytest.approx(1))
    save("x.nii")
    assert resample("x.nii -o y.nii --like r.tif") == resample("x.nii -o y.nii --like no.nii") == 1
    said = capsys.readouterr().err
    assert "shares no reference system" in said
    assert "--like no.nii: No such file" in said


def test_anti_alias_smooths_as_scikit_image_does():
    save("x.nii", affine=np.eye(4))
    assert resample("x.nii -o y.nii --spacing 2 3 1 --anti-alias") == 0
    wanted = skimage.transform.resize(X, (7, 4, 6), 3, "edge", anti_aliasing=True)
    np.testing.assert_allclose(nibabel.load("y.nii").dataobj, wanted, atol=1e-3)
    save("r.nii", X[::2, ::3], np.diag([2, 3, 1, 1]))
    assert resample("x.nii -o z.nii --like r.nii --anti-alias") == 0
    wanted = scipy.ndimage.gaussian_filter(X, (0.5, 1, 0), mode="nearest")[::2, ::3]
    np.testing.assert_allclose(nibabel.load("z.nii").dataobj, wanted, atol=1e-3)


def test_a_folder_of_scans(tmp_path, capsys):
    Path("in/b").mkdir(parents=True)
    save("in/a.nii.gz")
    nibabel.Nifti1Pair(X, OBLIQUE).to_filename("in/b/pair.hdr")
    for name in "cut.nii", "a.json", "a.png":
        Path("in", name).touch()
    assert resample("in -o out --spacing 2 --recursive") == 1
    said = capsys.readouterr().err
    assert "Wrote 2 of 3 files" in said
    assert f"{Path('in/cut.nii')}: " in said
    written = {path.relative_to("out").as_posix() for path in Path("out").rglob("*.*")}
    assert written == {"a.nii.gz", "b/pair.hdr", "b/pair.img"}


def test_neither_file_of_a_pair_is_overwritten_unasked():
    save("x.nii")
    Path("y.img").write_text("mine")
    assert resample("x.nii -o y.hdr --spacing 2") == 1
    assert (Path("y.img").read_text(), Path("y.hdr").exists()) == ("mine", False)
