"""A model's steps from images to its input as data, and the helpers that presets share."""

from __future__ import annotations

import importlib
import json
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from vkops.calls import arrays
from vkops.errors import Argument, ArgumentError, ArgumentTypeError
from vkops.operators.common import arguments
from vkops.vision.assembly import ImageOperator
from vkops.vision.checks import fitted
from vkops.vision.geometry import Fitting
from vkops.vision.images import Image, in_colour
from vkops.vision.resizing import Resizing

Config = dict[str, Any]
Source = Mapping[str, Any] | str | os.PathLike[str]
Kind = Literal["np", "pt"]
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # These are the means and the deviations.


class Recipe(NamedTuple):
    """The geometry, the filter and the normalisation that a model's images go through."""

    fitting: Fitting
    filter: str
    like: str
    mean: Any
    std: Any
    channels: int | None = 3  # With None, the images decide how many channels there are.

    def check(
        self, operator: ImageOperator, held: list[Image], channels: int | None, **options: Any
    ) -> Resizing:
        """Return the checked batch for these images.

        Grey ones become colour if the model needs it.
        """
        if (channels, self.channels) == (1, 3):
            held = list(map(in_colour, held))
        elif self.channels and channels not in (None, self.channels):
            raise ArgumentError(
                Argument("images"),
                f" have {channels} channels, and the model takes {self.channels}",
                fix="convert them first",
            )
        steps = {"filter": self.filter, "like": self.like, "mean": self.mean, "std": self.std}
        return fitted(
            operator, held, self.channels or channels, self.fitting, fill=0, **steps, **options
        )


class Preset:
    """The base of the callables that prepare a model's images.

    A preset pickles as the public call that made it.
    """

    def __init__(self, maker: Callable[..., Any], config: Config, like: str) -> None:
        self._maker, self._config, self._like = maker, config, like

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Config]]:
        return partial(self._maker, like=self._like), (self._config,)

    def __repr__(self) -> str:
        return f"vkops.vision.{self._maker.__name__}({self._config}, like={self._like!r})"


def path_of(source: Source, name: str) -> Path | None:
    """Return a configuration's path, or None for a dict. A folder stands for its file `name`."""
    if isinstance(source, Mapping):
        return None
    if not isinstance(source, (str, os.PathLike)):
        raise ArgumentTypeError(
            Argument("config"),
            f" is a {type(source).__name__}",
            fix=f"give the library's own object, a dict, or the path of {name}",
        )
    return Path(source, name) if Path(source).is_dir() else Path(source)


def load(path: Path) -> Config:
    try:
        config = json.loads(path.read_bytes())
    except OSError as error:
        raise ArgumentError(
            Argument("config", str(path)),
            f" cannot be read ({error.strerror})",
            fix="download the model's file, and give its path",
        ) from None
    except ValueError as error:
        raise ArgumentError(
            Argument("config", str(path)), f" is not JSON ({error})", fix="mend it"
        ) from None
    if not isinstance(config, dict):
        raise ArgumentError(
            Argument("config", str(path)), " holds no settings", fix="give a JSON object"
        )
    return config


def refused(name: str, value: Any, fix: str) -> ArgumentError:
    """Return the error for a setting whose effect vkops does not reproduce."""
    return ArgumentError(Argument(name, value), " is not reproduced", fix=fix)


def check_kind(kind: Any) -> None:
    if kind is not None:
        arguments.choice("return_tensors", kind, Kind)


def as_kind(kind: Kind | None, result: Any) -> Any:
    """Return a result as the "np" or "pt" of `return_tensors` asks, or as it is for None."""
    if kind is None or (kind == "pt" and arrays.is_torch(result)):
        return result
    array = np.asarray(result)
    return array if kind == "np" else importlib.import_module("torch").from_numpy(array)
