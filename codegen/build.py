"""Renders and compiles every variant, and writes the manifest."""

from __future__ import annotations

import hashlib
import json
import lzma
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
CACHE = ROOT / ".deps" / "modules"
# The shaders and Python share these lists.
_WORDS = {"formats": FORMATS, "operations": kernels.OPERATIONS, "programs": kernels.PROGRAMS}
_DECLARERS: dict[str, Callable[..., list[Declaration]]] = {
    "kernel_of": kernels.kernel_of,
    "on_grid": kernels.on_grid,
    "on_planes": kernels.on_planes,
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
    words = ("reads", "writes", "TABLE", "INDEX_FIELDS", "ALL_FORMS")
    templates.globals |= {word: getattr(kernels, word) for word in words}
    # Rendering a shader passes through its `kernels` block again, to no effect.
    templates.globals |= dict.fromkeys(_DECLARERS, lambda *_, **__: None)
    return templates


def declarations(templates: jinja2.Environment) -> list[Declaration]:
    """Run each template's `kernels` block, and return the kernels that they declare."""
    found: list[Declaration] = []

    def declare(make: Callable[..., list[Declaration]], *given: Any, **named: Any) -> None:
        found.extend(make(*given, **named))

    for name in templates.list_templates(["comp"]):
        template = templates.get_template(name)
        words = {word: partial(declare, make, name) for word, make in _DECLARERS.items()}
        list(template.blocks["kernels"](template.new_context(words)))
    return found


def compile_variant(
    templates: jinja2.Environment,
    kernel: Declaration,
    variant: Variant,
    folder: Path,
    cache: Path | None = None,
) -> None:
    """Render and compile one variant of a kernel into `folder`.

    `cache` keeps modules by the digest of their GLSL, so an edit rebuilds only those that it
    changes.
    """
    name = kernel.template
    context = {"kernel": kernel, "variant": variant, **_WORDS, **kernel.options}
    try:
        source = templates.get_template(name).render(context)
    except jinja2.TemplateError as error:
        raise ShaderError(f"shaders/{name}: {error}") from error
    module, digest = folder / kernel.module(variant), hashlib.sha256(source.encode()).hexdigest()
    if cache and (cache / digest).exists():
        shutil.copy(cache / digest, module)
        return
    compile_shader(name, source, module)
    if cache:
        cache.mkdir(parents=True, exist_ok=True)
        Path(shutil.copy(module, cache / module.name)).replace(cache / digest)


def _archive(kernel: Declaration, modules: Path, folder: Path) -> list[Any]:
    """Compress a kernel's variants into one file, and return the manifest's entry for each.

    Variants are much alike, so together they compress to a third of what they would apart.
    """
    variants, code = [], b""
    for variant in kernel.variants():
        start, code = len(code), code + (modules / kernel.module(variant)).read_bytes()
        descriptors = list(map(variant.descriptor, kernel.bindings))
        variants.append([variant._asdict(), start, len(code), descriptors])
    # These settings suit 32-bit words.
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 2, "lc": 1, "lp": 2}]
    (folder / f"{kernel.name}.xz").write_bytes(lzma.compress(code, filters=filters))
    return variants


def _describe(kernel: Declaration) -> dict[str, Any]:
    """Return a kernel's interface, as the manifest stores it."""
    packing = "".join(FIELD_CODES[kind] for kind in kernel.fields.values())
    push_bytes = 4 * (len(kernel.bindings) + 2) + struct.calcsize(packing)
    if push_bytes > PUSH_LIMIT:
        raise ShaderError(f"{kernel.name} has {push_bytes} bytes of push constants; cut some")
    return {
        "bindings": [binding.name for binding in kernel.bindings],
        "first_written": sum(not binding.writes for binding in kernel.bindings),
        "fields": list(kernel.fields),
        "packing": packing,
        "constants": list(kernel.constants),
    }


def _digest() -> str:
    sources = sorted(SHADERS.rglob("*.*")) + sorted((ROOT / "codegen").glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def build(output: Path = OUTPUT, cache: Path | None = None) -> int:
    """Bring `output` up to date, wholly or not at all, and return how many modules it built."""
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
            compile_one = partial(compile_variant, templates, folder=Path(work), cache=cache)
            list(pool.map(compile_one, *zip(*jobs, strict=True)))
            archives = pool.map(lambda kernel: _archive(kernel, Path(work), fresh), declared)
            for kernel, variants in zip(declared, archives, strict=True):
                interfaces[kernel.name]["variants"] = variants
        described = {"digest": digest, **_WORDS, "kernels": interfaces}
        (fresh / manifest.name).write_text(json.dumps(described))
        shutil.rmtree(output, ignore_errors=True)
        fresh.rename(output)
    return len(jobs)
