"""Running another tool's recording with `replay:`."""

import json

from support import shop
from support.files import write_tree
from support.recordings import DONE, fenced, recording


def test_a_mini_swe_agent_recording_really_runs(bench):
    data = recording(fenced("rm -r shop", "ls"), fenced(shop.FIX_COMMAND), fenced(DONE))
    folder = write_tree(bench.new_path("runs"), {"x/discount.traj.json": json.dumps(data)})
    attempt = bench.run(model=f"replay:{folder}")
    assert (attempt.outcome, attempt.result.steps) == ("resolved", 2)
    assert attempt.result.stop_reason == "submitted"
