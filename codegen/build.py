"""Renders and compiles every variant, and writes the manifest."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import struct
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from codegen import kernels
from codegen.glslang import ShaderError, compile_shader
from codegen.kernels import FIELD_CODES, FORMATS, PUSH_LIMIT, Declaration, Variant

ROOT = Path(__file__).resolve().parent.parent
SHADERS = ROOT / "shaders"
OUTPUT = ROOT / "vkops" / "kernels"
_DECLARERS: dict[str, Callable[..., Declaration]] = {
    "kernel_of": Declaration,
    "on_grid": kernels.on_grid,
}


def environment(shaders: Path = SHADERS) -> jinja2.Environment:
    templates = jinja2.Environment(
        extensions=["jinja2.ext.do"],
        loader=jinja2.FileSystemLoader(shaders),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    words = ("reads", "writes", "TABLE", "INDEX_FIELDS")
    templates.globals |= {word: getattr(kernels, word) for word in words}
    # Rendering a shader passes through its `kernels` block again, to no effect.
    templates.globals |= dict.fromkeys(_DECLARERS, lambda *_, **__: None)
    return templates


def declarations(templates: jinja2.Environment) -> list[Declaration]:
    """Runs each template's `kernels` block."""
    found: list[Declaration] = []

    def declare(make: Callable[..., Declaration], *given: Any, **named: Any) -> None:
        found.append(make(*given, **named))

    for name in templates.list_templates(["comp"]):
        template = templates.get_template(name)
        words = {word: partial(declare, make, name) for word, make in _DECLARERS.items()}
        list(template.blocks["kernels"](template.new_context(words)))
    return found


def compile_variant(
    templates: jinja2.Environment, kernel: Declaration, variant: Variant, folder: Path
) -> None:
    name = kernel.template
    context = {"kernel": kernel, "variant": variant, "formats": FORMATS, **kernel.options}
    try:
        source = templates.get_template(name).render(context)
    except jinja2.TemplateError as error:
        raise ShaderError(f"shaders/{name}: {error}") from error
    compile_shader(name, source, folder / kernel.module(variant))


def _describe(kernel: Declaration) -> dict[str, Any]:
    packing = "".join(FIELD_CODES[kind] for kind in kernel.fields.values())
    push_bytes = 4 * (len(kernel.bindings) + 2) + struct.calcsize(packing)
    if push_bytes > PUSH_LIMIT:
        raise ShaderError(f"{kernel.name} has {push_bytes} bytes of push constants; cut some")
    variants = [
        [variant._asdict(), kernel.module(variant), list(map(variant.descriptor, kernel.bindings))]
        for variant in kernel.variants()
    ]
    return {
        "bindings": [binding.name for binding in kernel.bindings],
        "first_written": sum(not binding.writes for binding in kernel.bindings),
        "fields": list(kernel.fields),
        "packing": packing,
        "constants": list(kernel.constants),
        "variants": variants,
    }


def _digest() -> str:
    sources = sorted([*SHADERS.rglob("*.*"), *(ROOT / "codegen").glob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def build(output: Path = OUTPUT) -> int:
    """Bring `output` up to date, wholly or not at all. Returns the number of modules compiled."""
    digest, manifest = _digest(), output / "manifest.json"
    if manifest.exists() and digest in manifest.read_text():
        return 0
    templates = environment()
    declared = declarations(templates)
    interfaces = {kernel.name: _describe(kernel) for kernel in declared}
    jobs = [(kernel, variant) for kernel in declared for variant in kernel.variants()]
    with tempfile.TemporaryDirectory(dir=output.parent) as work:
        fresh = Path(work, output.name)
        fresh.mkdir()
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda job: compile_variant(templates, job[0], job[1], fresh), jobs))
        described = {"digest": digest, "formats": FORMATS, "kernels": interfaces}
        (fresh / manifest.name).write_text(json.dumps(described))
        shutil.rmtree(output, ignore_errors=True)
        fresh.rename(output)
    return len(jobs)
