"""The operators, with a file or a folder for each family. `vkops/__init__.py` imports them all."""

from vkops.calls.operator import BACKWARDS, OPERATORS, bridged, commands

__all__ = ["BACKWARDS", "OPERATORS", "bridged", "commands"]
