"""Keeps what outside compilers said of a kernel, for as long as nothing that they saw changes."""

import functools
import hashlib
import json

from tests.processes import ROOT

FOLDER = ROOT / ".deps/verdicts"
_SHAPERS = ("vkops/runtime/spirv.py", "vkops/runtime/dead_code.py", "benchmarks/compilers.py")


@functools.cache
def _of_kernel(name):
    paths = f"vkops/kernels/{name}.xz", *_SHAPERS
    return hashlib.sha256(b"".join((ROOT / path).read_bytes() for path in paths)).hexdigest()


def kept(question, kernels, ask):
    """`ask(kernels)` gives an answer for each, and is only given those that have none yet."""
    keys = (repr((question, _of_kernel(kernel.name), kernel)).encode() for kernel in kernels)
    paths = {
        k: FOLDER / hashlib.sha256(key).hexdigest() for k, key in zip(kernels, keys, strict=True)
    }
    if new := [kernel for kernel, path in paths.items() if not path.exists()]:
        FOLDER.mkdir(parents=True, exist_ok=True)
        for kernel, answer in zip(new, ask(new), strict=True):
            (draft := paths[kernel].with_suffix(".part")).write_text(json.dumps(answer))
            draft.replace(paths[kernel])
    return [json.loads(paths[kernel].read_text()) for kernel in kernels]
