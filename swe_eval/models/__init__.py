"""What answers the agent loop: a live model, or a recording."""
