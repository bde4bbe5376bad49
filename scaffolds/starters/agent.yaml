# 'swe-eval scaffolds show' prints every setting. The limits hold without the class's help.
description: An agent of my own.
agent: agent.py:Agent
task_prompt: |
  Fix this bug in the repository, using bash. Call submit when you are done.

  {{ problem_statement }}
