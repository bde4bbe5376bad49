"""`tasks audit`: gathering what is wrong with tasks, also by execution and by a judge."""
