"""What `vkops run` was asked to do to each file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vkops.calls.operator import Operator
from vkops.calls.spec import Operand, Spec
from vkops.cli import display, flags, formats
from vkops.cli.formats.volume import cause_of
from vkops.dtypes import FLOAT32, UINT8, Shape
from vkops.errors import ArgumentError, ArgumentTypeError, Error
from vkops.support import files

_ROOMY = 1000


class WriteError(Error):
    pass


def fault_in(source: Path, error: Exception) -> str:
    return str(error) if isinstance(error, WriteError) else f"{source}: {cause_of(error)}"


def name_leftovers(targets: Iterable[Path]) -> None:
    for folder in dict.fromkeys(target.parent for target in targets):
        for path in files.leftovers(folder):
            display.say(
                f"{path} is from a run that was killed, or is still going; remove it if none is"
            )


def name_dropped(source: Path, dropped: Sequence[str]) -> None:
    if dropped:
        display.say(f"{source}: dropped {'; '.join(dropped)}")


def check_outside(source: Path, target: Path) -> None:
    """Refuse an output that holds the input, or is a part of it. Replacing it removes it whole."""
    is_part = target.exists() and source.resolve() in target.resolve().parents
    if is_part or target.resolve() in source.resolve().parents:
        raise ArgumentError(f"--output {target} would replace the input; give another")


def check_carried(source: Path, target: Path, dropped: Sequence[str]) -> None:
    """Refuse to replace a file by a result that lacks some of what the file holds."""
    if dropped and target.exists() and target.samefile(source):
        raise ArgumentError(
            f"replacing it would destroy {'; '.join(dropped)}; give another --output"
        )


@dataclass(frozen=True)
class Writer:
    overwrite: bool

    def check_free(self, target: Path) -> None:
        if target.exists() and not self.overwrite:
            raise ArgumentError(f"{target} exists; give --overwrite to replace it")
        if target.is_dir() and not formats.is_zarr(target):
            raise ArgumentError(f"{target} is a folder of other things; give another --output")
        if (
            target.is_dir()
            and not target.is_symlink()
            and (others := formats.other_members(target))
        ):
            raise ArgumentError(
                f"{target} also holds {', '.join(others)}, which replacing it would destroy;"
                " give another --output, or move that out first"
            )

    @contextmanager
    def writing(self, target: Path) -> Iterator[Path]:
        """What is read in the block is read under `reading`, so other failures are the output's."""
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with files.replacing(target) as partial:
                try:
                    yield partial
                except BaseException:
                    formats.wait_for_writes(partial)
                    raise
                self.check_free(target)
        except (Error, ImportError):
            raise
        except Exception as error:
            raise WriteError(f"cannot write {target}: {cause_of(error)}") from error


@dataclass(frozen=True)
class FileJob(Writer):
    operator: Operator
    options: dict[str, Any]
    axes: str | None
    float32: bool

    @property
    def rank(self) -> int | None:
        """The number of spatial axes, if the operator or its arguments say."""
        lengths = (len(value) for value in self.options.values() if isinstance(value, tuple))
        return self.operator.rank or next(lengths, self.operator.rank_of(self.options))

    def describe(self, *operands: Operand) -> Spec:
        with flags.naming(option.name for option in self.operator.options):
            return self.operator.check(operands, self.operator.in_order(self.options))

    def takes(self, *operands: Operand) -> bool:
        try:
            self.describe(*operands)
        except ArgumentTypeError:
            return False
        return True

    def describe_shape(self, shape: Shape) -> Spec:
        """In a type that the operator takes."""
        real = Operand(shape, FLOAT32)
        return self.describe(real if self.takes(real) else Operand(shape, UINT8))

    def check(self) -> None:
        """Refuse at once what is wrong for any input: it draws the same complaint at two sizes."""
        if len(self.operator.operands) > 1:
            return
        complaints = set()
        for side in (_ROOMY, _ROOMY + 1):
            shape = (1, 1, *[side] * (self.rank or 2))
            try:
                self.describe_shape(shape)
                return
            except ArgumentError as error:
                complaints.add(str(error))
        if len(complaints) == 1:
            raise ArgumentError(*complaints)

    def apply(self, *operands: Any, out: Any = None) -> Any:
        return self.operator.function(*operands, **self.options, out=out)
