"""`vkops pyramid`."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from distributed import LocalCluster
from ome_zarr_models.v05 import Image

from tests.cli.test_run import in_a_new_folder  # noqa: F401
from tests.processes import peak_bytes
from vkops import cli, reference
from vkops.cli import levels
from vkops.io import arrays


def pyramid(words):
    """Its levels, which a public validator has passed, and their metadata."""
    assert cli.main(["pyramid", *words.split(), "-o", "out.zarr", "--overwrite"]) == 0
    group = zarr.open_group("out.zarr", mode="r")
    (image,) = Image.from_zarr(group).attributes.ome.multiscales
    return [group[dataset.path][...] for dataset in image.datasets], image


def check_means(found, x, pool=reference.avg_pool3d):
    for level in found:
        np.testing.assert_array_equal(level, x, strict=True)
        halves = pool(
            x.reshape(-1, *x.shape[-3:]), [min(n, 2) for n in x.shape[-3:]], ceil_mode=True
        )
        x = halves.reshape(*x.shape[:-3], *halves.shape[1:])


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setitem(arrays.CHUNK, 3, (4, 16, 16))


def test_no_edge_is_lost():
    np.save("x.npy", np.array([[0, 10, 20, 30, 40]], "uint16"))
    found, image = pyramid("x.npy --levels 2")
    assert found[1].tolist() == [[5, 25, 40]]
    assert [
        list(move.model_dump().values())[1] for move in image.datasets[1].coordinateTransformations
    ] == [[1, 2], [0, 0.5]]


@pytest.mark.parametrize(
    "options",
    [
        {
            "ome": True,
            "compression": "zlib",
            "metadata": {"PhysicalSizeZ": 2, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.25},
        },
        {"imagej": True, "resolution": (4, 2), "metadata": {"spacing": 2, "unit": "um"}},
    ],
)
@pytest.mark.slow
def test_axes_and_voxel_sizes_come_from_the_file(options, rng, capsys):
    x = rng.integers(0, 65536, (21, 2, 45, 70), "uint16")
    tifffile.imwrite("x.tif", x, **options | {"metadata": options["metadata"] | {"axes": "ZCYX"}})
    found, image = pyramid("x.tif --levels 3")
    assert len(found) == 3
    check_means(found, x.swapaxes(0, 1))
    assert [(axis.name, axis.unit) for axis in image.axes] == [
        ("c", None),
        *((a, "micrometer") for a in "zyx"),
    ]
    scale, translation = image.datasets[2].coordinateTransformations
    assert (scale.scale, translation.translation) == ([1, 8, 2, 1], [0, 3, 0.75, 0.375])
    assert "%" in capsys.readouterr().err
    Path("out.zarr").rename("again.zarr")
    assert pyramid("again.zarr --levels 3")[1] == image


def test_labels_from_a_zarr_whose_chunks_are_each_read_once(rng, monkeypatch):
    x, reads = rng.integers(0, 3, (25, 50, 61)).astype("uint64") * np.uint64(2**62 + 5), Counter()
    zarr.create_array("x.zarr", data=x, chunks=(7, 20, 50))

    async def get(store, key, *rest, real=zarr.storage.LocalStore.get, **named):
        reads[key] += store.root.name == "x.zarr" and key.startswith("c/")
        return await real(store, key, *rest, **named)

    monkeypatch.setattr(zarr.storage.LocalStore, "get", get)
    check_means(pyramid("x.zarr --labels --levels 3")[0], x, reference.mode_pool3d)
    assert list((+reads).values()) == [1] * 24


@pytest.mark.slow
def test_on_a_cluster(rng):
    np.save("x.npy", x := np.asfortranarray(rng.integers(-999, 999, (40, 9, 50), "int16")))
    with LocalCluster(n_workers=2, dashboard_address=None) as cluster:
        found, _ = pyramid(f"x.npy --axes YZX --levels 4 --scheduler {cluster.scheduler_address}")
    check_means(found, x.swapaxes(0, 1))


def test_it_appears_whole_or_not_at_all(tmp_path, monkeypatch, capsys):
    np.save("x.npy", np.ones((20, 40, 40), "uint8"))
    before, _ = pyramid("x.npy --levels 2")

    def disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(levels, "halved", disk_full)
    assert cli.main(["pyramid", "x.npy", "--levels", "3", "-o", "out.zarr", "--overwrite"]) == 1
    assert "No space" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.zarr", "x.npy"]
    np.testing.assert_array_equal(zarr.open("out.zarr/1")[...], before[1])


@pytest.mark.parametrize(
    ("x", "words", "message"),
    [
        (np.ones((8, 8, 3), "uint8"), "-o o.zarr", "ambiguous"),
        (np.ones((8, 8), "uint32"), "-o o.zarr", "give --labels"),
        (np.ones((8, 8), "uint8"), "-o o.zarr --labels --float32", "leave out --float32"),
        (np.ones((8, 8), "uint8"), "-o o.zarr --levels 5", "give up to 4"),
        (np.ones((8, 8), "uint8"), "-o . --overwrite", "would replace the input"),
    ],
)
def test_refusals(x, words, message, capsys):
    np.save("x.npy", x)
    assert cli.main(["pyramid", "x.npy", *words.split()]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_volume_of_over_a_gibibyte_needs_less_than_one(tmp_path):
    np.lib.format.open_memmap("x.npy", "w+", "uint16", (520, 1024, 1024))[-1] = 8
    words = ["pyramid", "x.npy", "-o", "out.zarr", "--no-labels", "--device", "llvmpipe"]
    assert (
        peak_bytes(f"from vkops import cli; assert not cli.main({words})", cwd=tmp_path) < 1 << 30
    )
    assert (zarr.open("out.zarr/2")[-1] == 2).all()
