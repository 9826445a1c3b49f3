"""The operators that sample at coordinates: `grid_sample`, `affine_grid` and `roi_align`."""
