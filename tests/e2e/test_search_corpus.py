"""Searching other people's real runs, against lines that are counted in their own files."""

import json

import swe_eval


def test_a_search_finds_each_line_of_the_real_replies_once(corpus, tmp_path):
    folder = corpus / "trajectories/mini-swe-agent/gemini-3-pro-verified"
    paths = sorted(folder.rglob("*.traj.json"))[:8]
    messages = [m for path in paths for m in json.loads(path.read_bytes())["messages"]]
    run = swe_eval.import_run(paths, output=tmp_path / "run")
    for role, by, text in (("assistant", "model,call", "python"), ("user", "harness", "2 actions")):
        contents = [m["content"] for m in messages if m["role"] == role]
        said = [c if isinstance(c, str) else "".join(p["text"] for p in c) for c in contents]
        lines = sum(text in line for each in said for line in each.split("\n"))
        assert swe_eval.search(run, text, by=by, count=True).total.hits == lines > 0
