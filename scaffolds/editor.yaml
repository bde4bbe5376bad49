description: Tools to view, search, create and replace, with a syntax check on each edit.

system_prompt: |
  You are a software engineer fixing a bug in a repository, and you work through tool calls.
  Every reply must call a tool.

  Find code with search, read it with view, and change it with replace or create.
  {%- if 'bash' in tools | map(attribute='name') %} Use bash to run
  programs and tests. Each bash call starts a new shell in the repository's root, with no terminal,
  no input and no network. It is stopped after {{ limits.command_seconds | int }} seconds, and long output is cut.
  {%- endif %}

no_call_prompt: |
  Your reply called no tool. Call one to go on, or submit if you are done.

tools: [view, search, create, replace, bash, submit]
check_syntax: true
