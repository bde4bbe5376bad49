"""Sentences on the events that are no reply and no result, for the terminal and the pages."""

from swe_eval.trajectory.conversations import Delegation, SubAgents
from swe_eval.trajectory.events import Compaction, ExtraRequest, Reply, Restored
from swe_eval.util.formatting import dollars, pluralize


def describe_request(delegation: Delegation, sub_agents: SubAgents) -> str:
    """Say who started a sub-agent, as the title of what it was asked."""
    parent = sub_agents.name_of(delegation.opening.parent) or "the main agent"
    when = f" in step {delegation.call.step}" if delegation.call else ""
    history = ", whose history it sees" if delegation.opening.inherits_history else ""
    return f"{delegation.name.capitalize()} was asked{when} by {parent}{history}"


def setting_of(delegation: Delegation) -> str:
    """Give what the agent's program told a sub-agent, apart from its parent's words."""
    opening = delegation.opening
    rest = opening.prompt.replace(delegation.request.strip(), "", 1)
    return f"{opening.system_prompt.strip()}\n\n{rest.strip()}".strip()


def describe_compaction(event: Compaction, sub_agents: SubAgents, is_foreign: bool) -> str:
    """Say which steps a compaction replaced, and with what."""
    steps = f"steps 1 to {event.through}"
    if sub_agents.by_conversation:
        whose = sub_agents.name_of(event.conversation) or "the main agent"
        steps = f"{whose}'s steps up to {event.through}"
    if event.summary:
        what = f"Summarised {steps}"
    elif is_foreign:
        what = f"Took {steps} out of the history, with no summary on record"
    else:
        what = f"Dropped the output of {steps}"
    if event.tokens_before and event.tokens_after:
        return f"{what}: about {event.tokens_before:,} tokens are now {event.tokens_after:,}."
    return (
        f"{what}, at about {event.tokens_before:,} tokens." if event.tokens_before else f"{what}."
    )


def describe_extra_request(event: ExtraRequest) -> str:
    what = {
        "failed": "A request failed, and was billed",
        "timed_out": "A request was abandoned, and may have been billed",
        "check": "A short request checked that the provider was answering",
        "given_up": "The retries ran out",
        "side": "The agent's program asked the model something apart from its work",
        "outside": "A command in the agent's shell sent its own request to the model",
    }[event.kind]
    return f"{what}{format_usage(event.reply)}. {event.detail}".strip()


def describe_restoring(event: Restored) -> str:
    if event.dropped_steps is not None:
        dropped = pluralize(event.dropped_steps, "later step")
        return f"Cut back to here on resume, and {dropped} dropped. {event.detail}"
    text = f"Restored {pluralize(event.step, 'step')} in a fresh sandbox"
    if event.from_checkpoint:
        return f"{text}, from the files that were saved when the run stopped."
    if event.exit_code_differs_at is not None:
        return (
            f"{text}. Step {event.exit_code_differs_at} ended differently, so the tree may differ."
        )
    if event.output_differs_at is not None:
        return f"{text}. Step {event.output_differs_at} printed something else this time."
    return f"{text}, with the same results."


def format_usage(reply: Reply | None) -> str:
    """Write a reply's tokens and cost in brackets, after a space, if they are known."""
    if not (reply and reply.usage):
        return f" ({dollars(reply.cost_usd)})" if reply and reply.cost_usd else ""
    usage = reply.usage
    cached = f", {usage.cache_read:,} of them cached" if usage.cache_read else ""
    cost = "" if reply.cost_usd is None else f", {dollars(reply.cost_usd)}"
    return f" ({usage.prompt:,} tokens in{cached}, {usage.output:,} out{cost})"
