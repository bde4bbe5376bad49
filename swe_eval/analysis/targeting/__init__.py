"""Premature file targeting: did the agent name a file of the fix that nothing had shown it?"""

from swe_eval.analysis.targeting.verdict import judge_targeting

__all__ = ["judge_targeting"]
