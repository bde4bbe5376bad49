"""Schedules for people and other programs."""
