"""Photographs to a model's input, with another library's exact bytes."""
