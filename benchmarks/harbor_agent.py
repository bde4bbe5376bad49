"""The least agent that Harbor can run. It is imported by Harbor's Python, and not by ours.

Harbor's own agents ask through litellm. This one does without it, which is in Harbor's favour.
"""

import json
import os

import httpx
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
        request = {"model": self.model_name, "messages": messages, "tools": TOOLS}
        async with httpx.AsyncClient(base_url=os.environ["ENDPOINT_URL"], timeout=600) as client:
            while True:
                reply = await client.post("/chat/completions", json=request)
                message = reply.json()["choices"][0]["message"]
                [call] = message["tool_calls"]
                if call["function"]["name"] == "submit":
                    return
                arguments = json.loads(call["function"]["arguments"])
                result = await environment.exec(arguments["command"])
                shown = {"role": "tool", "tool_call_id": call["id"], "content": result.stdout or ""}
                messages.extend([message, shown])
