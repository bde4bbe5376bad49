"""What is wrong with a task, as far as its text and other runs of it show."""
