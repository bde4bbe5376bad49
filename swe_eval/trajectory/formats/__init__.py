"""Other tools' trajectories, as our events."""
