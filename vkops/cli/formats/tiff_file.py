"""Opening a TIFF: finding its one image, and refusing a file that lacks part of it."""

from __future__ import annotations

import math
import struct
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from vkops.errors import ArgumentError

_ASIDES = {"Thumbnail", "Label", "Macro"}  # Of a slide, by tifffile's names.


def ome_root(file: Any) -> Any:
    return ElementTree.fromstring(file.ome_metadata) if file.is_ome else ElementTree.Element("")


def options_for(path: Path) -> dict[str, Any]:
    """tifffile's own."""
    with tifffile.TiffFile(path) as file:
        try:
            _check_directories(file)
        except (tifffile.TiffFileError, struct.error) as error:
            raise _cut_short(f"its last page is damaged ({error})") from None
        if (pointer := ome_root(file).find("{*}BinaryOnly")) is not None:
            companion = path.with_name(Path(pointer.get("MetadataFile", "")).name or path.name)
            if companion == path or not companion.is_file():
                return {"is_ome": False}
            is_xml = companion.suffix in (".ome", ".xml")
            return {
                "omexml": companion.read_text("utf-8-sig")
                if is_xml
                else tifffile.tiffcomment(companion)
            }
        # It takes each page of a stack that it wrote page by page for an image apart.
        return {"is_shaped": False} if file.is_shaped and len(file.series) > 1 else {}


def opened(path: Path) -> tifffile.TiffFile:
    return tifffile.TiffFile(path, **options_for(path))


def _cut_short(how: str) -> ArgumentError:
    return ArgumentError(f"it is cut short: {how}; copy it again")


def _check_directories(file: Any) -> None:
    """tifffile would only log that their chain is broken."""
    file.filehandle.seek(file.pages.next_page_offset)
    pointer = file.filehandle.read(file.tiff.offsetsize)
    if len(pointer) == file.tiff.offsetsize and not file.is_ndpi:
        (following,) = struct.unpack(file.tiff.offsetformat, pointer)
        if following >= file.filehandle.size:
            raise _cut_short(f"what follows page {len(file.pages)} is missing")
    last = file.pages[-1]
    if (
        max(map(sum, zip(last.dataoffsets, last.databytecounts, strict=False)), default=0)
        > file.filehandle.size
    ):
        raise _cut_short(f"the pixels of page {len(file.pages)} are missing")


def _check_planes(file: Any, series: Any) -> None:
    """tifffile would give fewer planes than the file describes, or planes of zeros."""
    folder = Path(file.filehandle.dirname)
    if file.is_ome and any(page is None for page in series.pages):
        names = {uuid.get("FileName", "") for uuid in ome_root(file).iterfind(".//{*}UUID")}
        if missing := sorted(name for name in names if not (folder / name).exists()):
            raise ArgumentError(
                f"its planes in {', '.join(missing)} are missing; put that beside it"
            )
        raise _cut_short(f"{sum(page is None for page in series.pages)} of its planes are missing")
    planes = series.size // max(series.keyframe.size, 1)
    described = (file.imagej_metadata or {}).get("images", 0)
    if file.is_shaped and file.shaped_metadata:
        described = math.prod(file.shaped_metadata[0].get("shape", ())) // series.keyframe.size
    if described > planes * series.keyframe.samplesperpixel:
        raise _cut_short(f"it has {planes} of its {described} planes")


def series_of(file: Any) -> Any:
    found = [x for x in file.series if not x.keyframe.is_reduced]
    found = [x for x in found if x.name not in _ASIDES or x.kind == "ome"] or found
    if len(found) != 1:
        raise ArgumentError(
            f"it holds {len(found)} separate images; save each as a file of its own"
        )
    _check_planes(file, found[0])
    return found[0]


def asides(file: Any) -> list[str]:
    names = (x.name.lower() for x in file.series if x.name in _ASIDES and x.kind != "ome")
    return [f"the slide's {name} picture" for name in names]
