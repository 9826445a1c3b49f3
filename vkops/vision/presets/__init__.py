"""A model's own steps from images to its input, from its configuration."""
