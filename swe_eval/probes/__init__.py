"""Probes: single questions about a task, such as what a model remembers of its fix."""
