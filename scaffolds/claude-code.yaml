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
  command: >-
    exec "$PROGRAM" --print --dangerously-skip-permissions --model "$MODEL"
    --disallowedTools WebSearch,WebFetch
  variables:
    ANTHROPIC_BASE_URL: $GATEWAY_URL
    ANTHROPIC_API_KEY: $GATEWAY_KEY
    CLAUDE_CONFIG_DIR: $AGENT_HOME
    CLAUDE_CODE_MAX_CONTEXT_TOKENS: $CONTEXT_WINDOW
    CLAUDE_CODE_GATEWAY_HINT_HEADERS: 1     # says which requests are for a summary
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: 1
    CLAUDE_CODE_DISABLE_AUTO_MEMORY: 1
    DISABLE_AUTOUPDATER: 1
    IS_SANDBOX: 1                           # or it refuses to run as root
    # The gateway holds a request through rate limits and outages.
    API_TIMEOUT_MS: 86400000
    CLAUDE_STREAM_IDLE_TIMEOUT_MS: 86400000
