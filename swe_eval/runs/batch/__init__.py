"""Many attempts: what is left to do, in what order, at what cost, and when to stop."""
