"""Opens a TIFF, finds its one image, and refuses a file that lacks part of it."""

from __future__ import annotations

import math
import struct
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from vkops.errors import ArgumentError
from vkops.io.look import DESCRIPTION

_ASIDES = {"Thumbnail", "Label", "Macro"}  # tifffile gives a slide's extras these names.


def ome_root(file: Any) -> Any:
    return ElementTree.fromstring(file.ome_metadata) if file.is_ome else ElementTree.Element("")


def options_for(path: Path) -> dict[str, Any]:
    """Return the options with which tifffile reads this file as one image."""
    try:
        with tifffile.TiffFile(path) as file:
            _check_whole(file)
            if (root := ome_root(file)).find("{*}BinaryOnly") is not None:
                return _options_for_binary(path, root)
            # If a stack was written page by page, tifffile would read each as a separate image.
            return {"is_shaped": False} if file.is_shaped and len(file.series) > 1 else {}
    except (tifffile.TiffFileError, struct.error) as error:
        raise _cut_short(f"a page is damaged ({error})") from None


def _options_for_binary(path: Path, own: Any) -> dict[str, Any]:
    """Find the OME metadata, which is in an XML file or in another TIFF of the set."""
    companion = path.parent / Path(own.find("{*}BinaryOnly").get("MetadataFile", "")).name
    if companion == path or not companion.is_file():
        return {"is_ome": False}
    is_xml = companion.suffix in (".ome", ".xml")
    text: Any = companion.read_bytes() if is_xml else tifffile.tiffcomment(companion)
    root = ElementTree.fromstring(text)
    # tifffile reads the planes that have the root's UUID from the file that it opened.
    root.set("UUID", own.get("UUID", ""))
    return {"omexml": ElementTree.tostring(root, "unicode")}


def opened(path: Path) -> tifffile.TiffFile:
    return tifffile.TiffFile(path, **options_for(path))


def _cut_short(how: str) -> ArgumentError:
    return ArgumentError(f"it is cut short: {how}", fix="copy it again")


def _read_number(file: Any, offset: int, form: str) -> int:
    file.filehandle.seek(offset)
    return struct.unpack(form, file.filehandle.read(struct.calcsize(form)))[0]


def _check_chain(file: Any) -> None:
    """Refuse a broken chain of directories, which tifffile would only log.

    Each directory ends with the next one's offset.
    """
    layout, offset, seen = file.tiff, file.pages.first.offset, set[int]()
    try:
        while offset and offset not in seen:
            entries = _read_number(file, offset, layout.tagnoformat)
            seen.add(offset)
            end = offset + layout.tagnosize + entries * layout.tagsize
            offset = _read_number(file, end, layout.offsetformat)
    except struct.error:
        raise _cut_short(f"what follows page {len(seen)} is missing") from None


def _check_whole(file: Any) -> None:
    if not file.pages:
        raise _cut_short("it has no page")
    # These two overflow their 32-bit offsets, which tifffile makes up for.
    if not (file.is_ndpi or (file.is_scanimage and not file.is_bigtiff)):
        _check_chain(file)
    _check_description(file)
    last = file.pages[-1]
    pieces = zip(last.dataoffsets, last.databytecounts, strict=False)
    if any(start + length > file.filehandle.size for start, length in pieces):
        raise _cut_short(f"the pixels of page {len(file.pages)} are missing")


def _check_description(file: Any) -> None:
    """Refuse an OME-TIFF that has lost its description, which comes last in the file.

    Without it, tifffile would see a plain stack.
    """
    layout, page = file.tiff, file.pages.first
    if DESCRIPTION in page.tags:
        return
    count = _read_number(file, page.offset, layout.tagnoformat)
    for n in range(count):
        entry = page.offset + layout.tagnosize + n * layout.tagsize
        if _read_number(file, entry, f"{layout.byteorder}H") == DESCRIPTION:
            raise _cut_short("its description is missing")


def files_of(file: Any) -> tuple[Path, ...]:
    """Return the files of an OME-TIFF set, beginning with this one, which may have a new name."""
    own, root = Path(file.filehandle.path), ome_root(file)
    others = (uuid for uuid in root.iterfind(".//{*}UUID") if uuid.text != root.get("UUID"))
    names = {uuid.get("FileName", "") for uuid in others} - {"", own.name}
    return own, *(own.parent / name for name in sorted(names))


def _check_set(file: Any) -> None:
    """Name the files of an OME-TIFF set that its missing planes are in."""
    paths = files_of(file)
    if missing := ", ".join(path.name for path in paths if not path.exists()):
        raise ArgumentError(f"its planes in {missing} are missing", fix="put that beside it")
    for path in paths:
        try:
            options_for(path)
        except ArgumentError as error:
            raise ArgumentError(f"it has planes in {path.name}, and {error}") from None


def _check_planes(file: Any, series: Any) -> None:
    """Refuse a file that lacks planes, which tifffile would leave out or fill with zeros."""
    if file.is_ome and (lacking := sum(page is None for page in series.pages)):
        _check_set(file)
        raise _cut_short(f"{lacking} of its planes are missing")
    planes = series.size // max(series.keyframe.size, 1)
    described = (file.imagej_metadata or {}).get("images", 0)
    if file.is_shaped and file.shaped_metadata:
        described = math.prod(file.shaped_metadata[0].get("shape", ())) // series.keyframe.size
    if described > planes * series.keyframe.samplesperpixel:
        raise _cut_short(f"it has {planes} of its {described} planes")


def series_of(file: Any) -> Any:
    found = [x for x in file.series if not (x.keyframe.is_reduced or x.keyframe.is_mask)]
    found = [x for x in found if x.name not in _ASIDES or x.kind == "ome"] or found
    if len(found) != 1:
        raise ArgumentError(
            f"it holds {len(found)} separate images", fix="save each as a file of its own"
        )
    _check_planes(file, found[0])
    return found[0]


def check_unmasked(file: Any) -> None:
    """Refuse a mask page that hides cells, since their values would be blended in."""
    pages = (x.keyframe for x in file.series if x.keyframe.is_mask and not x.keyframe.is_reduced)
    if not all(page.asarray().all() for page in pages):
        raise ArgumentError(
            "it marks its empty cells with a mask page",
            fix="give them a no-data value or an alpha band, as gdalwarp can",
        )


def asides(file: Any) -> list[str]:
    names = (x.name.lower() for x in file.series if x.name in _ASIDES and x.kind != "ome")
    return [f"the slide's {name} picture" for name in names]
