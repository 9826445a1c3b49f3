"""Turns the templates in `shaders/` into SPIR-V and a manifest. Not part of the wheel."""
