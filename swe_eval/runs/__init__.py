"""One attempt from end to end, batches of them, and the folder that holds them."""
