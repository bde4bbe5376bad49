"""A run of scripted attempts in which it is known who says what, for the tests of searching."""

import shutil

from support.conversations import Script
from support.files import RELEASED
from support.varied import HOSTILE
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.events import Reply
from swe_eval.trajectory.log import TrajectoryLog

ODD_LINES = (
    "café au_lait ٣\r\n\ta-b {x} [y] 1,2\n\x1b[1mbo\x1b[0mld\nÉTÉ 😀!\n=SUM(A1)\nx\x1cy aa\n"
    + "a" * 40
    + "!"
)


def everyone_says_it():
    """Each speaker says "needle" once, and so does a sub-agent."""
    script = Script("Find the needle.").runs('grep "needle\\b" .', "above\nthe needle\nbelow")
    script.step += 1
    script.add(Reply(step=2, text="A needle!", reasoning="needle?")).is_told("No needle was sent.")
    script.starts("helper", "Look.").runs("echo needle", by="helper")
    return script.reports("helper", "Done.").stops()


def attempts():
    long_output = "hay\n" * 30_000 + "needle\n" + "hay\n" * 30_000
    return {
        "every": ("resolved", everyone_says_it()),
        "long": ("unresolved", Script().runs("cat barn", long_output).stops()),
        "lost": ("unresolved", None),
        "odd": ("unresolved", Script().runs("ls", ODD_LINES).says(f"{HOSTILE} Needle").stops()),
    }


def make_run(path, by_task=None):
    """Store an attempt at each task, from its outcome and its script, or None for no trajectory."""
    run = RunFolder.open(shutil.copytree(RELEASED / "format-1/run", path))
    task, model = run.find("discount", 1)
    result = model.result()
    for folder in ("tasks", "attempts"):
        shutil.rmtree(path / folder)
    for task_id, (outcome, script) in (by_task or attempts()).items():
        run.save_task_record(task.model_copy(update={"id": task_id, "attempts": 1}))
        attempt = run.attempt(task_id, 1)
        facts = {"task_id": task_id, "outcome": outcome, "steps": script.step if script else 0}
        if script:
            TrajectoryLog(attempt.trajectory_path).replace(script.events)
        else:
            facts["stop_reason"] = None
        attempt.save_result(result.model_copy(update=facts))
    return path
