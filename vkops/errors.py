"""Every exception that vkops raises."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, TypeVar

_Self = TypeVar("_Self", bound="Error")
_UNSAID: Any = object()


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


class Argument:
    """An argument that an error speaks of. It reads as `label`, or as `label=value`.

    The label is its name, perhaps with a function's name before it or an index after it.
    """

    def __init__(self, label: str, value: Any = _UNSAID) -> None:
        self.name = label.rpartition(": ")[2].partition("[")[0]
        has_value = value is not _UNSAID
        self._text = f"{label}={value!r}" if has_value else label
        # Any other value is kept as text, so that an error always pickles and holds no array.
        self.value = None if not has_value else value if _is_plain(value) else repr(value)

    def __str__(self) -> str:
        return self._text


class Error(Exception):
    """The base class of all vkops errors. Its message reads `operator: problem; fix`.

    `.argument` is the name of the argument at fault, or None if the fault is not in just one.
    `.fix` says how to mend the call.
    """

    operator: str | None = None  # This is the function that refused the call.

    def __init__(
        self,
        *problem: str | Argument,
        fix: str | tuple[str | Argument, ...] = (),
        depends_on_input: bool = False,
    ) -> None:
        # The parts are text and `Argument`s, so that the command line can name its flags where
        # Python names its arguments.
        self._problem, self._fix = problem, (fix,) if isinstance(fix, str) else fix
        self.depends_on_input = depends_on_input  # The same arguments may suit another input.
        super().__init__(self.worded())

    @property
    def argument(self) -> str | None:
        return next((part.name for part in self._problem if isinstance(part, Argument)), None)

    @property
    def fix(self) -> str | None:
        """The advice on how to mend the call, or None if the error has none."""
        return "".join(map(str, self._fix)) or None

    def worded(self, spell: Callable[[Argument], str] = str) -> str:
        """Return the message, with each argument as `spell` writes it."""
        prefix = (self.operator, ": ") if self.operator else ()
        parts = (*prefix, *self._problem, *(("; ", *self._fix) if self._fix else ()))
        return "".join(spell(part) if isinstance(part, Argument) else str(part) for part in parts)

    def within(self: _Self, operator: str) -> _Self:
        """Return a copy of this error whose message starts with the name `operator`."""
        named = copy.copy(self)
        if self.operator:
            named._problem = (f"{self.operator}: ", *self._problem)
        named.operator = operator
        named.args = (named.worded(),)
        return named


class ArgumentError(Error, ValueError):
    """An argument has a value that the operator refuses."""


class ArgumentTypeError(Error, TypeError):
    """An argument, or an array's elements, have a type that the operator refuses."""


class OutOfRangeError(ArgumentError, IndexError):
    """An index names no element."""


class DeviceError(Error, RuntimeError):
    """A device is missing, closed or unable to do what was asked."""


class OutOfMemoryError(DeviceError, MemoryError):
    """Memory ran out. The device stays usable."""


class DeviceLostError(DeviceError):
    """The driver gave up on the device. Its tensors are gone; a new `Device` works."""


class NamedErrors:
    """A context that puts a function's name before any refusal of an argument within it.

    It is a class because `torch.compile` can trace that, and it costs less than a generator.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if not isinstance(error, (ArgumentError, ArgumentTypeError)):
            return
        if not str(error).startswith(f"{self._name}: "):  # An inner check may have named it.
            raise error.within(self._name) from None
