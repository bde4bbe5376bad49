"""Searching the steps of a run: what is searched, the hits and their counts."""
