"""Resampling of bare arrays, with the answers of `scipy.ndimage`."""
