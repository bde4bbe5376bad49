"""Checking a pass by running the target tests again, altered so that they have to fail."""
