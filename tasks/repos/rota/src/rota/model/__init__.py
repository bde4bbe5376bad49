"""The values a schedule is made of."""
