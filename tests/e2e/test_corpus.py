"""Other people's real files. Each expectation is read from the file itself."""

import json
import re
import shutil

import pytest
from harbor.models.trajectories import Trajectory

import swe_eval
from support.recordings import read_recording
from swe_eval.agents.assembly import load_scaffold
from swe_eval.agents.text_actions import calls_in
from swe_eval.store.predictions import read_predictions
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.calls import interpret_calls
from swe_eval.trajectory.formats.atif_export import as_atif
from swe_eval.trajectory.formats.detect import candidate_files, read_file
from swe_eval.trajectory.log import replies, total_cost, total_usage
from swe_eval.trajectory.timing import working_seconds


def records(path):
    text = path.read_text(encoding="utf-8")
    return (
        list(map(json.loads, text.strip().split("\n")))
        if path.suffix == ".jsonl"
        else [json.loads(text)]
    )


def steps_and_patch(data):
    if isinstance(data, list):
        return sum(message["role"] == "assistant" for message in data), None
    if "steps" in data:
        steps = [step for step in data["steps"] if step["source"] == "agent"]
        if data["agent"]["name"] == "claude-code":  # one reply may be several, of which one is paid
            steps = [step for step in steps if step.get("metrics", {}).get("prompt_tokens")]
        return len(steps), None
    if "messages" in data:
        info = data["info"]
        crashed = info["exit_status"].endswith("Error")  # then the submission is the message
        return info["model_stats"]["api_calls"], None if crashed else info["submission"]
    if "trajectory" in data:
        has_note = "exit_format" in (data["info"].get("exit_status") or "")  # which is no reply
        return len(data["trajectory"]) - has_note, data["info"].get("submission")
    own = [event for event in data["history"] if event["source"] == "agent"]
    acted = sum(event.get("action") not in (None, "system") for event in own)
    return acted + sum(e.get("observation") == "error" for e in own), data["test_result"][
        "git_patch"
    ]


def test_every_trajectory_has_its_sources_steps_and_patch_and_exports_to_valid_atif(corpus):
    tools = ("atif", "atif-converted", "harbor-job", "mini-swe-agent", "swe-agent")
    folders = [
        corpus / "trajectories" / name for name in (*tools, "openhands", "openhands-messages")
    ]
    paths = [
        path
        for folder in folders
        for path in candidate_files(folder)
        if not re.fullmatch(r"(outcomes|result|config|ctrf|open(ai|router)_.*)\.json", path.name)
        and path.suffix != ".txt"  # an agent's own output
    ]
    assert len(paths) > 600
    for path in paths:
        for data, found in zip(records(path), read_file(path), strict=True):
            steps, patch = steps_and_patch(data)
            recorded = found.recorded
            assert len(replies(recorded.events)) == steps, found.place
            assert (recorded.patch or b"").decode() == (patch or ""), found.place
            Trajectory.model_validate(as_atif(recorded.start, recorded.events, "m", patch, {}))


def stated_totals(agent, lines):
    """The tokens in and out, and the cost, as an agent's own output gives them."""
    if agent == "claude-code":
        models = lines[-1]["modelUsage"].values()
        kinds = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
        sent = sum(model[kind] for model in models for kind in kinds)
        return sent, sum(model["outputTokens"] for model in models), lines[-1]["total_cost_usd"]
    if agent == "codex":
        return lines[-1]["usage"]["input_tokens"], lines[-1]["usage"]["output_tokens"], None
    steps = [line["part"]["tokens"] for line in lines if line["type"] == "step_finish"]
    return sum(step["input"] for step in steps), sum(step["output"] for step in steps), None


@pytest.mark.parametrize(
    ("agent", "calls", "unknown"),
    [("claude-code", 2453, 0), ("codex", 1934, 1), ("opencode", 2645, 1)],
)
def test_an_agents_logs_have_its_own_totals_and_calls_that_are_understood(
    corpus, agent, calls, unknown
):
    effects = []
    for path in candidate_files(corpus / "trajectories" / agent / "verified"):
        [found] = read_file(path)
        events = found.recorded.events
        usage = total_usage(events)
        assert (usage.prompt, usage.output, total_cost(events)) == stated_totals(
            agent, records(path)
        )
        effects += [each.effect for each in interpret_calls(events)]
    assert (len(effects), effects.count(None)) == (calls, unknown)


@pytest.mark.parametrize("name", ["verified", "lite", "pro-sample"])
def test_every_row_is_a_task(corpus, name):
    path = corpus / f"rows/swe-bench-{name}.jsonl"
    patches = {task.id: task.gold_patch.decode() for task in swe_eval.load_tasks(path)}
    assert patches == {row["instance_id"]: row["patch"] for row in records(path)}


def test_every_prediction_keeps_its_patch(corpus):
    paths = [*corpus.glob("predictions/*/preds.json*"), *corpus.glob("predictions/*/*.pred")]
    assert len(paths) >= 6
    for path in paths:
        rows = records(path)
        if path.suffix == ".json":
            rows = rows[0].values() if isinstance(rows[0], dict) else rows[0]
        read = {given.task_id: given.patch.decode() for given in read_predictions(path)[1]}
        assert read == {row["instance_id"]: row["model_patch"] or "" for row in rows}


def test_a_log_without_its_report_gives_the_reports_verdict(corpus, tmp_path):
    tasks = {
        t.id: t
        for name in ("lite", "verified")
        for t in swe_eval.load_tasks(corpus / f"rows/swe-bench-{name}.jsonl")
    }
    compared, differing = 0, []
    for source in sorted([*corpus.glob("eval-logs/*-verified"), corpus / "eval-logs/gold-lite"]):
        logs = shutil.copytree(source, tmp_path / source.name, ignore=lambda *_: ["report.json"])
        chosen = [tasks[folder.name] for folder in logs.iterdir() if folder.name in tasks]
        run = swe_eval.import_run([], chosen, outcomes=logs, output=tmp_path / f"{source.name}-run")
        for result in swe_eval.read_report(run).attempts:
            if (path := source / result.task_id / "report.json").exists():
                compared += 1
                if records(path)[0][result.task_id]["resolved"] != (
                    result.benchmark_outcome == "resolved"
                ):
                    grade = RunFolder(run).attempt(result.task_id, 1).grade()
                    differing.append((source.name, result.task_id, grade.ending, grade.failing[:3]))
    assert (compared, differing) == (204, [])


@pytest.mark.parametrize(
    "name", ["swe-agent/deepseek-v3.2-verified", "mini-swe-agent/gpt-5-nano-verified"]
)
def test_a_run_with_few_trajectories_has_the_counts_of_its_report(corpus, tmp_path, name):
    folder = corpus / "trajectories" / name
    [outcomes] = folder.glob("open*.json")
    tasks = swe_eval.load_tasks(corpus / "rows/swe-bench-verified.jsonl")
    run = swe_eval.import_run(folder, tasks, outcomes=outcomes, output=tmp_path / "run")
    summary, [theirs] = swe_eval.read_report(run).summary, records(outcomes)
    resolved, submitted = theirs["resolved_instances"], theirs["submitted_instances"]
    assert (summary.resolved, summary.attempts) == (resolved, submitted)
    assert summary.resolve_rate.value == pytest.approx(resolved / submitted)


def test_a_harbor_job_has_the_rewards_of_its_trials(corpus, tmp_path):
    folder = corpus / "trajectories/atif-converted/codex"
    tasks = swe_eval.load_tasks(corpus / "rows/swe-bench-verified.jsonl")
    run = swe_eval.import_run(folder, tasks, submitted_only=True, output=tmp_path / "run")
    rewards = [float(path.read_text()) for path in folder.glob("*/verifier/reward.txt")]
    rate = swe_eval.read_report(run).summary.resolve_rate
    assert (rate.value, rate.tasks) == (sum(rewards) / len(rewards), len(rewards))


@pytest.mark.parametrize(
    ("folder", "attempts", "resolved"),
    [
        ("harbor-job", 13, 0),
        ("inspect", 15, 9),
        ("message-rows/training-sets", 20, 15),
        ("openhands-events", 2, 0),
    ],
)
def test_other_tools_files_are_imported_without_tasks(corpus, tmp_path, folder, attempts, resolved):
    run = swe_eval.import_run(corpus / "trajectories" / folder, output=tmp_path / "run")
    summary = swe_eval.read_report(run).summary
    assert (summary.attempts, summary.resolved) == (attempts, resolved)
    assert summary.without_trajectory == 0


def tags(diagnosis):
    return [tag.kind for tag in diagnosis.failure.tags]


def test_real_codex_and_opencode_runs_are_understood(corpus, tmp_path):
    tasks = swe_eval.load_tasks(corpus / "rows/swe-bench-verified.jsonl")
    folder, outcomes = corpus / "trajectories", corpus / "trajectories/codex/outcomes.json"

    def attempts(agent, name, **given):
        paths = folder / "atif-converted" / agent
        run = swe_eval.import_run(paths, tasks, output=tmp_path / name, **given)
        return [result for result in swe_eval.read_report(run).attempts if result.steps]

    patches = corpus / "predictions/codex-verified/preds.json"
    bare = attempts("codex", "bare", outcomes=outcomes)
    patched = attempts("codex", "patched", outcomes=outcomes, predictions=patches)
    categories = [[r.failure.category for r in each if r.failure] for each in (bare, patched)]
    assert len(categories[0]) == 6 and categories[0] == categories[1]
    assert not any("no_test_run" in tags(result) for result in bare if result.failure)
    opencode = attempts("opencode", "opencode")
    assert len(opencode) == 12
    assert {result.targeting.verdict for result in opencode} == {"grounded"}
    assert not any(result.unknown_calls for result in bare + opencode)


def test_published_runs_give_the_published_figures(corpus):
    sonnet, gpt, older = (
        corpus / f"results/swe-bench-pro/{name}-10132025.json"
        for name in ("claude-45sonnet", "gpt-5-250-turns", "claude-4sonnet")
    )
    alone = swe_eval.compare(sonnet, sonnet).a
    assert (alone.resolved, alone.attempts, alone.resolve_rate_clustered.repositories) == (
        319,
        730,
        11,
    )
    errors = alone.resolve_rate.standard_error, alone.resolve_rate_clustered.standard_error
    assert errors == pytest.approx((0.0184, 0.0415), abs=5e-5)
    for other, counts, p_value in ((gpt, (729, 113, 59), 4.7e-5), (older, (562, 59, 47), 0.285)):
        found = swe_eval.compare(other, sonnet)
        gained = sum(flip.change > 0 for flip in found.flipped)
        assert (found.tasks, gained, len(found.flipped) - gained) == counts
        assert found.difference.p_value == pytest.approx(p_value, rel=0.015)


@pytest.mark.parametrize(
    ("file", "seconds"),
    [
        ("claude-code/verified/astropy__astropy-13033/trace.jsonl", 683.983),
        ("opencode/verified/astropy__astropy-13033/trace.jsonl", 1478.747),
        ("codex/verified/astropy__astropy-13033/trace.jsonl", None),
    ],
)
def test_real_logs_give_the_time_that_they_record(corpus, file, seconds):
    [found] = read_file(corpus / "trajectories" / file)
    assert working_seconds(found.recorded.events) == seconds


def test_real_predictions_files_are_read(corpus):
    files = list((corpus / "predictions").rglob("*pred*.json*"))
    assert files
    for path in files:
        assert any(b"\n+++ " in prediction.patch for prediction in read_predictions(path)[1])


def test_real_recordings_give_one_call_for_each_command_that_ran(corpus):
    paths = sorted((corpus / "trajectories/mini-swe-agent").rglob("*.traj.json"))
    assert len(paths) > 300
    for path in paths:
        data = json.loads(path.read_bytes())
        said = [m for m in data["messages"][2:] if m.get("role") != "assistant"]
        results = [str(m.get("content") or m.get("output")) for m in said]
        ran = sum(
            "<returncode>" in text or "timed out and has been killed" in text for text in results
        )
        made = [call for reply in read_recording(path).replies for call in reply.calls]
        submitted = data["info"]["exit_status"] == "Submitted"
        assert (made[-1].name == "submit") == submitted, path
        # The command that submits has no result, and is replayed only if it does other work.
        # Nor has one in which the agent crashed.
        is_unanswered = submitted or data["messages"][-1].get("role") == "assistant"
        assert sum(call.name == "bash" for call in made) - ran in (0, is_unanswered), path


TOOLS = load_scaffold("editor", {}).agent.tools


def test_real_replies_give_the_commands_that_their_own_tool_ran(corpus):
    from swe_eval.trajectory.formats.detect import read_file
    from swe_eval.trajectory.log import replies

    paths = sorted((corpus / "trajectories/mini-swe-agent/gemini-3-pro-verified").rglob("*.json"))
    said = [r for path in paths for f in read_file(path) for r in replies(f.recorded.events)]
    ran = [reply for reply in said if reply.calls and reply.calls[0].command]
    ours = ([call.command.strip() for call in calls_in(r.text, TOOLS, 1)] for r in ran)
    same = sum(our == [r.calls[0].command.strip()] for our, r in zip(ours, ran, strict=True))
    assert len(ran) > 10_000 and same / len(ran) > 0.995
