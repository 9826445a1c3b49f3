"""Lowers checked calls to a program's stages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from vkops.dtypes import FLOAT32, INT32, DType, Shape
from vkops.meta.spec import Kind, Spec
from vkops.ops import passes
from vkops.ops.copying import Convert, Zeros
from vkops.ops.forms import Form, Layout
from vkops.ops.indexing import Claim, MaxBackward, Take
from vkops.ops.passes import Axes
from vkops.ops.pooling import TILED_TAPS, Pool, can_tile
from vkops.ops.resampling import JOINT_TAPS, Filter, Gather
from vkops.ops.stages import Program, Stage, Value
from vkops.runtime.protocol import Limits

Values = tuple[Value, ...]


class Builder:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._stages: list[Stage] = []

    def finish(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Program:
        """The stages that the outputs need."""
        needed, kept = set(outputs), []
        for stage in reversed(self._stages):
            if needed.intersection(stage.results):
                needed.update(stage.sources)
                kept.append(stage)
        return Program(tuple(reversed(kept)), tuple(inputs), tuple(outputs))

    def _add(
        self, kind: type[Stage], sources: Values, forms: Sequence[Form], *details: Any
    ) -> Values:
        results = tuple(map(Value, forms))
        if forms[0].nbytes:
            self._stages.append(kind(sources, results, *details))
        return results

    def _holdable(self, *forms: Form) -> tuple[Form, ...]:
        """These forms, all moved to packed buffers if one is a texture that no image can hold."""
        limits = self._limits
        if all(
            form.layout != "texture"
            or (
                max(form.image_shape[:3]) <= limits.image_extent
                and form.nbytes <= limits.binding_bytes
            )
            for form in forms
        ):
            return forms
        return tuple(form.in_buffer() for form in forms)

    def copy(self, value: Value, form: Form) -> Value:
        """A new value in this form, or in the nearest that the device can hold."""
        source = value.form
        if source.batched != form.batched and "planar" not in (source.layout, form.layout):
            value = self.copy(value, source._replace(layout="planar"))
        return self._add(Convert, (value,), self._holdable(form))[0]

    def convert(self, value: Value, form: Form) -> Value:
        (form,), held = self._holdable(form), value.form
        if held.layout == form.layout == "planar":
            held = held._replace(batched=form.batched)
        return value if held == form else self.copy(value, form)

    def relayout(self, value: Value, layout: Layout) -> Value:
        return self.convert(value, value.form._replace(layout=layout))

    def apply(self, spec: Spec, operands: Sequence[Value]) -> Values:
        """The results of a call, in the layout of its first operand."""
        layout, batched = operands[0].form.layout, spec.batched
        results = self._holdable(*(Form(*result, layout, batched) for result in spec.results))
        if results[0].nbytes == 0:
            return tuple(map(Value, results))
        if operands[0].form.nbytes == 0 or (spec.kind is not Kind.MAXIMUM and spec.misses_input):
            (zeros,) = self._add(Zeros, (), [results[0].in_buffer()])
            return (self.convert(zeros, results[0]),)
        types = (spec.dtype, *(operand.form.dtype for operand in operands[1:]))
        forms = [
            Form(v.form.shape, t, layout, batched) for v, t in zip(operands, types, strict=True)
        ]
        sources = tuple(map(self.convert, operands, self._holdable(*forms)))
        return self._lower(spec, sources, results)

    def _lower(self, spec: Spec, sources: Values, results: tuple[Form, ...]) -> Values:
        def between(shape: Shape, dtype: DType) -> Form:
            return results[0].in_buffer()._replace(shape=shape, dtype=dtype)

        match spec.kind:
            case Kind.NEAREST:
                return self._add(Gather, sources, results, spec.axes)
            case Kind.UNPOOL:
                claims = self._add(Claim, sources[1:], [between(spec.shape, INT32)], spec.axes)
                return self._add(Take, sources[:1] + claims, results, spec.axes)
            case Kind.UNPOOL_BACKWARD:
                picks = self.convert(sources[1], sources[1].form.in_buffer())
                return self._add(Take, (sources[0], picks), results, spec.axes)
            case Kind.MAXIMUM_BACKWARD:
                first, rest = passes.peel(spec.axes, every_axis=True)
                merges = [] if first == spec.axes else passes.passes(rest, JOINT_TAPS)
                steps = [first, *merges]
            case Kind.FILTER:
                steps = passes.passes(spec.axes, JOINT_TAPS)
            case _:
                plain_maximum = spec.kind is Kind.MAXIMUM and not spec.returns_indices
                at_once = spec.misses_input or can_tile(spec.axes, plain_maximum)
                steps = [spec.axes] if at_once else passes.passes(spec.axes, TILED_TAPS)
        partial_types = (spec.dtype, INT32) if spec.kind is Kind.MAXIMUM else (FLOAT32,)
        for axes in steps[:-1]:
            shape = (*spec.planes, *(axis.size_out for axis in axes))
            forms = [between(shape, dtype) for dtype in partial_types[: len(results)]]
            sources = self._pass(spec, sources, forms, axes, divisor=1)
        return self._pass(spec, sources, results, steps[-1], spec.divisor)

    def _pass(
        self, spec: Spec, sources: Values, forms: Sequence[Form], axes: Axes, divisor: int
    ) -> Values:
        if spec.kind in (Kind.AVERAGE, Kind.MAXIMUM):
            return self._add(Pool, sources, forms, axes, spec.kind is Kind.AVERAGE, divisor)
        if len(sources) > 1:
            return self._add(MaxBackward, sources, forms, axes, spec.shape[len(spec.planes) :])
        return self._add(Filter, sources, forms, axes, divisor)
