"""Holds every operation to a budget on an accelerator. See docs/speed/accelerator.md."""
