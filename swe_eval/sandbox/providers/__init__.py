"""The places where sandboxes can run."""
