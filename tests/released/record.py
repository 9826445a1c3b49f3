"""What a release promises: its public surface, and data that it stored.

Each folder beside this file is named for a release's commit, and holds what `write` gave there.
"""

import argparse
import contextlib
import importlib
import inspect
import json
import os
import pickle
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import nn

import vkops
import vkops.cli
import vkops.torch
from vkops.compiler.target import Choice, Tile
from vkops.schedules import tuning

FOLDER = Path(__file__).parent
_PARTS = "grad meta reference reference.grad torch vision reference.vision dask ndimage"
NAMESPACES = ["vkops", *(f"vkops.{name}" for name in _PARTS.split())]
VOLUME = np.arange(5 * 6 * 7, dtype="uint16").reshape(5, 6, 7)
X = np.random.default_rng(0).standard_normal((2, 4, 10, 12)).astype("float32")


@vkops.compile
def halve(x, window=2):
    return vkops.max_pool2d(x, window)


def model():
    return nn.Sequential(
        nn.MaxPool2d(3, 2, 1),
        nn.Upsample(scale_factor=1.5, mode="bilinear"),
        nn.AvgPool2d(2, ceil_mode=True),
        nn.Upsample(size=(9, 7)),
        nn.AdaptiveMaxPool2d((5, None)),
        nn.AdaptiveAvgPool2d(3),
    )


def presets():
    return [
        vkops.vision.from_timm({"input_size": (3, 8, 8), "crop_pct": 0.9}, like="pillow12"),
        vkops.vision.from_transformers({"image_processor_type": "ViTImageProcessor", "size": 8}),
    ]


def _parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [
        f"{p.name}:{p.kind.name}" + ("" if p.default is p.empty else f"={p.default!r}")
        for p in parameters
    ]


def _defined_in(module):
    members = inspect.getmembers(module, inspect.isfunction)
    return [name for name, f in members if f.__module__ == module.__name__ and name[0] != "_"]


def _functions():
    found = {}
    for namespace in NAMESPACES:
        module = importlib.import_module(namespace)
        for name in getattr(module, "__all__", None) or _defined_in(module):
            value = getattr(module, name)
            found[f"{namespace}.{name}"] = _parameters(value) if inspect.isfunction(value) else []
            for key, member in vars(value).items() if inspect.isclass(value) else ():
                if not key.startswith("_") or (key, name) == ("__init__", "Device"):
                    signature = _parameters(member) if inspect.isfunction(member) else []
                    found[f"{namespace}.{name}.{key}"] = signature
    return found


def _flags(parser):
    found = {parser.prog: []}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                found |= _flags(command)
        else:
            names = action.option_strings or [action.dest]
            found[parser.prog] += names + [
                f"{names[0]}={choice}" for choice in action.choices or ()
            ]
    return found


def surface():
    with (
        patch.object(
            argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
        ) as parse,
        contextlib.suppress(SystemExit),
    ):
        vkops.cli.main([])
    ops = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("vkops::")]
    return {
        "functions": _functions(),
        "flags": _flags(parse.call_args.args[0]),
        "schemas": sorted(str(getattr(torch.ops.vkops, name[7:]).default._schema) for name in ops),
    }


def write(commit):
    (folder := FOLDER / commit).mkdir()
    (folder / "surface.json").write_text(json.dumps(surface(), indent=0) + "\n")
    namespaces = vkops, vkops.grad, vkops.meta, vkops.reference, vkops.reference.grad
    stored = {
        "tensor": vkops.tensor(X, layout="packed"),
        "operators": [namespace.avg_pool2d for namespace in namespaces],
        "compiled": [halve, vkops.compile(vkops.max_pool2d)],
        "presets": presets(),
    }
    converted = model()
    stored["report"] = vkops.torch.convert(converted)
    for name, value in stored.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
    torch.save(converted, folder / "converted.pt")
    auto = torch.export.Dim.AUTO
    program = torch.export.export(converted, (torch.tensor(X),), dynamic_shapes=[{0: auto}])
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It names this machine's folders.
    torch.export.save(program, folder / "exported.pt2")
    with tempfile.TemporaryDirectory() as work:
        np.save(source := f"{work}/volume.npy", VOLUME)
        vkops.cli.main(["pyramid", source, "--levels", "2", "-o", str(folder / "pyramid.zarr")])
        with patch.dict(os.environ, VKOPS_CACHE_DIR=work):
            info, choice = vkops.devices()[0], Choice("pool_tile", Tile(32, 2, 8))
            stored = tuning.store(info, info.kind, {"block_pool/planar/4B/even": choice})
        shutil.copy(stored, folder / "tuning")
