"""Reads any file into a `Raster`, and writes one back or names what a format cannot hold.

Each format's libraries are imported when the format is first met.
"""

from vkops.io.formats import read
from vkops.io.outputs import write
from vkops.io.raster import Raster

__all__ = ["Raster", "read", "write"]
