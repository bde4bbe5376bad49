"""Why an unresolved attempt failed."""

from swe_eval.analysis.failure.categories import classify_failure

__all__ = ["classify_failure"]
