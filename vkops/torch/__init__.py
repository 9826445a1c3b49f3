"""Runs a PyTorch model's pooling and upsampling on vkops. Registers `torch.ops.vkops`."""

from __future__ import annotations

from vkops import bridge as _  # noqa: F401
from vkops.torch.conversion import Report, convert

__all__ = ["Report", "convert"]
