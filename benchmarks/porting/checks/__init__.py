"""The checks, a file for each part of the pages. Each file is found by itself."""
