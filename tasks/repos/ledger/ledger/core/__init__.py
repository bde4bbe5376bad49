"""The book and the values it is made of."""
