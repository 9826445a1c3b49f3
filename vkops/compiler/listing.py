"""A program as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from vkops import dtypes
from vkops.compiler.expressions import (
    Apply,
    AxisMap,
    Expression,
    Inside,
    Number,
    Read,
    identity_map,
    terms,
)
from vkops.compiler.fused import Fused
from vkops.compiler.stages import Program, Stage, Value


def _position(axis: AxisMap) -> str:
    text = str(axis.start)
    if axis.axis is not None:
        scale = "" if axis.step == 1 else f"{axis.step}*"
        text = f"{scale}i{axis.axis}" + (f"{axis.start:+}" if axis.start else "")
    return f"{axis.pad.mode}({text})" if axis.pad else text


class _Listing:
    def __init__(self) -> None:
        self._names: dict[Value, str] = {}

    def name(self, value: Value) -> str:
        return self._names.setdefault(value, f"v{len(self._names)}")

    def declared(self, value: Value) -> str:
        shape, dtype, layout, _ = value.desc
        return f"{self.name(value)}: {dtypes.name_of(dtype)}{list(shape)} {layout}"

    def expression(self, whole: Expression, previous: str = "") -> str:
        """Return an expression as text.

        A step that is used again is named where it first stands.
        """
        steps = [term for term in terms(whole) if isinstance(term, Apply)]
        uses = Counter(argument for step in steps for argument in step.arguments)
        names: dict[Expression, str] = {}

        def text(term: Expression) -> str:
            if not isinstance(term, Apply):
                return self.leaf(term, previous)
            if term in names:
                return names[term]
            function = term.operation.lower()
            function = dtypes.name_of(term.dtype) if function == "cast" else function
            call = f"{function}({', '.join(map(text, term.arguments))})"
            if uses[term] < 2:
                return call
            names[term] = f"t{len(names)}"
            return f"{names[term]} := {call}"

        return text(whole)

    def leaf(self, term: Expression, previous: str) -> str:
        match term:
            case Read(value, index_map) if index_map == identity_map(len(index_map)):
                return self.name(value)
            case Read(value, index_map):
                return f"{self.name(value)}[{', '.join(map(_position, index_map))}]"
            case Inside():
                return "inside"
            case Number(bits, dtype):
                return str(dtypes.from_bits(bits, dtype))
        return previous

    def computed(self, stage: Stage) -> str:
        if not isinstance(stage, Fused):
            return f"{stage.label}({', '.join(map(self.name, stage.sources))})"
        core = (
            f"{stage.core.label}({self.expression(stage.before)})"
            if stage.core and stage.before
            else ""
        )
        text = self.expression(stage.after, core)
        if stage.reduction:
            return self.expression(stage.reduction.last, f"{stage.reduction.kind}({text})")
        return text

    def line(self, stage: Stage) -> str:
        results = ", ".join(map(self.declared, stage.results))
        if isinstance(stage, Fused) and not (stage.fills_result or stage.reduction):
            results += f" at [{', '.join(map(_position, stage.target))}]"
        return f"{results} = {self.computed(stage)}"


def listing(program: Program, note: Callable[[Stage], str]) -> str:
    """Return a program as text, with a line for each stage and `note` as its comment."""
    text = _Listing()
    lines = [f"input {text.declared(value)}" for value in program.inputs]
    lines += (f"{text.line(stage)}  # {note(stage)}" for stage in program.stages)
    return "\n".join([*lines, f"return {', '.join(map(text.name, program.outputs))}"])
