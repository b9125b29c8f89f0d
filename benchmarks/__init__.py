"""Timings against peers. `python -m benchmarks` rewrites the tables in docs/speed/."""
