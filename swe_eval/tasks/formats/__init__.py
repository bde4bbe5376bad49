"""The formats that tasks are read from."""
