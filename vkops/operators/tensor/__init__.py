"""Just enough around pooling and resizing that a job never has to leave the device."""
