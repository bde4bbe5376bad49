"""Where a run's sandboxes are: on this machine, or on a cluster."""
