"""How often blame, and the sentence that gives a failure's cause, are right."""
