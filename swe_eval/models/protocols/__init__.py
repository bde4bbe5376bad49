"""The HTTP APIs in which an agent's program asks its model, one module for each."""
