"""What a task is, and how one is read from disk."""
