description: The mini-swe-agent package's agent. Needs 'pip install mini-swe-agent'.
agent: mini.py:Mini
agent_options:
  config: mini      # one of its own, or a YAML file
