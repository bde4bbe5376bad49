"""A run in the terminal, to be browsed by keyboard."""
