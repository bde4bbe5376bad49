# Needs: pip install 'swe-eval[codex]'
description: Codex, with no network and no key. Its web search is turned off.

task_prompt: |
  Fix the bug in this report, in the repository in the current directory. There is no network.

  <report>
  {{ problem_statement }}
  </report>

program:
  files: openai-codex-cli-bin==0.173.0:codex_cli_bin
  executable: bin/codex
  protocol: openai-responses
  command: |
    # Codex makes this link itself, but not if its home is in a temporary directory.
    mkdir "$AGENT_HOME/bin" && ln -s "$PROGRAM" "$AGENT_HOME/bin/apply_patch"
    export PATH="$PATH:$AGENT_HOME/bin"
    cat >"$AGENT_HOME/config.toml" <<END
    model_provider = "gateway"
    ${CONTEXT_WINDOW:+model_context_window = $CONTEXT_WINDOW}
    web_search = "disabled"
    check_for_update_on_startup = false
    allow_login_shell = false   # /etc/profile would take the task's Python off the PATH
    analytics.enabled = false
    features = {plugins = false, apps = false, shell_snapshot = false}

    [model_providers.gateway]
    name = "gateway"
    base_url = "$GATEWAY_URL/v1"
    env_key = "CODEX_GATEWAY_KEY"
    wire_api = "responses"
    stream_idle_timeout_ms = 86400000   # the gateway holds a request through an outage
    END
    exec "$PROGRAM" exec --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox --model "$MODEL" -
  variables:
    CODEX_HOME: $AGENT_HOME
    CODEX_GATEWAY_KEY: $GATEWAY_KEY
