"""A run's folder, and what it stores."""
