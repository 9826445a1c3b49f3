"""What a device does and how fast: the work behind `vkops check`, `bench`, `tune` and `report`."""
