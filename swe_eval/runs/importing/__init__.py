"""Another tool's run, as one of ours."""
