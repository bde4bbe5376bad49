"""Patches and git trees on the host, where no agent can reach them."""
