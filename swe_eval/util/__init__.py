"""Small tools that know nothing of tasks or agents."""
