"""One module for each topic. Its `OPERATIONS` maps names to generators of `Race`s."""
