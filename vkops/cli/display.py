"""Tables and the progress bar."""

from __future__ import annotations

import sys
from collections.abc import Sequence

_BAR = 24


def table(rows: Sequence[Sequence[object]]) -> str:
    """Lay out rows of which the first is the heading. Only the first column is set left."""
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells
    )


def _erase() -> None:
    if sys.stderr.isatty():
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def say(message: str) -> None:
    """Print over any progress bar. It makes one write, since threads may call it."""
    _erase()
    sys.stderr.write(f"vkops: {message}\n")


class Progress:
    """A bar on standard error. A terminal gets one line that changes, and a log one a tenth."""

    def __init__(self, total: float) -> None:
        self._total, self._done, self._tenth = total, 0.0, -1
        self._is_terminal = sys.stderr.isatty()

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        _erase()

    def show_part(self, done: int, label: str, share: float) -> None:
        """Show that some items are done, and a share of the next. The bar never moves back."""
        self._done = max(self._done, done + share)
        self.show(self._done, label)

    def show(self, done: float, label: str) -> None:
        share = min(done / self._total, 1)
        line = f"[{'#' * int(share * _BAR):{_BAR}}] {share:4.0%} {label[:44]}"
        _erase()
        if self._is_terminal or int(share * 10) > self._tenth:
            print(line, end="" if self._is_terminal else "\n", file=sys.stderr, flush=True)
        self._tenth = int(share * 10)
