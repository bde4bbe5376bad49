"""Why an unresolved attempt failed."""
