"""Imported runs whose audits and diagnoses are set by hand, for the tests of what reports show."""

import json

import swe_eval
from support import other_tools
from support.files import write_tree
from support.official import classic_row, write_rows
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.audit import Audit, Quote, TaskFinding

IDS = [f"shop__shop-{number}" for number in range(1, 9)]
# The other four are sound. The last of those has no outcome, and so counts as unresolved.
VERDICTS = {IDS[0]: "unfair", IDS[1]: "weak", IDS[2]: "broken", IDS[3]: None}
WINS = (IDS[1], IDS[3], IDS[4], IDS[5])
FLAW = "The tests need the name `voucher_code`."
QUOTED = "assert voucher_code(1)"
TASKS_FAULT = "Its patch lacks a name that nothing gave it."
AGENTS_FAULT = "Other runs solve it."


def import_run(folder, wins=WINS, verdicts=VERDICTS, flaw=FLAW, quoted=QUOTED):
    """Import a scripted attempt at each task but the last. A task is sound unless it is named."""
    theirs = {
        f"{i}.traj.json": json.dumps(other_tools.mini_1() | {"instance_id": i}) for i in IDS[:-1]
    }
    outcomes = json.dumps({task_id: task_id in wins for task_id in IDS[:-1]})
    write_tree(folder / "theirs", theirs)
    write_tree(folder, {"outcomes.json": outcomes})
    tasks = swe_eval.load_tasks(write_rows(folder / "rows.jsonl", *map(classic_row, IDS)))
    path = swe_eval.import_run(
        folder / "theirs", tasks, outcomes=folder / "outcomes.json", output=folder / "run"
    )
    run = RunFolder.open(path)
    for task_id, task in run.tasks().items():
        verdict = verdicts.get(task_id, "ok")
        audit = make_audit(task.content_hash, verdict, flaw, quoted) if verdict else None
        run.save_task_record(task.model_copy(update={"audit": audit}))
        if task_id in IDS[:-1] and task_id not in wins:
            if verdict in ("unfair", "broken"):
                change_part(path, task_id, "failure", blame="task", blame_reason=TASKS_FAULT)
            else:
                change_part(path, task_id, "failure", blame="agent", blame_reason=AGENTS_FAULT)
    return path


def make_audit(content_hash, verdict, flaw=FLAW, quoted=QUOTED, method="text"):
    quote = Quote(source="test patch", text=quoted, path="tests/test_prices.py", line=7)
    finding = TaskFinding(kind="made_up", verdict=verdict, method=method, detail=flaw, quote=quote)
    audit = Audit(content_hash=content_hash).with_findings("text", [])
    return audit if verdict == "ok" else audit.with_findings(method, [finding])


def change_result(run, task_id, **fields):
    attempt = RunFolder.open(run).attempt(task_id, 1)
    attempt.save_result(attempt.result().model_copy(update=fields))


def change_part(run, task_id, part, **fields):
    """Change fields of an attempt's failure or targeting."""
    old = getattr(RunFolder.open(run).attempt(task_id, 1).result(), part)
    change_result(run, task_id, **{part: old.model_copy(update=fields)})
