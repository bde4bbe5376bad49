"""Checks for people who write tasks."""
