"""Summaries for people to read."""
