"""Flags that commands share, and flags made from an operator's signature."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from vkops import runtime
from vkops.calls.operator import Operator
from vkops.calls.options import REQUIRED
from vkops.device import STAND_INS, Device
from vkops.errors import ArgumentError
from vkops.operators import commands

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e-?\d+)?|none", re.IGNORECASE)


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


def open_device(options: argparse.Namespace, **limits: Any) -> Device:
    limits |= {"kind": options.stand_in} if options.stand_in else {}
    return Device(options.device, runtime=options.runtime, limits=limits)


def positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is no count; give a whole number above 0")
    return int(text)


def flag_of(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")


@contextmanager
def naming(parameters: Iterable[str]) -> Iterator[None]:
    """Rewrites an error to speak of flags, and not of Python's arguments."""

    def flag(found: re.Match[str]) -> str:
        value = "" if found[2] in (None, "True", "None") else re.sub(r"[(),']", "", f" {found[2]}")
        return flag_of(found[1]) + value

    try:
        yield
    except ArgumentError as error:
        names = "|".join(parameters)
        # A bare "size" or "padding" may be plain English.
        pattern = rf"\b({names})(?:=(\([^)]*\)|[\w.'-]+)|(?= holds| resizes| is 0))"
        text = re.sub(pattern, flag, str(error))
        raise ArgumentError(
            re.sub(rf"\b(?=\w+_)({names})\b", lambda m: flag_of(m[1]), text)
        ) from None


def join_numbers(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Makes one word of `--size 224 224`'s values, so that a path may follow them.

    A later number that names a file is left as a path, and is listed apart as well.
    """
    lists = {
        flag_of(o.name) for operator in commands().values() for o in operator.options if o.is_list
    }
    lists.add("--spacing")
    words, doubtful = list[str](), list[str]()
    for word in argv:
        is_value = len(words) > 1 and words[-2] in lists and _NUMBER.fullmatch(word)
        if is_value and not os.path.exists(word):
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


def add_options(parser: argparse.ArgumentParser, operator: Operator) -> None:
    for option in operator.options:
        details: dict[str, Any] = {"type": option.element, "metavar": "N"}
        if option.is_list:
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


def given_options(options: argparse.Namespace, operator: Operator) -> dict[str, Any]:
    names = {option.name for option in operator.options}
    return {name: value for name, value in vars(options).items() if name in names}
