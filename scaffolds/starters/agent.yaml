# 'swe-eval scaffolds show' prints every setting. Limits on steps, cost and time need no code.
description: An agent of my own.
agent: agent.py:Agent
task_prompt: |
  Fix this bug in the repository, using bash. Call submit when you are done.

  {{ problem_statement }}
