"""The comparison with peers, and the speed targets. `make bench` runs `python -m benchmarks`."""
