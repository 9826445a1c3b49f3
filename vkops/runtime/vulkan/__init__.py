"""The runtime that calls Vulkan itself. Importing any module here loads the Vulkan loader."""
