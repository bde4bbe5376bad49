"""Recordings in mini-swe-agent's format."""

from swe_eval.models.replay import Recordings

DONE = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def fenced(*commands):
    blocks = "".join(f"\n```bash\n{command}\n```" for command in commands)
    return {"role": "assistant", "content": f"THOUGHT: next.{blocks}"}


def recording(*messages, status="Submitted", **more):
    return {"info": {"exit_status": status}, "messages": [*messages], **more}


def read_recording(path):
    return Recordings(path, ["any"], {}).find("any", 1)
