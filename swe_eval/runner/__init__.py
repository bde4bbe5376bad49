"""One attempt from top to bottom, batches of them, and the commands that make or revisit a run."""
