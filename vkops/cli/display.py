"""Tables and the progress bar."""

from __future__ import annotations

import sys
from collections.abc import Sequence

_BAR = 24


def table(rows: Sequence[Sequence[object]]) -> str:
    """The first row is the heading. The first column is set left and the others right."""
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells
    )


def _erase() -> None:
    if sys.stderr.isatty():
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def say(message: str) -> None:
    """In place of any progress bar, and in one write, since threads may call it."""
    _erase()
    sys.stderr.write(f"vkops: {message}\n")


class Progress:
    """On standard error. A terminal gets one line that changes, and a log gets one a tenth."""

    def __init__(self, total: float) -> None:
        self._total, self._tenth = total, -1
        self._is_terminal = sys.stderr.isatty()

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        _erase()

    def show(self, done: float, label: str) -> None:
        share = min(done / self._total, 1)
        line = f"[{'#' * int(share * _BAR):{_BAR}}] {share:4.0%} {label[:44]}"
        _erase()
        if self._is_terminal or int(share * 10) > self._tenth:
            print(line, end="" if self._is_terminal else "\n", file=sys.stderr, flush=True)
        self._tenth = int(share * 10)
