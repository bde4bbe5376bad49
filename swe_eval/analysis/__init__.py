"""Diagnoses of a stored attempt. Nothing here needs a container, a key or the network."""
