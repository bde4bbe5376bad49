"""A scripted agent's program: it runs the commands that it is given, until a reply has none."""

import json
import subprocess
import sys
import urllib.request

TOOL = {"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}

if __name__ == "__main__":
    messages = [{"role": "user", "content": sys.stdin.read()}]
    while True:
        body = json.dumps({"messages": messages, "tools": [TOOL]}).encode()
        with urllib.request.urlopen(f"{sys.argv[1]}/v1/chat/completions", body) as answer:
            messages.append(json.load(answer)["choices"][0]["message"])
        for call in messages[-1].get("tool_calls") or sys.exit():
            command = json.loads(call["function"]["arguments"])["command"]
            print("Running", command, flush=True)
            output = subprocess.run(command, shell=True, capture_output=True, text=True).stdout
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
