"""`tasks disguise`: twins of tasks, the same bug in a form that a model has not seen."""
