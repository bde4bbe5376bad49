"""The behaviours of a real run, beside counts that are taken from its own files."""

import json

from swe_eval.analysis.attempt_data import AttemptData, TaskFacts
from swe_eval.analysis.behaviours.detect import find_behaviours
from swe_eval.trajectory.formats.detect import read_file

TASK = TaskFacts(repo="", problem_statement="", fix={}, fail_to_pass=[])
# How mini-swe-agent 1 begins the message that tells the model of each.
MESSAGES = {
    "rejected_reply": "Please always provide EXACTLY ONE action",
    "timeout": "The last command <command>",
}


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
