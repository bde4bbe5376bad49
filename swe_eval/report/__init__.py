"""Stored runs, shown to people and to programs."""
