"""Making tasks, and checking them."""
