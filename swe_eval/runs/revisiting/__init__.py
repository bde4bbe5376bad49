"""Going back to a stored run: to diagnose it again, execute it again, or fork it."""
