"""Checks each row of the porting tables by running the library that it names."""
