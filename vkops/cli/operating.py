"""The job of `vkops run OPERATOR`, on pictures and on volumes."""

from __future__ import annotations

import argparse
import itertools
from dataclasses import replace
from typing import Any

from vkops import io
from vkops.calls.spec import Operand, Spec
from vkops.cli import axes, flags, floats, labels
from vkops.cli.pipeline import Job, Report
from vkops.cli.tasks import INDICES, Task
from vkops.dtypes import FLOAT32, UINT8, DType, Shape, float_for
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.io import Raster, formats, npy, outputs
from vkops.io.raster import Move, nodata_in

_ROOMY = 1000  # Arguments are first tried on an input with sides of this length.


class Operation(Job):
    def __init__(self, operator: Any, options: argparse.Namespace) -> None:
        super().__init__(options)
        self._operator, self._given = operator, flags.given_options(options, operator)
        self._arguments = operator.in_order(self._given)
        self._rank: int | None = operator.fixed_rank(self._arguments)
        self._reads_indices = len(operator.operands) > 1
        self._check_arguments()

    def _describe(self, *operands: Operand, nodata: Any = None) -> Spec:
        if nodata is None:
            return self._operator.check(operands, self._arguments)
        return self._operator.masked.check(operands, (*self._arguments, nodata))

    def _takes(self, *operands: Operand) -> bool:
        try:
            self._describe(*operands)
        except ArgumentTypeError:
            return False
        return True

    def _describe_shape(self, shape: Shape, *indices: Operand) -> Spec:
        """Describe the call in any type that the operator takes."""
        real = Operand(shape, FLOAT32)
        return self._describe(
            real if self._takes(real, *indices) else Operand(shape, UINT8), *indices
        )

    def _check_arguments(self) -> None:
        """Refuse at once what is wrong for any input, and not once for each file."""
        try:
            if not self._reads_indices:
                self._describe_shape((1, 1, *[_ROOMY] * (self._rank or 2)))
        except ArgumentError as error:
            if error.argument in self.options.arguments and not error.depends_on_input:
                raise

    def _prepared(self, raster: Raster) -> Raster:
        """Name the axes, and apply `--nodata` and `--float32`."""
        if not raster.is_picture:
            raster = axes.for_operator(raster, self.options.axes, self._rank)
        elif self._rank not in (2, None):
            raise ArgumentError(
                f"an image has 2 spatial axes, not {self._rank}",
                fix="give a 2-D operator and sizes",
            )
        elif self._reads_indices or self._given.get("return_indices"):
            raise ArgumentError("an image has no indices", fix="work on .npy files")
        if "nodata" in self.options:
            given = self.options.nodata
            if (nodata := nodata_in(given, raster.dtype)) is None and given is not None:
                raise ArgumentError(
                    f"no cell of {raster.dtype} can hold --nodata {given}",
                    fix="give the value that marks its empty cells",
                )
            raster = replace(raster, nodata=nodata)
        if not self.options.float32:
            return raster
        return (raster.in_colours() if raster.is_picture else raster).astype(FLOAT32)

    def _working_type(self, raster: Raster, shape: Shape, *indices: Operand) -> DType:
        """Return the type that the operator computes in.

        A picture is blended as floats if need be. A volume of wide integers may be labels.
        """
        if self._takes(Operand(shape, raster.dtype), *indices):
            return raster.dtype
        if not self._takes(Operand(shape, FLOAT32), *indices):
            self._describe(Operand(shape, raster.dtype), *indices)  # It raises the reason.
        if not raster.is_picture:
            raise ArgumentTypeError(
                f"it holds {raster.dtype}, which {self._operator.name} does not take",
                fix="for labels use mode_pool or nearest, and for measurements give --float32",
            )
        real = float_for(raster.dtype)
        return real if self._takes(Operand(shape, real)) else FLOAT32

    def _nodata(self, raster: Raster, operand: Operand, is_exact: bool) -> float | None:
        """Return what to leave out. A call that can leave nothing out needs a file with no gaps."""
        if raster.nodata is None or (is_exact and not self._operator.takes_nodata):
            return None
        try:
            if not self._operator.takes_nodata:
                raise ArgumentError(
                    f"{self._operator.name} would blend its no-data value, {raster.nodata}",
                    fix="use avg_pool or interpolate, or give --nodata none",
                )
            self._describe(operand, nodata=raster.nodata)
        except ArgumentError:
            if raster.has_empty_cells():
                raise
            return None
        return raster.nodata

    def _layout(self, raster: Raster) -> tuple[str, str]:
        """Return the operator's axes, with ? for one that is lacking, and those to loop over.

        The loop takes the shortest, so that the number of calls does not grow with the frames.
        """
        spatial, sizes = raster.spatial[-(self._rank or 3) :], raster.sizes
        others = [axis for axis in sizes if axis not in spatial]
        looped = sorted(others, key=sizes.__getitem__)[:-2]
        planes = "".join(axis for axis in others if axis not in looped)
        return planes.rjust(2, "?") + spatial, "".join(looped)

    def operate(self, raster: Raster, task: Task, report: Report) -> Raster:
        keeps_nodata = raster.nodata is not None or task.format in (formats.TIFF, formats.ZARR)
        raster, indices = self._prepared(raster), []
        if self._reads_indices:
            indices = [replace(io.read(task.source.with_suffix(INDICES)), axes=raster.axes)]
        order, looped = self._layout(raster)
        held = [
            Operand(x.arranged(order, dict.fromkeys(looped, 0)).shape, x.dtype) for x in indices
        ]
        is_exact = self._describe_shape(_shape(raster, order), *held).is_exact
        if not is_exact:
            raster = _blendable(raster)
            order, looped = self._layout(raster)
        shape = _shape(raster, order)
        weighs = raster.is_picture and raster.look.alpha == "straight" and not is_exact
        weighs = weighs and raster.nodata is None
        dtype = self._working_type(raster, shape, *held)
        dtype = float_for(dtype) if weighs else dtype
        spec: Any = self._describe(Operand(shape, dtype), *held)
        nodata = self._nodata(raster, Operand(shape, dtype), is_exact)
        arguments = self._given | ({} if nodata is None else {"nodata": nodata})
        if len(spec.results) > 1:
            outputs.check_free(task.target.with_suffix(INDICES), self.options.overwrite)

        def fill(stored: Raster) -> None:
            results = [stored]
            if len(spec.results) > 1:
                results.append(_new_indices(result, stored, task, spec.results[1].dtype))
            for place in itertools.product(*(range(raster.sizes[axis]) for axis in looped)):
                fixed = dict(zip(looped, place, strict=True))
                sources = [x.arranged(order, fixed) for x in (raster, *indices)]
                outs = [x.arranged(order, fixed) for x in results]
                if weighs or dtype != raster.dtype:
                    sources[0], outs[0] = floats.pair(sources[0], outs[0], dtype, nodata, weighs)
                self._operator.function(*sources, **arguments, out=outs)

        pairs = zip(order[2:], getattr(spec, "pool", spec).axes, strict=True)
        moves = {name: Move(axis.size_out, *axis.placement) for name, axis in pairs}
        result = raster.moved(moves, fill, dict.fromkeys(looped, 1))
        # A value from --nodata is recorded where there is room, and is no loss elsewhere.
        result = replace(result, nodata=raster.nodata if keeps_nodata else None)
        return labels.carry(raster, replace(result, is_blended=not is_exact))


def _shape(raster: Raster, order: str) -> Shape:
    return tuple(raster.sizes.get(axis, 1) for axis in order)


def _blendable(raster: Raster) -> Raster:
    """Turn a picture's palette into colours, which can be blended, and refuse any other labels."""
    if raster.is_picture:
        return raster.in_colours()
    if raster.labels is not None or raster.has_palette:
        what = "holds a palette's labels" if raster.has_palette else "is an image of labels"
        raise ArgumentError(f"it {what}", fix="use mode_pool or nearest on them")
    return raster


def _new_indices(result: Raster, stored: Raster, task: Task, dtype: DType) -> Raster:
    """Make the file of indices beside that of the values, with which it will be moved."""
    assert stored.path
    beside = next(
        path for path in (stored.path, stored.path.parent) if path.name == task.target.name
    )
    return Raster(npy.create(beside.with_suffix(INDICES), result.shape, dtype), result.axes)
