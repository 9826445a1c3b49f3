"""TIFF in its dialects: plain, OME, ImageJ, slides and GeoTIFF. tifffile does the parsing."""

from vkops.io.tiff.reading import read, survey
from vkops.io.tiff.writing import lost, write

__all__ = ["lost", "read", "survey", "write"]
