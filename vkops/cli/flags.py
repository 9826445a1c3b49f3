"""Flags that commands share, and flags made from an operator's signature."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from vkops import runtime
from vkops.calls.operator import Operator
from vkops.calls.options import REQUIRED
from vkops.device import STAND_INS, Device
from vkops.errors import Argument, Error
from vkops.operators import commands

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e-?\d+)?|\d+:\d+|none", re.IGNORECASE)


def add_command(parsers: Any, name: str, doc: str) -> argparse.ArgumentParser:
    return parsers.add_parser(
        name,
        help=doc.partition("\n")[0],
        description=doc,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="an index or part of a name, from `vkops info`")
    parser.add_argument("--runtime", choices=runtime.NAMES)
    parser.add_argument(
        "--stand-in", choices=STAND_INS, help="take this kind of GPU's tiles, kernels and transfers"
    )


def add_files(parser: argparse.ArgumentParser, name: str) -> None:
    add = parser.add_argument
    add(name, metavar="PATH", nargs="+", type=Path, help="a file or a folder")
    add("-o", "--output", required=True, help="a folder, or a file for one input")
    add("--overwrite", action="store_true", help="replace files that exist")
    add("-r", "--recursive", action="store_true", help="keep a folder's tree")


def add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--axes", type=str.upper, help="of a volume, such as ZYX, HWC or TCZYX")
    parser.add_argument("--float32", action="store_true", help="cast the values to it first")


def open_device(options: argparse.Namespace, **limits: Any) -> Device:
    limits |= {"kind": options.stand_in} if options.stand_in else {}
    return Device(options.device, runtime=options.runtime, limits=limits)


def positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is no count; give a whole number above 0")
    return int(text)


def flag_of(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")


def _spelled(value: Any, between: str = " ") -> str:
    if isinstance(value, (tuple, list)):
        return between.join(_spelled(item, ":") for item in value)
    return str(value)


def worded(error: Exception, options: argparse.Namespace) -> str | None:
    """Return the message of one of vkops' errors, with the command's flags for its arguments."""

    def spell(argument: Argument) -> str:
        if argument.name not in getattr(options, "arguments", ()):
            return str(argument)
        flag, value = flag_of(argument.name), argument.value
        if value is False:
            return flag_of(f"no_{argument.name}")
        return flag if value is None or value is True else f"{flag} {_spelled(value)}"

    return error.worded(spell) if isinstance(error, Error) else None


def join_numbers(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Make one word of `--size 224 224`'s values, so that a path may follow them.

    A later number that names a file is left as a path, and is listed apart as well.
    """
    lists = {
        flag_of(o.name) for operator in commands().values() for o in operator.options if o.is_list
    }
    lists.add("--spacing")
    words, doubtful = list[str](), list[str]()
    for word in argv:
        is_value = len(words) > 1 and words[-2] in lists and _NUMBER.fullmatch(word)
        if words[-1:] == ["--nodata"]:  # argparse would take -3.4e38 for a flag.
            words[-1] += f"={word}"
        elif is_value and not os.path.exists(word):
            words[-1] += f",{word}"
        else:
            words.append(word)
            doubtful += [word] if is_value else []
    return words, doubtful


def list_of(number: type) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            values = [None if word.lower() == "none" else number(word) for word in text.split(",")]
        except ValueError:
            wanted = "whole numbers" if number is int else "numbers"
            raise argparse.ArgumentTypeError(
                f"{text!r} is not {wanted}; give one, or one for each axis"
            ) from None
        return values[0] if len(values) == 1 else tuple(values)

    return parse


def _padding(text: str) -> Any:
    """Parse "same", or for each axis a number or a BEFORE:AFTER pair."""
    if text == "same":
        return text
    try:
        sides = [tuple(map(int, word.split(":"))) for word in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is no padding; give same, or for each axis a number or BEFORE:AFTER"
        ) from None
    values = tuple(side[0] if len(side) == 1 else side for side in sides)
    return values[0] if len(sides) == len(sides[0]) == 1 else values


def _nodata(text: str) -> float | None:
    """Parse `--nodata`. An integer stays one, since a float could not hold every int64."""
    try:
        if text.lower() == "none":
            return None
        return int(text) if text.lstrip("-").isdigit() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is no value; give a number, nan or none"
        ) from None


def add_options(parser: argparse.ArgumentParser, operator: Operator) -> None:
    for option in operator.options:
        details: dict[str, Any] = {"type": option.element, "metavar": "N"}
        if option.takes_pairs:
            details = {"type": _padding, "metavar": "same | N [N ...] | BEFORE:AFTER [...]"}
        elif option.is_list:
            details = {"type": list_of(option.element), "metavar": "N [N ...]"}
        elif option.element is bool:
            details = {"action": argparse.BooleanOptionalAction}
        elif option.choices:
            details = {"choices": option.choices}
        if option.default is REQUIRED:
            details |= {"required": True, "help": "required"}
        elif option.default is not None:
            details["help"] = f"default: {option.default}"
        parser.add_argument(flag_of(option.name), default=argparse.SUPPRESS, **details)
    parser.add_argument(
        "--nodata",
        type=_nodata,
        default=argparse.SUPPRESS,
        metavar="VALUE",
        help="the number, or nan, that marks empty cells; or none; default: the file's own",
    )
    parser.set_defaults(arguments=["nodata", *(option.name for option in operator.options)])


def given_options(options: argparse.Namespace, operator: Operator) -> dict[str, Any]:
    names = {option.name for option in operator.options}
    return {name: value for name, value in vars(options).items() if name in names}
