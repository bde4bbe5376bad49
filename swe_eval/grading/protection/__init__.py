"""Putting back, as the reference has it, whatever decides how a patch is tested."""
