"""Agents: the built-in loop and Python classes, with their scaffolds and tools."""
