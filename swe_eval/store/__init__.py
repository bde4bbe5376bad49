"""What a run stores: its folder, its records, and the check on resuming it."""
