"""Attempts that are stopped part of the way, to be resumed."""

from support import shop
from support.provider import (
    SUBMITS,
    bash,
    completion,
)

DOLLAR_A_STEP = "1000,0"
COUNTING = [f"echo {number} >>count" for number in (1, 2, 3)]


def with_draft(request):
    """An agent that keeps its fix in a temporary file, and uses the name that it was shown."""
    outputs = [m["content"] for m in request["messages"] if m["role"] == "tool"]
    draft = outputs[1].split()[0] if outputs[1:] else ""
    steps = [
        "echo $RANDOM$RANDOM; date; rm data/spaced.txt; mv data moved",
        "mktemp",
        f"cp shop/prices.py {draft}; {shop.FIX_COMMAND.replace('shop/prices.py', draft)}; true",
        "ls moved",
        f"cp {draft} shop/prices.py",
    ]
    return completion(bash(steps[len(outputs)])) if steps[len(outputs) :] else SUBMITS


def stopped_after(steps, bench, provider, agent):
    """Run until the budget stops it. Gives the options that resume it."""
    provider.otherwise = agent
    same = {"model": "openai/scripted", "api_base": provider.url, "price": DOLLAR_A_STEP}
    same |= {"overrides": {"limits.cost_usd": 99}}
    return same | {"output": bench.run(budget=steps, **same).path}
