"""Measurements of swe-eval's speed and size. All agents in them are scripted. Linux only."""
