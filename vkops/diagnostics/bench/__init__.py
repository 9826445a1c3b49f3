"""Timing: the benchmark, its peers, and the search behind `vkops tune`."""
