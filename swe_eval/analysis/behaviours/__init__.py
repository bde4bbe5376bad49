"""What an attempt did along the way, by rules that never look at its outcome."""
