"""Compares a device's results with `vkops.reference` and with PyTorch's recorded answers."""
