"""One scripted attempt at the shop, as each of the other tools would have saved it.

It lists the package, moves into it, reads prices.py, fixes it and finishes: five replies.
"""

import json
import shlex

from support import shop
from support.official import GOLD

TASK = "shop__shop-1"
OLD, NEW = "price - percent", "price - price * percent // 100"
LISTING = "cart.py\nprices.py"
DONE = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 7,
    "prompt_tokens_details": {"cached_tokens": 60},
}


def _calls(root):
    """(tool, arguments, output, the shell's folder afterwards)"""
    edit = {
        "command": "str_replace",
        "path": f"{root}/shop/prices.py",
        "old_str": OLD,
        "new_str": NEW,
    }
    return [
        ("execute_bash", {"command": f"ls {root}/shop"}, LISTING, root),
        ("execute_bash", {"command": "cd shop"}, "", f"{root}/shop"),
        ("execute_bash", {"command": "cat prices.py"}, shop.BUGGY, f"{root}/shop"),
        ("str_replace_editor", edit, "The file has been edited.", f"{root}/shop"),
        ("finish", {}, "", f"{root}/shop"),
    ]


def _prompt(root):
    return f"<uploaded_files>\n{root}\n</uploaded_files>\n{shop.STATEMENT}"


def _mini_turns():
    commands = ["ls shop", "cd shop", "cat shop/prices.py", shop.FIX_COMMAND, DONE]
    return zip(commands, [LISTING, "", shop.BUGGY, "", None], strict=True)


def _mini(messages, format, status="Submitted", submission=GOLD, steps=250):
    config = {"model": {"model_name": "scripted"}, "agent": {"step_limit": steps, "cost_limit": 3}}
    info = {"exit_status": status, "submission": submission, "config": config}
    info["model_stats"] = {"instance_cost": 0.5}
    prompts = [{"role": "system", "content": "Work."}, {"role": "user", "content": shop.STATEMENT}]
    return {"trajectory_format": format, "info": info, "messages": prompts + messages}


def mini_1(**ending):
    messages = []
    for command, output in _mini_turns():
        said = {"role": "assistant", "content": f"Next.\n```bash\n{command}\n```"}
        seen = (
            GOLD if output is None else f"<returncode>0</returncode>\n<output>\n{output}</output>"
        )
        messages += [said | {"extra": {"response": {"usage": USAGE}}}]
        messages += [{"role": "user", "content": [{"type": "text", "text": seen}]}]
    return _mini(messages, "mini-swe-agent-1", **ending)


def mini_1_1(responses_api=False):
    messages = []
    for command, output in _mini_turns():
        extra = {"actions": [{"command": command}], "cost": 0.1}
        result = {"extra": {"returncode": 0, "raw_output": "never shown"}}
        if responses_api:
            items = [{"type": "message", "content": [{"type": "output_text", "text": "Next."}]}]
            messages += [{"object": "response", "output": items, "extra": extra}]
            result |= {"type": "function_call_output", "output": output}
        else:
            messages += [{"role": "assistant", "content": None, "extra": extra}]
            result |= {"role": "tool", "content": output}
        messages += [{"role": "exit", "content": GOLD} if output is None else result]
    return _mini(messages, "mini-swe-agent-1.1")


def swe_agent(status="submitted", calls=None):
    history = [{"role": "user", "content": shop.STATEMENT}]
    history += [{"role": "assistant", "content": "", "action": "rm -r shop", "is_demo": True}]
    steps = []
    for tool, given, output, folder in calls or _calls("/testbed"):
        action = "submit" if tool == "finish" else given["command"]
        if tool == "str_replace_editor":
            options = [w for k in list(given)[2:] for w in (f"--{k}", given[k])]
            action = shlex.join([tool, action, given["path"], *options])
        state = {"working_dir": folder, "open_file": "/testbed/shop/prices.py"}
        steps.append(
            {"action": action, "observation": "never shown", "response": "Next.", "state": state}
        )
        history += [{"role": "assistant", "action": action}, {"role": "user", "content": output}]
    info = {"exit_status": status, "submission": GOLD, "model_stats": {"api_calls": 5}}
    config = json.dumps({"agent": {"model": {"name": "scripted"}}})
    return {"trajectory": steps, "history": history, "info": info, "replay_config": config}


def _line(history, error):
    return {
        "instance_id": TASK,
        "test_result": {"git_patch": GOLD},
        "history": history,
        "error": error,
    }


def openhands(error=None, root="/workspace/shop__shop__1.10"):
    history = [{"id": 0, "source": "user", "action": "message", "args": {"content": _prompt(root)}}]
    kinds = {"execute_bash": "run", "str_replace_editor": "edit", "finish": "finish"}
    for number, (tool, given, output, folder) in enumerate(_calls(root), 1):
        extras = {"metadata": {"exit_code": 0, "working_dir": folder}}
        history += [{"id": number, "source": "agent", "action": kinds[tool], "args": given}]
        history += [{"observation": "run", "cause": number, "content": output, "extras": extras}]
    return _line(history, error)


def openhands_sdk(root="/workspace/shop"):
    prompt = {"content": [{"text": _prompt(root)}]}
    history = [{"kind": "MessageEvent", "source": "user", "llm_message": prompt}]
    names = {"execute_bash": "terminal", "str_replace_editor": "file_editor", "finish": "finish"}
    for number, (tool, given, output, folder) in enumerate(_calls(root)):
        shared = {"tool_name": names[tool], "tool_call_id": str(number)}
        call = {"tool_call": {"arguments": json.dumps(given)}, "llm_response_id": str(number)}
        seen = {"content": [{"text": output}], "metadata": {"working_dir": folder}}
        history += [{"kind": "ActionEvent", "source": "agent", "thought": [], **shared, **call}]
        history += [{"kind": "ObservationEvent", "observation": seen, **shared}]
    return _line(history, None)


def chat(native=True, root="/workspace/shop"):
    messages = [{"role": "user", "content": _prompt(root)}]
    for tool, given, output, folder in _calls(root):
        seen = f"{output}\n[Current working directory: {folder}]"
        if native:
            call = {"id": "same", "function": {"name": tool, "arguments": json.dumps(given)}}
            messages += [{"role": "assistant", "content": None, "tool_calls": [call]}]
            messages += [{"role": "tool", "tool_call_id": "same", "content": seen}]
        else:
            parameters = "".join(f"<parameter={k}>{v}</parameter>\n" for k, v in given.items())
            messages += [
                {"role": "assistant", "content": f"<function={tool}>\n{parameters}</function>"}
            ]
            messages += [{"role": "user", "content": seen}]
    return messages


def atif(root="/testbed"):
    steps = [{"source": "user", "message": shop.STATEMENT}]
    for tool, given, output, folder in _calls(root):
        call = {"tool_call_id": "c", "function_name": tool, "arguments": given}
        results = [{"content": f"{output}\nroot@box:{folder}# "}]
        steps += [
            {
                "source": "agent",
                "message": "",
                "tool_calls": [call],
                "observation": {"results": results},
            }
        ]
    return {"agent": {"name": "scripted", "version": "1"}, "steps": steps}


# Where each tool saves it, and whether the patch is in it.
SAVED = {
    "mini-swe-agent 1": (f"{TASK}/{TASK}.traj.json", mini_1(), True),
    "mini-swe-agent 1.1": (f"{TASK}.traj.json", mini_1_1(), True),
    "mini-swe-agent, Responses API": (f"{TASK}.json", mini_1_1(responses_api=True), True),
    "SWE-agent": (f"{TASK}/{TASK}.traj", swe_agent(), True),
    "OpenHands": ("a/b/output.jsonl", openhands(), True),
    "OpenHands SDK": ("output.jsonl", openhands_sdk(), True),
    "messages": (f"{TASK}.json", chat(), False),
    "messages, calls in text": (f"{TASK}.json", chat(native=False), False),
    "ATIF": (f"{TASK}/agent/trajectory.json", atif(), False),
}
