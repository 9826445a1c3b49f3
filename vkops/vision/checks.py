"""Checks the arguments of `vision`'s functions, and turns them into a `Batch`."""

from __future__ import annotations

from typing import Any

import numpy as np

from vkops.compiler.descs import Layout
from vkops.dtypes import UINT8, Array, DType
from vkops.errors import Argument, ArgumentError, ArgumentTypeError
from vkops.operators.common import arguments as check
from vkops.operators.sampling.coordinates import Mode
from vkops.vision import axes, warping
from vkops.vision.assembly import ImageOperator, Settings
from vkops.vision.boxes import Cutouts, cut_out
from vkops.vision.geometry import Fitting, size_of
from vkops.vision.images import Image, filter_for
from vkops.vision.resizing import Resizing
from vkops.vision.scalings import Pair
from vkops.vision.tables import Crops
from vkops.vision.warping import Edges, Warping
from vkops.vision.weights import RULES, Rule

_WIDEST_WINDOW = 1 << 14  # See the note on lavapipe's loops in `schedules/grid.py`.
_TYPES = ("float32", "float16", "uint8")


class _DefaultFill(int):
    """The type of the default `fill`, which tells it from a 114 that the caller gave."""


GREY = _DefaultFill(114)


def rule_of(filter: Any, like: Any) -> Rule:
    if not isinstance(like, str) or like not in RULES:
        raise ArgumentError(
            Argument("like", like), " is unknown", fix=f"give one of {', '.join(RULES)}"
        )
    if not isinstance(filter, str) or filter not in RULES[like]:
        raise ArgumentError(
            Argument("like", like),
            " has no ",
            Argument("filter", filter),
            fix=f"give one of {', '.join(RULES[like])}",
        )
    return RULES[like][filter]


def _type_of(dtype: Any) -> DType:
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    if name not in _TYPES:
        raise ArgumentTypeError(Argument("dtype", dtype), fix=f"give one of {', '.join(_TYPES)}")
    return np.dtype(name)


def _each(name: str, value: Any, count: int, what: str) -> Array:
    """Return one number, or one for each of `count` things, as an array of `count` floats."""
    try:
        values = np.asarray(value, np.float64).ravel()
    except (TypeError, ValueError, OverflowError):
        raise ArgumentTypeError(
            Argument(name, value), fix="give a number, or one for each"
        ) from None
    if values.size not in (1, count) or not np.isfinite(values).all():
        raise ArgumentError(
            Argument(name, value),
            f" for {count} {what}",
            fix="give one finite value, or one for each",
        )
    return np.broadcast_to(values, count)


def _header(channels: int, dtype: DType, mean: Any, std: Any) -> Array:
    """Return the table's header, which holds the bits of four means and four deviations."""
    if dtype == UINT8 and (mean is not None or std is not None):
        raise ArgumentError(
            Argument("mean"),
            " and std do not apply to dtype='uint8'",
            fix="leave them out, or give a float type",
        )
    floats = np.array([[0] * 4, [1] * 4], np.float32)
    for row, (name, given) in enumerate((("mean", mean), ("std", std))):
        if given is not None:
            floats[row, :channels] = _each(name, given, channels, "channels")
    if not np.all(floats[1]):
        raise ArgumentError(Argument("std", std), " holds 0", fix="give numbers to divide by")
    return floats.view(np.int32)


def _fill(fill: Any, channels: int) -> Array:
    fills = _each("fill", fill, channels, "channels")
    if (fills != np.clip(np.rint(fills), 0, 255)).any():
        raise ArgumentError(Argument("fill", fill), fix="give whole numbers from 0 to 255")
    return np.resize(fills.astype(np.int32), 4)


def _placed(cutouts: Cutouts, fitting: Fitting, rule: Rule) -> tuple[Array, Array, Pair]:
    """Return each result's offset and resized size, and the size that holds them all."""
    owners, _, sizes, are_empty = cutouts
    if fitting.is_stretched and fitting.size:  # Every size is placed alike, so none need be tried.
        offsets, resized = np.zeros_like(sizes), np.full_like(sizes, fitting.size)
        offsets[are_empty], resized[are_empty] = -1, 1  # Nothing of an empty box is shown.
        _check_windows(cutouts, resized, rule)
        return offsets, resized, fitting.size
    keys = list(zip(*(sizes * ~are_empty[:, None]).T.tolist(), strict=True))
    places = {(0, 0): ((-1, -1), (1, 1))}
    for owner, size in zip(owners.tolist(), keys, strict=True):
        try:
            places[size] = places.get(size) or fitting.place(*size)[1:]
        except ArgumentError as error:
            raise ArgumentError(Argument(f"images[{owner}]"), f": {error}") from None
    placed = np.array([*map(places.get, keys)], np.int64).reshape(-1, 2, 2)
    offsets, resized = placed[:, 0], placed[:, 1]
    _check_windows(cutouts, resized, rule)
    del places[0, 0]
    extents = [fitting.extent(size) for _, size in places.values()]
    extents = extents or [fitting.size or fitting.scaling(1, 1)]
    height, width = map(max, zip(*extents, strict=True))
    return offsets, resized, (height, width)


def _check_windows(cutouts: Cutouts, resized: Array, rule: Rule) -> None:
    """Refuse an image that shrinks so much that its filter would have too many taps."""
    owners, _, sizes, _ = cutouts
    for n in np.flatnonzero((axes.widths(rule, sizes, resized) > _WIDEST_WINDOW).any(1))[:1]:
        raise ArgumentError(
            Argument(f"images[{owners[n]}]"),
            f" shrinks from {sizes[n].tolist()} to {resized[n].tolist()},"
            f" past the limit of {_WIDEST_WINDOW} pixels under the filter",
            fix="shrink it in two steps",
        )


def _result(
    count: int,
    channels: int | None,
    size: Pair,
    *,
    fill: Any = GREY,
    swap_rb: Any = False,
    mean: Any = None,
    std: Any = None,
    dtype: Any = "float32",
    layout: Any = None,
    image_axes: int = 0,
) -> tuple[Array, Settings, Array]:
    """Check the options of the result, and return the table's header, the settings and the fill."""
    dtype = _type_of(dtype)
    layout = check.choice("layout", "planar" if layout is None else layout, Layout)
    channels = channels or (len(mean) if check.is_sequence(mean) and 0 < len(mean) <= 4 else 3)
    swaps = check.flag("swap_rb", swap_rb) and channels > 2
    settings = Settings((count, channels, *size), dtype, layout, image_axes, swaps)
    return _header(channels, dtype, mean, std), settings, _fill(fill, channels)


def fitted(
    operator: ImageOperator,
    images: list[Image],
    channels: int | None,
    fitting: Fitting,
    *,
    filter: Any = "bilinear",
    like: Any = "pillow",
    boxes: Any = None,
    flip: Any = False,
    **options: Any,
) -> Resizing:
    """Check the options of a resize under a given `Fitting`, and return its batch."""
    rule, cutouts = rule_of(filter_for(images, filter), like), cut_out(images, boxes)
    offsets, resized, size = _placed(cutouts, fitting, rule)
    if (cutouts.sizes == resized).all():  # Every filter then copies, which takes one pass.
        rule = RULES[like]["nearest"]
    count = len(cutouts.images)
    flips = _each("flip", flip, count, "results") != 0
    header, settings, fill = _result(count, channels, size, **options)
    margin = fill if fitting.margin is None else np.resize(fitting.margin, 4)
    fills = np.where(cutouts.are_empty[:, None], fill, margin)
    crops = Crops(*cutouts[:3], resized, offsets, flips, fills)
    return Resizing(operator, images, header, settings, crops, rule, like)


def checked(
    operator: ImageOperator,
    images: list[Image],
    channels: int | None,
    size: Any,
    *,
    fit: Any = "stretch",
    short_side: Any = None,
    stride: Any = None,
    **options: Any,
) -> Resizing:
    """Check the options of `resize` or `preprocess`, and return its batch."""
    fitting = Fitting.checked(size, fit, short_side, stride)
    if not isinstance(options.get("fill", GREY), _DefaultFill):
        fitting = fitting._replace(margin=None)
    return fitted(operator, images, channels, fitting, **options)


def checked_warp(
    operator: ImageOperator,
    images: list[Image],
    channels: int | None,
    size: Any,
    *,
    matrices: Any = ((1, 0, 0), (0, 1, 0)),
    filter: Any,
    edges: Any,
    boxes: Any = None,
    flip: Any = False,
    **options: Any,
) -> Warping:
    """Check the options of `warp`, and return its batch."""
    modes = (
        check.choice("filter", filter_for(images, filter), Mode),
        check.choice("edges", edges, Edges),
    )
    size, cut, given = size_of("size", size), cut_out(images, boxes), warping.count_of(matrices)
    count = len(cut.images)
    if count != 1 and given not in (1, count):
        raise ArgumentError(f"there are {given} matrices for {count} images", fix="give one each")
    matrices = warping.matrices_of(matrices)
    count = given if count == 1 else count
    matrices, *columns = (np.resize(x, (count, *x.shape[1:])) for x in (matrices, *cut))
    inverses = warping.inverted(matrices, _each("flip", flip, count, "results") != 0, *size)
    header, settings, fill = _result(count, channels, size, **options)
    return Warping(operator, images, header, settings, Cutouts(*columns), fill, inverses, *modes)
