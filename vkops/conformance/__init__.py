"""Holds a device's results against `vkops.reference`."""
