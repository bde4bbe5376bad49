"""The record of an attempt: typed events in a JSON Lines file."""
