"""Deciding who works when."""
