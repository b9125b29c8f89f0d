"""Studies of what each regularizer buys. `python -m benchmarks.studies` writes docs/evidence.md."""
