"""Renders and compiles every variant, and writes the manifest."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jinja2

from codegen.glslang import ShaderError, compile_shader
from codegen.kernels import FIELD_CODES, FORMATS, KERNELS, PUSH_LIMIT, Kernel, Variant

ROOT = Path(__file__).resolve().parent.parent
SHADERS = ROOT / "shaders"
OUTPUT = ROOT / "vkops" / "kernels"


def environment(shaders: Path = SHADERS) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(shaders),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def compile_variant(
    templates: jinja2.Environment, kernel: Kernel, variant: Variant, folder: Path
) -> None:
    name = f"{kernel.template}.comp"
    context = {"kernel": kernel, "variant": variant, "formats": FORMATS, **kernel.options}
    try:
        source = templates.get_template(name).render(context)
    except jinja2.TemplateError as error:
        raise ShaderError(f"shaders/{name}: {error}") from error
    compile_shader(name, source, folder / f"{kernel.name}_{variant.suffix}.spv")


def _describe(kernel: Kernel) -> dict[str, Any]:
    packing = "".join(FIELD_CODES[kind] for kind in kernel.fields.values())
    push_bytes = 4 * (len(kernel.bindings) + 2) + struct.calcsize(packing)
    if push_bytes > PUSH_LIMIT:
        raise ShaderError(f"{kernel.name} has {push_bytes} bytes of push constants; cut some")
    descriptors = {
        variant.suffix: list(map(variant.descriptor, kernel.bindings))
        for variant in kernel.variants()
    }
    return {
        "bindings": [binding.name for binding in kernel.bindings],
        "first_written": sum(not binding.writes for binding in kernel.bindings),
        "fields": list(kernel.fields),
        "packing": packing,
        "constants": list(kernel.constants),
        "descriptors": descriptors,
    }


def _digest() -> str:
    sources = sorted([*SHADERS.rglob("*.*"), *(ROOT / "codegen").glob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def build(output: Path = OUTPUT) -> int:
    """Bring `output` up to date, wholly or not at all. Returns the number of modules compiled."""
    digest, manifest = _digest(), output / "manifest.json"
    if manifest.exists() and digest in manifest.read_text():
        return 0
    kernels = {kernel.name: _describe(kernel) for kernel in KERNELS}
    jobs = [(kernel, variant) for kernel in KERNELS for variant in kernel.variants()]
    templates = environment()
    with tempfile.TemporaryDirectory(dir=output.parent) as work:
        fresh = Path(work, output.name)
        fresh.mkdir()
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda job: compile_variant(templates, job[0], job[1], fresh), jobs))
        described = {"digest": digest, "formats": FORMATS, "kernels": kernels}
        (fresh / manifest.name).write_text(json.dumps(described))
        shutil.rmtree(output, ignore_errors=True)
        fresh.rename(output)
    return len(jobs)
