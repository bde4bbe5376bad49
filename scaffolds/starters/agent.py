import json

from swe_eval import Model, Sandbox

COMMAND = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = [
    {"name": "bash", "description": "Run a command in the repository.", "parameters": COMMAND},
    {
        "name": "submit",
        "description": "Finish.",
        "parameters": {"type": "object", "properties": {}},
    },
]


class Agent:
    def run(self, problem: str, sandbox: Sandbox, model: Model) -> None:
        messages = [{"role": "user", "content": problem}]
        while True:
            reply = model.query(messages, TOOLS)
            messages.append(reply)
            if not reply.get("tool_calls"):
                return
            for call in reply["tool_calls"]:
                if call["function"]["name"] == "submit":
                    return
                command = json.loads(call["function"]["arguments"]).get("command", "")
                result = sandbox.run(command)
                output = f"{result.output[-10_000:]}\n[exit code {result.exit_code}]"
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
