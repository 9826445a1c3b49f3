"""Turns the templates in `shaders/` into SPIR-V and a manifest. It is no part of the wheel."""
