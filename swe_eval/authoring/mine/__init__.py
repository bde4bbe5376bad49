"""`tasks mine`: tasks from a repository's history."""
