"""One module for each page of docs/speed/. Its `TABLES` maps names to generators of `Race`s."""
