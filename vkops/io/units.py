"""Units of length and time. They go by OME-Zarr's names."""

from __future__ import annotations

import re

# Each has OME-TIFF's symbol and its size in metres or seconds.
_UNITS = {
    "angstrom": ("Å", 1e-10),
    "picometer": ("pm", 1e-12),
    "nanometer": ("nm", 1e-9),
    "micrometer": ("µm", 1e-6),
    "millimeter": ("mm", 1e-3),
    "centimeter": ("cm", 1e-2),
    "inch": ("in", 0.0254),
    "meter": ("m", 1.0),
    "picosecond": ("ps", 1e-12),
    "nanosecond": ("ns", 1e-9),
    "microsecond": ("µs", 1e-6),
    "millisecond": ("ms", 1e-3),
    "second": ("s", 1.0),
    "minute": ("min", 60.0),
    "hour": ("h", 3600.0),
}
SYMBOLS = {name: symbol for name, (symbol, _) in _UNITS.items()}
_NAMES: dict[str, str | None] = {symbol: name for name, symbol in SYMBOLS.items()}
_NAMES |= {"sec": "second", "msec": "millisecond", "hr": "hour", "inches": "inch"}
_NAMES |= dict.fromkeys(("um", "μm", "micron", "microns"), "micrometer")
_NAMES |= dict.fromkeys(("", "pixel", "pixels", "reference frame"))


def named(unit: object) -> str | None:
    """Return the name of a TIFF's unit, or its own word for one that is not known."""
    # ImageJ escapes all but ASCII.
    word = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda found: chr(int(found[1], 16)), str(unit or ""))
    return _NAMES.get(word, word)


def ratio(unit: str | None, other: str | None) -> float | None:
    """Return how many of the other unit are in one of this, if that is known."""
    if unit == other:
        return 1
    return _UNITS[unit][1] / _UNITS[other][1] if unit in _UNITS and other in _UNITS else None
