"""Runs programs on a runtime: memory, the queue, transfers, and splitting to a device's limits."""
