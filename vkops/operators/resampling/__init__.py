"""The resizing operators: `interpolate` and `upsample_*`."""
