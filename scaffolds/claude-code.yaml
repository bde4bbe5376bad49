# Needs: pip install 'swe-eval[claude-code]'
description: Claude Code, with no network and no key. Its web tools are turned off.

task_prompt: |
  Fix the bug in this report, in the repository in the current directory. There is no network.

  <report>
  {{ problem_statement }}
  </report>

program:
  files: claude-agent-sdk==0.2.205:claude_agent_sdk/_bundled/claude
  protocol: anthropic-messages
  command: |
    # It keeps 33,000 tokens free, so told of a small window it would compact at every step.
    # Untold, it compacts when a request overflows.
    ((CONTEXT_WINDOW < 80000)) || export CLAUDE_CODE_MAX_CONTEXT_TOKENS=$CONTEXT_WINDOW
    exec "$PROGRAM" --print --dangerously-skip-permissions --model "$MODEL" \
      --disallowedTools WebSearch,WebFetch
  variables:
    ANTHROPIC_BASE_URL: $GATEWAY_URL
    ANTHROPIC_API_KEY: $GATEWAY_KEY
    CLAUDE_CONFIG_DIR: $AGENT_HOME
    # So that a sub-agent's requests are written for the model that gets them.
    ANTHROPIC_DEFAULT_HAIKU_MODEL: $MODEL
    ANTHROPIC_DEFAULT_SONNET_MODEL: $MODEL
    ANTHROPIC_DEFAULT_OPUS_MODEL: $MODEL
    ANTHROPIC_DEFAULT_FABLE_MODEL: $MODEL
    CLAUDE_CODE_GATEWAY_HINT_HEADERS: 1     # says which requests are for a summary
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: 1
    CLAUDE_CODE_DISABLE_AUTO_MEMORY: 1
    DISABLE_AUTOUPDATER: 1
    IS_SANDBOX: 1                           # or it refuses to run as root
    # The gateway holds a request through rate limits and outages.
    API_TIMEOUT_MS: 86400000
    CLAUDE_STREAM_IDLE_TIMEOUT_MS: 86400000
