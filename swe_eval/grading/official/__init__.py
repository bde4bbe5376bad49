"""Grading a public benchmark's task by that benchmark's own scripts and rules."""
