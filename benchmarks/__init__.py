"""Timings against peers. `python -m benchmarks` rewrites the figures in docs/speed/."""
