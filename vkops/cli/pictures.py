"""`vkops run` on images."""

from __future__ import annotations

import importlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from vkops.calls.spec import Operand
from vkops.cli import formats
from vkops.cli.formats import images
from vkops.cli.formats.picture import Picture
from vkops.cli.formats.volume import NARROWED
from vkops.cli.jobs import FileJob, Writer, check_carried, fault_in, name_dropped
from vkops.cli.resize import PictureResize
from vkops.device import Device
from vkops.dtypes import FLOAT32, FLOAT64, UINT8, Array, Shape, largest_magnitude
from vkops.errors import ArgumentError, Error
from vkops.support.budget import Budget

_PIXELS_AT_ONCE = Budget(32 << 20)  # A larger image has the memory to itself.
_BATCH_PICTURES, _BATCH_PIXELS = 16, 8 << 20
_EXACT_IN_FLOAT32 = 1 << 24
T = TypeVar("T")
U = TypeVar("U")
Results = dict[Path, tuple[Picture, bool]]  # Each with whether it blends values.


class _Each:
    """Takes a step for each file. One that fails is left out, and the rest go on."""

    def __init__(self) -> None:
        self.faults: dict[Path, str] = {}

    def __call__(self, items: dict[Path, T], step: Callable[[Path, T], U]) -> dict[Path, U]:
        results = {}
        for source, item in items.items():
            try:
                with formats.needing_extras():
                    results[source] = step(source, item)
            except Exception as error:
                self.faults[source] = fault_in(source, error)
        return results


class _InFloat32:
    """A picture as (1, C, H, W), converted a box at a time.

    Colours are weighted by alpha, which keeps those of clear pixels out of the edges.
    """

    dtype = FLOAT32

    def __init__(self, pixels: Array, weighs: bool) -> None:
        self._planes, self._weighs = pixels.transpose(2, 0, 1)[None], weighs
        self.shape: Shape = self._planes.shape

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        values = self._planes[key].astype(FLOAT32, order="C")
        if self._weighs:
            values[:, : self.shape[1] - 1 - key[1].start] *= self._planes[:, -1:, key[2], key[3]]
        return values


class _FromFloat32(_InFloat32):
    @property
    def chunks(self) -> Shape:
        """Whole pixels, since a colour needs its alpha."""
        return 1, self.shape[1], 1, self.shape[3]

    def __setitem__(self, key: tuple[slice, ...], values: Array) -> None:
        if self._weighs:
            colour, alpha = values[:, :-1], values[:, -1:]
            colour[...] = np.divide(colour, alpha, out=np.zeros_like(colour), where=alpha > 0)
        if self._planes.dtype.kind != "f":
            limits = np.iinfo(self._planes.dtype)
            values = np.clip(np.rint(values), limits.min, limits.max)
        self._planes[key] = values


def _check_size(pixels: Array) -> None:
    if pixels.dtype.kind in "iu" and largest_magnitude(pixels) > _EXACT_IN_FLOAT32:
        raise ArgumentError(
            f"float32 cannot hold all its {pixels.dtype} values; use mode_pool2d or nearest,"
            " or for measurements give --float32"
        )


def _operate(job: FileJob, picture: Picture) -> tuple[Picture, bool]:
    """The result, and whether it blends values."""
    if job.float32:
        picture = picture.in_colours()
        picture = replace(picture, pixels=picture.pixels.astype(FLOAT32), maximum=None)
    shape = (1, 1, *picture.pixels.shape[:2])
    spec = job.describe_shape(shape)
    picture = picture if spec.is_exact else picture.in_colours()
    pixels, size = picture.pixels, spec.results[0].shape[2:]
    result = replace(picture, pixels=np.empty((*size, pixels.shape[2]), pixels.dtype))
    own, weighs = Operand(shape, pixels.dtype), picture.alpha == "straight" and not spec.is_exact
    if job.takes(own) and not (weighs or job.describe(own).narrows(own.dtype)):
        job.apply(pixels.transpose(2, 0, 1)[None], out=result.pixels.transpose(2, 0, 1)[None])
    else:
        _check_size(pixels)
        job.apply(_InFloat32(pixels, weighs), out=_FromFloat32(result.pixels, weighs))
        if pixels.dtype == FLOAT64:
            result = replace(result, dropped=(*result.dropped, NARROWED))
    return result, not spec.is_exact


def _weighs(job: PictureResize, picture: Picture) -> bool:
    return picture.alpha == "straight" and job.weights_by_alpha and picture.pixels.shape[2] % 2 == 0


def _as_bytes(job: PictureResize, picture: Picture) -> Array:
    pixels = picture.pixels
    if pixels.dtype not in (UINT8, bool) or pixels.shape[2] > 4:
        raise ArgumentError(
            f"it holds {pixels.dtype}, not bytes in up to 4 bands; use `vkops run interpolate`"
        )
    if not _weighs(job, picture):
        return pixels.view(UINT8)
    straight = Image.fromarray(pixels)
    return np.asarray(straight.convert(straight.mode.replace("A", "a")))


def _from_bytes(job: PictureResize, picture: Picture, result: Array) -> Picture:
    if not _weighs(job, picture):
        return replace(picture, pixels=result.view(picture.pixels.dtype))
    mode = "RGBA" if result.shape[2] == 4 else "LA"
    weighted = Image.frombytes(mode.replace("A", "a"), result.shape[1::-1], result.tobytes())
    return replace(picture, pixels=np.asarray(weighted.convert(mode)))


def _resize_alike(
    job: PictureResize, alike: dict[Path, Array], has_alpha: bool, each: _Each
) -> dict[Path, Array]:
    try:
        return dict(zip(alike, job.apply([*alike.values()], has_alpha), strict=True))
    except Error:  # One by one, so that only those at fault fail.
        return each(alike, lambda _, pixels: job.apply([pixels], has_alpha)[0])


def _resize(job: PictureResize, pictures: dict[Path, Picture], each: _Each) -> Results:
    """Those that are alike go to the device in one call."""
    pictures = each(pictures, lambda _, x: x.in_colours() if job.blends else x)
    kinds: defaultdict[tuple[bool, int, Any], dict[Path, Array]] = defaultdict(dict)
    for source, pixels in each(pictures, lambda _, x: _as_bytes(job, x)).items():
        kind = bool(pictures[source].alpha), pixels.shape[2], job.size_for(pixels)
        kinds[kind][source] = pixels
    results: dict[Path, Array] = {}
    for (has_alpha, *_), alike in kinds.items():
        results |= _resize_alike(job, alike, has_alpha, each)
    return each(results, lambda source, x: (_from_bytes(job, pictures[source], x), job.blends))


def _tiff() -> Any:
    return importlib.import_module("vkops.cli.formats.tiff")  # Only a TIFF needs its library.


def _check(job: FileJob) -> None:
    if job.rank not in (2, None):
        raise ArgumentError(
            f"an image has 2 spatial axes, not {job.rank}; give a 2-D operator and sizes"
        )
    if job.options.get("return_indices") or len(job.operator.operands) > 1:
        raise ArgumentError("an image has no indices; work on .npy files")


def _reader(source: Path) -> Any:
    return _tiff() if formats.is_tiff(source) else images


def _read(job: FileJob | PictureResize, source: Path, target: Path) -> Picture:
    source.stat()  # One that is missing may have been meant as a volume.
    if isinstance(job, FileJob):
        _check(job)
    if target.suffix.lower() in (".npy", ".zarr"):
        raise ArgumentError(f"{target.name} is for a volume; write an image, such as a .tif")
    job.check_free(target)
    return _reader(source).read(source)


def _write(job: Writer, source: Path, target: Path, picture: Picture, blends: bool) -> None:
    if picture.maximum:  # A cubic filter overshoots.
        picture = replace(picture, pixels=picture.pixels.clip(0, picture.maximum))
    suffix, lost = target.suffix.lower(), []
    is_tiff = suffix in formats.TIFFS or (suffix not in formats.IMAGES and formats.is_tiff(source))
    with job.writing(target) as path:
        if is_tiff:
            _tiff().write(picture, path)
        else:
            lost = images.write(picture, path, suffix, is_lossless=not blends)
        check_carried(source, target, [*picture.dropped, *lost])
    name_dropped(source, [*picture.dropped, *lost])


class Batch(NamedTuple):
    targets: dict[Path, Path]  # By source.
    pixels: int


def _pixel_count(source: Path) -> int:
    """A file that cannot be opened says why when it is read."""
    with suppress(Exception):
        return int(_reader(source).pixel_count(source))
    return 0


def batches(
    job: FileJob | PictureResize, targets: dict[Path, Path], workers: int
) -> Iterator[Batch]:
    """Small enough that each worker gets some. Only `resize` gains from more than one picture."""
    most = 1 if isinstance(job, FileJob) else min(_BATCH_PICTURES, len(targets) // workers + 1)
    batch: dict[Path, Path] = {}
    total = 0
    for source, target in targets.items():
        pixels = _pixel_count(source)
        if batch and (len(batch) == most or total + pixels > _BATCH_PIXELS):
            yield Batch(batch, total)
            batch, total = {}, 0
        batch[source] = target
        total += pixels
    if batch:
        yield Batch(batch, total)


def _results(job: FileJob | PictureResize, targets: dict[Path, Path], each: _Each) -> Results:
    pictures = each(targets, partial(_read, job))
    if isinstance(job, FileJob):
        return each(pictures, lambda _, picture: _operate(job, picture))
    return _resize(job, pictures, each)


def process(job: FileJob | PictureResize, device: Device, batch: Batch) -> dict[Path, str]:
    """Returns what went wrong, for each source where anything did."""
    each, targets = _Each(), batch.targets
    with device, _PIXELS_AT_ONCE.taking(batch.pixels):
        each(
            _results(job, targets, each),
            lambda source, result: _write(job, source, targets[source], *result),
        )
    return each.faults
