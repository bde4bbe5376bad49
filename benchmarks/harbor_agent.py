"""The least agent that Harbor can run. It is imported by Harbor's Python, and not by ours."""

import json
import os

import litellm
from harbor.agents.base import BaseAgent

COMMAND = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = [
    {"type": "function", "function": {"name": "bash", "parameters": COMMAND}},
    {"type": "function", "function": {"name": "submit", "parameters": {"type": "object"}}},
]


class LeastAgent(BaseAgent):
    """Asks the model, runs its command, and goes on until it submits."""

    @staticmethod
    def name():
        return "least"

    def version(self):
        return "1"

    async def setup(self, environment):
        """Install nothing, since the agent runs on the host."""

    async def run(self, instruction, environment, context):
        messages = [{"role": "user", "content": instruction}]
        while True:
            reply = await litellm.acompletion(
                self.model_name, messages, tools=TOOLS, api_base=os.environ["ENDPOINT_URL"]
            )
            message = reply.choices[0].message
            [call] = message.tool_calls
            if call.function.name == "submit":
                return
            result = await environment.exec(json.loads(call.function.arguments)["command"])
            shown = {"role": "tool", "tool_call_id": call.id, "content": result.stdout or ""}
            messages += [message.model_dump(), shown]
