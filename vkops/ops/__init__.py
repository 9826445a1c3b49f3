"""From a checked call to its kernels and grids, as plain data. Nothing here touches a device."""
