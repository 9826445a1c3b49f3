"""The work behind `vkops check`, `bench`, `tune` and `report`."""
