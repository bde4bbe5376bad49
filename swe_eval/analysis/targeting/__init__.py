"""Premature file targeting: did the agent name a file of the fix that nothing had led it to?"""
