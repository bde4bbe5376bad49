format: 1
extends: editor
system_prompt: Fix the bug.
limits:
  steps: 10
