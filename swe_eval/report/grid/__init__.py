"""Which tasks can be won: a grid of tasks by runs."""
