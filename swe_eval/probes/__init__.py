"""Closed-book questions: what a model can say of a task with no repository to look at."""
