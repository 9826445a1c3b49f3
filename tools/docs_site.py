"""MkDocs' hooks. They add the pages that live outside `docs/`, and a reference from docstrings."""

from __future__ import annotations

import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent
_OUTSIDE_PAGES = (
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "benchmarks/results.md",
    "benchmarks/targets.md",
)
_MODULES = "vkops", "vkops.ndimage", "vkops.vision", "vkops.grad", "vkops.torch"
# These hold the same functions under another interpreter, so their pages only list the names.
_MIRRORS = "vkops.meta", "vkops.reference", "vkops.dask"
_CONSTRUCTED = "Device", "YUV"  # Users make these themselves. Functions make the other classes.


def _docstring(item: Any) -> str:
    """Return a docstring as Markdown, with its examples in code fences."""
    text = inspect.getdoc(item) or ""
    return re.sub(r"^>>> .*(?:\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)


def _signature(name: str, function: Any) -> str:
    """Return a call's arguments and defaults, without the annotations."""
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "cls")]
    return f"```python\n{name}{inspect.Signature(bare)}\n```"


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    """Yield a class's public methods and properties, apart from those of Python's own bases."""
    for name, member in inspect.getmembers(kind):
        function = member.fget if isinstance(member, property) else member
        if name[0] != "_" and str(getattr(function, "__module__", "")).startswith("vkops"):
            yield name, member


def _entry(name: str, item: Any, level: int = 2) -> Iterator[str]:
    yield f"{'#' * level} `{name}`"
    is_class = isinstance(item, type)
    if inspect.isfunction(item) or name in _CONSTRUCTED:
        yield _signature(name, item)
    if not (text := _docstring(item)):
        raise ValueError(f"{name} is public, so give it a docstring")
    yield text
    for own, member in _members(item) if is_class and not issubclass(item, Exception) else ():
        yield from _entry(f"{name}.{own}", member, level + 1)


def reference_page(path: str) -> str:
    module = importlib.import_module(path)
    items = {name: getattr(module, name) for name in module.__all__ if name[0] != "_"}
    parts = [f"# `{path}`", _docstring(module)]
    if path in _MIRRORS:
        parts.append(f"It has {', '.join(f'`{name}`' for name in sorted(items))}.")
    else:
        entries = (_entry(name, item) for name, item in items.items() if not inspect.ismodule(item))
        parts += [part for entry in entries for part in entry]
    return "\n\n".join(parts)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    sys.path.insert(0, str(ROOT))
    pages = {name: (ROOT / name).read_text("utf-8") for name in _OUTSIDE_PAGES}
    pages["LICENSE.md"] = f"# Licence\n\n{(ROOT / 'LICENSE').read_text('utf-8')}"
    pages |= {f"reference/{path}.md": reference_page(path) for path in (*_MODULES, *_MIRRORS)}
    for path in ROOT.glob("examples/*.py"):
        listing = f"# `examples/{path.name}`\n\n```python\n{path.read_text('utf-8')}```"
        pages[f"examples/{path.stem}.md"] = listing
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    chart = "benchmarks/results.png"
    files.append(File.generated(config, chart, abs_src_path=str(ROOT / chart)))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Point links at the site, where `docs/` and the repository's root are one folder."""
    markdown = re.sub(r"(\]\((?:\.\./)?)docs/", r"\1", markdown)
    if "/" not in page.file.src_uri:
        markdown = markdown.replace("](../", "](")
    return re.sub(r"(\]\(examples/\w+)\.py", r"\1.md", markdown).replace(
        "](LICENSE)", "](LICENSE.md)"
    )
