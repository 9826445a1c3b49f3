"""Holds a device's results against `vkops.reference` and against PyTorch's recorded answers."""
