"""An attempt whose tool calls are fenced blocks."""

from support import shop
from support.provider import completion


def test_a_model_with_no_tool_calling_is_sent_none_and_resolves_a_task(ask, provider):
    fix = f"```bash\n{shop.FIX_COMMAND}\n```"
    replies = ["Hm.", "```bash\ntouch a\n```\n```bash\ntouch b\n```", fix, "```submit\n```"]
    answers = (completion(content=text, finish_reason="stop") for text in replies)
    attempt = ask(*answers, scaffold="text", overrides={"model_parameters.tool_choice": "auto"})
    assert attempt.outcome == "resolved" and attempt.patch.count(b"diff --git") == 1
    request = provider.requests[-1]
    assert not request.keys() & {"tools", "tool_choice"} and "tool_call" not in str(request)
    system, *turns = request["messages"]
    assert "```bash\n<command>\n```" in system["content"]
    assert [turn["role"] for turn in turns] == ["user", *["assistant", "user"] * 3]
    assert "It had 2 closed blocks" in turns[4]["content"]
    assert [turn["content"] for turn in turns[5:]] == [fix, "[exit code 0]"]
