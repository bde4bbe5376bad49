"""How much of a score is memory: lines of evidence, each against a control."""
