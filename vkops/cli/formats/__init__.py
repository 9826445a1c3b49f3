"""Reading and writing the files of `vkops run`."""
