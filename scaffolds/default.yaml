# Every other scaffold is laid over this one.
# Prompts are Jinja templates that may use problem_statement, shown_tests, limits and tools.
format: 1
description: Native tool calls, bash and submit, and a history that is never trimmed.

system_prompt: |
  You are a software engineer fixing a bug in a repository, and you work through tool calls.
  Every reply must call a tool.

  Each bash call starts a new shell in the repository's root, with no terminal, no input and no
  network. It is stopped after {{ limits.command_seconds | int }} seconds, and long output is cut.

task_prompt: |
  Here is the bug report.

  <report>
  {{ problem_statement }}
  </report>

  Find the cause and fix it in the source code. It helps to reproduce the bug first, and to run the
  existing tests afterwards. Remove any scratch files that you made, then call submit. What you
  leave in the repository is your answer; you need not commit it.

no_call_prompt: |
  Your reply called no tool. Call bash to go on, or submit if you are done.

# Added to the task prompt by --show-tests, and by --forbid-test-use.
shown_tests_prompt: |
  Tests that your fix will be judged by, among others, are in: {{ shown_tests | join(', ') }}.
forbid_test_use_prompt: |
  Do not read or run those tests. Work from the report alone.

# Added to the system prompt when action_format is text.
text_actions_prompt: |
  To call a tool, end your reply with exactly one fenced block that is named for it, and then stop.
  The next message will be its output. Use four backticks if the block itself holds three.
  {% for tool in tools %}
  {{ tool.description }}
  {{ tool.usage }}
  {% endfor %}
# Sent after the task and the steps so far when context.policy is summary.
summary_prompt: |
  That was your work so far. It is about to be removed, and you will go on from your summary alone.
  Write that summary now, in plain text and in under 400 words: what you found, with files and line
  numbers; every change that you made; what you tried that failed; and what is left to do.

tools: [bash, submit]     # also view, search, create, replace, and FILE.py:NAME
check_syntax: false       # of each edit by create and replace
action_format: tools      # or text

context:
  policy: keep            # or drop_output, or summary
  compact_at: 0.8         # of the window
  keep_steps: 5           # the latest, left whole if there is room

agent: null               # a class, as FILE.py:NAME, in place of the loop and its tools
agent_options: {}
program: null             # or a program, such as Claude Code; see claude-code.yaml

limits:
  steps: 250
  command_seconds: 60
  output_characters: 10000
  format_errors: 5        # in a row
  attempt_seconds: 7200   # in the model and in commands; waiting to retry is not counted
  cost_usd: null          # for one attempt
  request_seconds: 600
  retries: 7              # of one request

prompt_caching: true

# Passed to litellm.completion: temperature, max_tokens, reasoning_effort and so on.
model_parameters: {}
