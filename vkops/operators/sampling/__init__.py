"""Sampling at coordinates."""
