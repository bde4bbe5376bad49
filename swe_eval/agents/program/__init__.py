"""Agents that are programs, such as Claude Code, which run in the sandbox behind a gateway."""
