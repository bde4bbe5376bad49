"""How often the diagnoses agree with blind labels of real runs."""
