"""Small logs in the forms that Claude Code, Codex and opencode write."""

import json

from swe_eval.trajectory.formats.detect import read_file

SESSION = "00000000-0000-4000-8000-000000000001"


def write_log(path, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    return path


def read_events(path):
    [found] = read_file(path)
    return found.recorded.events


def outline(events):
    """Each event after the start as its type, step and conversation."""
    return [
        " ".join([e.type, str(e.step), getattr(e, "conversation", "")]).strip() for e in events[1:]
    ]


def said(message_id, block, tokens=(10, 1), stop_reason=None, **row):
    """One line of a reply of Claude Code's: a text, or (id, tool, arguments)."""
    if isinstance(block, str):
        content = {"type": "text", "text": block}
    else:
        content = {"type": "tool_use", **dict(zip(("id", "name", "input"), block, strict=True))}
    usage = {"input_tokens": tokens[0], "output_tokens": tokens[1]}
    message = {"id": message_id, "model": "m", "content": [content], "usage": usage}
    return {"type": "assistant", "message": message | {"stop_reason": stop_reason}, **row}


def answered(call_id, output, is_error=False, **row):
    result = {"type": "tool_result", "tool_use_id": call_id, "content": output}
    return {"type": "user", "message": {"content": [result | {"is_error": is_error}]}, **row}


def told(text, **row):
    return {"type": "user", "message": {"content": text}, **row}


def claude_output(*rows, cwd="/testbed", **result):
    """With no `result`, it broke off."""
    init = {"type": "system", "subtype": "init", "cwd": cwd, "model": "m"}
    ending = [{"type": "result", "subtype": "success", **result}] if result else []
    events = [init | {"claude_code_version": "2.1"}, *rows, *ending]
    return [event | {"session_id": SESSION} for event in events]


def claude_session(*rows, agent=None):
    """Each row is (second, row)."""
    common = {"sessionId": SESSION, "parentUuid": None, "cwd": "/app", "version": "2.1"}
    common |= {"isSidechain": agent is not None, "agentId": agent}
    return [common | row | {"timestamp": f"2026-01-01T00:00:{at:02}Z"} for at, row in rows]


def rollout(thread, *rows, start=0, **header):
    """Each row is (second, type, payload)."""
    meta = {"id": thread, "cwd": "/app", "cli_version": "0.9", **header}
    return [
        {"timestamp": f"2026-01-01T00:00:{at:02}Z", "ordinal": n, "type": kind, "payload": payload}
        for n, (at, kind, payload) in enumerate([(start, "session_meta", meta), *rows])
    ]


def message(at, role, text):
    return at, "response_item", {"type": "message", "role": role, "content": [{"text": text}]}


def call(at, call_id, name, arguments):
    item = {"type": "function_call", "call_id": call_id, "name": name}
    return at, "response_item", item | {"arguments": json.dumps(arguments)}


def output(at, call_id, text):
    return at, "response_item", {"type": "function_call_output", "call_id": call_id, "output": text}
