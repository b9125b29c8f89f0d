"""Augmentation that is learned from the data, over networks that the user supplies."""
