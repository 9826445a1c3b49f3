"""Writes tables and verbatim text as Markdown."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if value < 1 else f"{value:.2f}"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if isinstance(value, dict):
        return "`" + json.dumps(value).replace("`", r"\u0060").replace("|", r"\u007c") + "`"
    # A driver chooses its device's name, so any Markdown in the text is escaped.
    return re.sub(r"[\\`*\[\]<>|&@~]|\b_|_\b", r"\\\g<0>", " ".join(str(value).split()))


def grid(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table of cells that are Markdown already."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))


def table(rows: Sequence[Mapping[str, object]]) -> str:
    """Return a table with a column for each key that any row has."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    return grid(names, ([_cell(row.get(name, "")) for name in names] for row in rows))


def verbatim(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())
