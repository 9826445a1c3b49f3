"""The few array operations that let a pooling or resizing job stay on the device."""
