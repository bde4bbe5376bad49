"""Describing a bug to someone who has only the repository, from its tests and how they fail."""
