"""All that there is to learn of a device in a few minutes, as one document."""
