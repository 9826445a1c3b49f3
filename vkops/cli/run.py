"""Apply an operator to images, TIFF stacks, Zarr and .npy files.

Each operator's flags are its arguments: see `vkops run OPERATOR --help`.

examples:
  vkops run resize --short-side 256 --size 224 --filter bicubic photos/ -o small/
  vkops run interpolate --size 224 224 --mode bicubic --antialias photos/ -o small/
  vkops run interpolate --scale-factor 0.5 --mode nearest mask.png -o half.png
  vkops run avg_pool3d --kernel-size 2 --axes DHW scan.npy -o half.npy
"""

from __future__ import annotations

import argparse
import inspect
from functools import partial
from typing import Any

from vkops.calls.operator import Operator
from vkops.calls.options import REQUIRED
from vkops.cli import flags, pipeline, resize, tasks
from vkops.cli.operating import Operation
from vkops.operators import commands


def _help(operator: Operator) -> str:
    """Return the docstring, with a command in place of its example."""
    required = [option for option in operator.options if option.default is REQUIRED]
    given = " ".join(f"{flags.flag_of(o.name)} 2" for o in required or operator.options[:1])
    files = "photos/ -o results/" if operator.rank in (2, None) else "data.npy -o result.npy"
    prose = (inspect.getdoc(operator.function) or "").partition(">>>")[0]
    return f"{prose}example:\n  vkops run {operator.name} {given} {files}"


def _add_command(parsers: Any, name: str, doc: str) -> argparse.ArgumentParser:
    command = flags.add_command(parsers, name, doc)
    flags.add_files(command, "paths")
    flags.add_device(command)
    return command


def configure(parser: argparse.ArgumentParser) -> None:
    parsers = parser.add_subparsers(metavar="OPERATOR", required=True)
    command = _add_command(parsers, "resize", resize.__doc__)
    command.set_defaults(job=resize.Resize)
    resize.add_options(command)
    for name, operator in commands().items():
        command = _add_command(parsers, name, _help(operator))
        command.set_defaults(job=partial(Operation, operator))
        flags.add_reading(command)
        flags.add_options(command, operator)


def execute(options: argparse.Namespace) -> int:
    job = options.job(options)
    found = tasks.planned(options.paths, options.output, job.formats, options.recursive)
    return pipeline.execute(job, found)
