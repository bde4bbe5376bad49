"""Signs of cheating: looking the answer up, and going after the tests."""
