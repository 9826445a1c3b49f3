"""What a release promises: its public surface, and data that it stored.

The files beside this one were written by running it, as `tests.released.record`, on commit ce44eef.
"""

import argparse
import contextlib
import importlib
import inspect
import json
import pickle
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import nn

import vkops
import vkops.cli
import vkops.torch

FOLDER = Path(__file__).parent
NAMESPACES = [
    f"vkops{name}" for name in ("", ".grad", ".meta", ".reference", ".reference.grad", ".torch")
]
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


def _parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [
        f"{p.name}:{p.kind.name}" + ("" if p.default is p.empty else f"={p.default!r}")
        for p in parameters
    ]


def _functions():
    found = {}
    for namespace in NAMESPACES:
        module = importlib.import_module(namespace)
        for name in module.__all__:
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


def write():
    (FOLDER / "surface.json").write_text(json.dumps(surface(), indent=0) + "\n")
    namespaces = vkops, vkops.grad, vkops.meta, vkops.reference, vkops.reference.grad
    stored = {
        "tensor": vkops.tensor(X, layout="packed"),
        "operators": [namespace.avg_pool2d for namespace in namespaces],
        "compiled": [halve, vkops.compile(vkops.max_pool2d)],
    }
    converted = model()
    stored["report"] = vkops.torch.convert(converted)
    for name, value in stored.items():
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(value))
    torch.save(converted, FOLDER / "converted.pt")
    auto = torch.export.Dim.AUTO
    program = torch.export.export(converted, (torch.tensor(X),), dynamic_shapes=[{0: auto}])
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It names this machine's folders.
    torch.export.save(program, FOLDER / "exported.pt2")
