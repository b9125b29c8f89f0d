"""Argument checks, the mask source and moments. Nothing here is public."""
