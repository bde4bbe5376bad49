"""Behaviours as our own loop words them, and those of a real run beside its own messages."""

import json

from support.bench import use
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.behaviours.detect import find_behaviours
from swe_eval.analysis.task_facts import TaskFacts
from swe_eval.trajectory.formats.detect import read_file

TASK = TaskFacts(repo="", problem_statement="", fix={}, fail_to_pass=[])
# How mini-swe-agent 1 begins the message that tells the model of each.
MESSAGES = {
    "rejected_reply": "Please always provide EXACTLY ONE action",
    "timeout": "The last command <command>",
}


def test_a_scripted_agent_that_stumbles_in_each_way_in_our_loop(bench):
    prices = "shop/prices.py"
    attempt = bench.run(
        use("no_such_tool"),
        "sleep 60",
        "seq 100000",
        "./runtests.py",
        use("replace", path=prices, old="absent", new="x"),
        use("replace", path=prices, old="price - percent", new="price"),
        f"git checkout {prices}",
        f"sed -i s/absent/x/ {prices}",
        scaffold="editor",
        overrides={"limits.command_seconds": 2},
    )
    assert {each.kind: each.steps for each in attempt.result.behaviours} == {
        "rejected_reply": [1],
        "timeout": [2],
        "cut_output": [3],
        "broken_test_command": [4],
        "edit_did_nothing": [5, 8],
        "undone_edit": [7],
        "no_change": [9],
    }
    assert attempt.result.untold_behaviours == []


def test_gemini_has_479_rejected_replies_and_claims_success_more_often_when_it_succeeds(corpus):
    folder = corpus / "trajectories/mini-swe-agent/gemini-3-pro-verified"
    outcomes = json.loads((folder / "outcomes.json").read_bytes())
    rejected, claims = [], {False: [], True: []}
    for path in folder.rglob("*.traj.json"):
        [found] = read_file(path)
        attempt = AttemptData(TASK, found.recorded.events, None, has_patch=False)
        counts = {each.kind: each.count for each in find_behaviours(attempt)[0]}
        messages = json.loads(path.read_bytes())["messages"]
        told = [message["content"] for message in messages[2:] if message["role"] == "user"]
        for kind, start in MESSAGES.items():
            assert counts.get(kind, 0) == sum(text.startswith(start) for text in told), path
        assert counts.get("cut_output", 0) == sum("<output_head>" in text for text in told), path
        rejected.append(counts.get("rejected_reply", 0))
        claims[outcomes[path.name.removesuffix(".traj.json")]].append("claimed_success" in counts)
    assert (sum(rejected), sum(map(bool, rejected))) == (479, 201)
    assert [round(100 * sum(each) / len(each)) for each in claims.values()] == [49, 57]
