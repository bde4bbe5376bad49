"""Where commands run: environments, their cache, and the sandboxes started from them."""
