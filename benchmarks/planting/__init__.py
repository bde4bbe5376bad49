"""Memorization planted in a small real model, so that the truth about each task is known."""
