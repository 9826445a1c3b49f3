"""Runs a PyTorch model's pooling and upsampling on vkops.

Importing this module registers `torch.ops.vkops`.
"""

from __future__ import annotations

from vkops.torch import calls as _  # noqa: F401
from vkops.torch.conversion import Report, convert, revert

__all__ = ["Report", "convert", "revert"]
