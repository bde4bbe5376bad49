"""The agent loop, its scaffold and its tools."""
