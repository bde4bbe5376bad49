"""Rows of training sets, Inspect's logs and OpenHands' saved events."""

import io
import json
import struct
import zipfile
import zlib

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import other_tools, shop
from support.files import diff
from support.official import GOLD
from support.other_tools import TASK
from swe_eval import InputError
from swe_eval.trajectory.as_shell import as_turns
from swe_eval.trajectory.events import Usage
from swe_eval.trajectory.formats.detect import read_file
from swe_eval.util import archives

COMMANDS = [("ls shop", other_tools.LISTING), ("cat shop/prices.py", shop.BUGGY)]
COMMANDS += [(shop.FIX_COMMAND, "")]
PROMPT = {"role": "user", "content": shop.STATEMENT}


def conversation(turn):
    return [m for n, pair in enumerate(COMMANDS) for m in turn(str(n), *pair)]


def anthropic(n, command, output):
    call = {"type": "tool_use", "id": n, "name": "bash", "input": {"command": command}}
    result = {
        "type": "tool_result",
        "tool_use_id": n,
        "content": [{"type": "text", "text": output}],
    }
    return {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}


def responses(n, command, output):
    arguments = json.dumps({"command": command})
    yield {"type": "reasoning", "summary": [{"text": "Hm."}]}
    yield {"type": "message", "role": "assistant", "content": [{"text": "Next."}]}
    yield {"type": "function_call", "call_id": n, "name": "bash", "arguments": arguments}
    yield {"type": "function_call_output", "call_id": n, "output": output}


def swe_agent(n, command, output):
    yield {"role": "ai", "text": f"Next.\n```\n{command}\n```", "system_prompt": None}
    yield {"role": "user", "text": f"{output}\n(Open file: n/a)\n(Current directory: /testbed)\n$"}


def mini(n, command, output):
    yield {"from": "gpt", "value": f"Next.\n```bash\n{command}\n```"}
    yield {"from": "human", "value": f"<returncode>0</returncode>\n{output}"}


def inspect(n, command, output):
    call = {"id": n, "function": "bash", "arguments": {"cmd": command}}
    yield {"role": "assistant", "content": "", "tool_calls": [call]}
    yield {"role": "tool", "tool_call_id": n, "content": output and f"attachment://{n}"}


NAMED = {"instance_id": TASK}
ROWS = {
    "Anthropic": NAMED
    | {"messages": [PROMPT, *conversation(anthropic)], "resolved": 0, "model_patch": GOLD},
    "as a string": NAMED
    | {
        "messages": json.dumps([PROMPT, *conversation(anthropic)]),
        "resolved": False,
        "patch": GOLD,
    },
    "SWE-agent": NAMED
    | {"trajectory": [PROMPT, *conversation(swe_agent)], "target": False, "generated_patch": GOLD},
    "ShareGPT": NAMED
    | {"conversations": [PROMPT, *conversation(mini)], "reward": 0.0}
    | {"test_result": {"git_patch": GOLD.replace("\n", "\r\n")}},
    "Responses": {
        "responses_create_params": {"input": [PROMPT], "metadata": NAMED},
        "response": {"output": conversation(responses)},
        "reward": 0,
        "model_patch": GOLD,
    },
}


def assert_understood(attempt):
    result = attempt.result
    assert (result.steps, result.unknown_calls, attempt.patch) == (3, {}, GOLD.encode())
    assert (attempt.category, result.targeting.verdict) == ("single_file_semantic", "grounded")
    assert "def with_tax" in attempt.outputs[1]


@pytest.mark.parametrize("shape", ROWS)
def test_a_row_gives_its_steps_its_patch_and_its_outcome(bring, shape):
    assert_understood(bring({"rows.json": [ROWS[shape]]}))


def test_rows_that_are_alike_all_count_and_a_copy_of_their_file_does_not(bring):
    blocks = [{"role": "user", "content": [{"type": "text", "text": shop.STATEMENT}]}]
    row = ROWS["Anthropic"] | {"messages": json.loads(json.dumps(blocks + conversation(anthropic)))}
    table = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row] * 2), table)
    attempt = bring({"a.parquet": table.getvalue(), "b.jsonl": f"{json.dumps(row)}\n" * 2})
    assert_understood(attempt)
    assert len(attempt.report.attempts) == 2


def test_rows_with_no_id_are_tasks_of_their_own(bring):
    rows = [{"messages": other_tools.chat()}, {"messages": other_tools.chat(), "id": "play-1"}]
    assert list(bring({"set.json": rows}, tasks=None).report.tasks) == ["play-1", "set-1"]


def test_a_patch_that_the_conversation_never_wrote_is_not_the_agents(bring, caplog):
    other = diff(shop.FILES, {"shop/prices.py": "unrelated = True\n"}).decode()
    assert bring({"rows.json": [ROWS["as a string"] | {"patch": other}]}).patch is None
    assert "never wrote" in caplog.text


def test_an_empty_reply_is_no_trajectory(bring):
    row = ROWS["Responses"] | {"response": {"output": [{"role": "assistant", "content": ""}]}}
    result = bring({"rows.json": [row]}).result
    assert (result.lacks_trajectory, result.targeting.verdict) == (True, "not_assessable")


HEADER = {"status": "success", "eval": {"task": "evals/swe", "model": "scripted"}}
USAGE = {"input_tokens": 100, "input_tokens_cache_read": 60, "output_tokens": 7}


def sample(value="I", **more):
    return {
        "id": TASK,
        "messages": [PROMPT, *conversation(inspect)],
        "attachments": {str(n): output for n, (_, output) in enumerate(COMMANDS)},
        "scores": {"tests": {"value": value, "metadata": {"model_patch": GOLD}}},
        "model_usage": {"scripted": USAGE | {"total_tokens": 107}},
    } | more


def eval_log(*samples, header=HEADER):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps(header))
        for each in samples:
            name = f"samples/{each['id']}_epoch_{each.get('epoch', 1)}.json"
            archive.writestr(name, json.dumps(each))
    return packed.getvalue()


def test_a_sample_has_its_attachments_its_score_and_its_tokens(bring):
    attempt = bring({"a.eval": eval_log(sample(metadata={"x": float("nan")}))})
    assert_understood(attempt)
    assert attempt.result.tokens == Usage(input=40, cache_read=60, output=7)
    assert_understood(bring({"a.json": HEADER | {"samples": [sample()]}}))


def test_epochs_are_attempts_with_their_own_scores_limits_and_errors(bring):
    log = eval_log(
        sample(epoch=10, scores=None, error={"message": "RateLimitError"}),
        sample("C", epoch=1),
        sample("P", epoch=2, limit={"type": "token", "limit": 9}),
        sample(7, epoch=3),
        header=HEADER | {"results": {"total_samples": 5}},
    )
    report = bring({"a.eval": log}).report
    assert [(r.outcome, r.reward, r.stop_reason) for r in report.attempts] == [
        ("resolved", 1, "unknown"),
        ("unresolved", 0.5, "cost_limit"),
        ("ungraded", None, "unknown"),
        ("error", None, "model_error"),
    ]
    assert "1 of its 5 samples" in "".join(report.summary.skipped_files)


def test_errors_alone_make_no_rate_and_a_number_is_no_id(bring):
    failed = sample(id=2, scores=None, error={"message": "RateLimitError"})
    report = bring({"a.eval": eval_log(sample(id=1, scores=None), failed)}, tasks=None).report
    assert (list(report.tasks), report.summary.resolve_rate) == (["swe-1", "swe-2"], None)


def with_zstandard(content):
    """An archive of one file, in two frames as Inspect writes a large one."""
    packed = io.BytesIO()
    frames = (pyarrow.compress(half, "zstd", asbytes=True) for half in (content[:9], content[9:]))
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("a", b"".join(frames))
    data = bytearray(packed.getvalue())
    entry = data.rindex(b"PK\x01\x02")
    struct.pack_into("<H", data, entry + 10, 93)
    struct.pack_into("<I", data, entry + 16, zlib.crc32(content))
    struct.pack_into("<I", data, entry + 24, len(content))
    return bytes(data)


def test_zstandard_is_unpacked_within_the_limit(tmp_path, monkeypatch):
    content = b"0123456789" * 100
    (path := tmp_path / "a.eval").write_bytes(with_zstandard(content))
    with archives.open_archive(path) as archive:
        assert archive.read("a") == content
        monkeypatch.setattr(archives, "MAX_JSON_BYTES", 999)
        with pytest.raises(InputError, match=r"a\.eval, a: unpacks to more"):
            archive.read("a")


@given(position=st.integers(0, 2000), byte=st.binary(max_size=1), packed=st.booleans())
def test_a_damaged_archive_is_read_or_refused(tmp_path_factory, position, byte, packed):
    whole = eval_log(sample())
    if packed:
        whole = with_zstandard(json.dumps(HEADER).encode())
    position %= len(whole)
    path = tmp_path_factory.getbasetemp() / "damaged.eval"
    path.write_bytes(whole[:position] + byte + whole[position + 1 :])
    for found in read_file(path):
        assert str(path) in str(found) if isinstance(found, InputError) else found.recorded.events


V0 = [{"id": 0, "source": "agent"} | event for event in other_tools.openhands()["history"]]
V1 = other_tools.openhands_sdk()["history"]
SAVED_EVENTS = {
    "a list": {f"{TASK}.json": V0},
    "lines": {f"{TASK}/events.jsonl": "\n".join(map(json.dumps, V1))},
    "a server's": {f"{TASK}.json": {"items": V1}},
    "V0's folder": {f"{TASK}/events/{n}.json": event for n, event in enumerate(V0)}
    | {f"{TASK}/event_cache/0-25.json": V0[:5]},
    "V1's folder": {f"{TASK}/events/event-{n:05}-0a1b.json": event for n, event in enumerate(V1)},
}


@pytest.mark.parametrize("form", SAVED_EVENTS)
def test_saved_events_are_one_attempt(bring, form):
    attempt = bring(SAVED_EVENTS[form], {TASK: False})
    [result] = attempt.report.attempts
    assert (result.steps, result.stop_reason, attempt.patch) == (5, "submitted", None)
    assert (attempt.category, result.targeting.verdict) == ("single_file_semantic", "grounded")


def test_a_folder_of_events_has_its_state_and_may_be_cut_off_but_has_no_gap(bring):
    files = dict(SAVED_EVENTS["V1's folder"])
    metrics = {"accumulated_cost": 0.5, "accumulated_token_usage": {"prompt_tokens": 9}}
    state = {"agent": {"llm": {"model": "m"}}, "stats": {"usage_to_metrics": {"agent": metrics}}}
    attempt = bring(files | {max(files): '{"ki', f"{TASK}/base_state.json": state})
    result = attempt.result
    assert (attempt.report.run.model, result.cost_usd, result.tokens.input) == ("m", 0.5, 9)
    assert result.stop_reason is None
    del files[sorted(files)[3]]
    with pytest.raises(InputError, match="lacks the file of event 3"):
        bring(files)


@pytest.mark.parametrize(
    "prompt", ["A code repository in the directory /workspace/shop/ . Go.", ""]
)
def test_the_sdks_tree_is_under_its_workspace(bring, prompt):
    line = other_tools.openhands_sdk()
    line["history"][0]["llm_message"] = {"content": prompt.replace("A code", "A python code")}
    line["history"][2]["observation"]["metadata"]["working_dir"] = "/workspace"
    events = bring({"output.jsonl": line}).folder.events()
    assert events[0].root == "/workspace/shop"
    [command] = as_turns(events)[0][1].commands  # which ran in /workspace, a folder of no image
    assert "cd /workspace " not in command and "ln -sfn /workspace/shop " in command


def test_a_condensation_is_a_summary_of_the_steps_that_it_forgot(bring):
    events = [event | {"id": str(n)} for n, event in enumerate(V1)]
    summary = {"kind": "Condensation", "summary": "So far.", "forgotten_event_ids": ["1", "3"]}
    stored = bring({f"{TASK}.json": [*events[:7], summary, *events[7:]]}).events
    assert [(e.step, e.through) for e in stored if e.type == "compaction"] == [(3, 2)]


_VALUES = st.sampled_from([None, 0, -1, True, "", "x", [], {}, [None], [{}], {"a": []}])
_WHOLE = [*ROWS.values(), HEADER | {"samples": [sample()]}, V0, V1]


@given(whole=st.sampled_from(_WHOLE), value=_VALUES, data=st.data())
def test_a_file_with_any_part_replaced_is_read_or_refused(tmp_path_factory, whole, value, data):
    whole = part = json.loads(json.dumps(whole))
    while True:
        key = data.draw(st.sampled_from(list(part if isinstance(part, dict) else range(len(part)))))
        if not (isinstance(part[key], dict | list) and part[key] and data.draw(st.integers(0, 5))):
            break
        part = part[key]
    part[key] = value
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(whole))
    for found in read_file(path):
        assert str(path) in str(found) if isinstance(found, InputError) else found.recorded.events
