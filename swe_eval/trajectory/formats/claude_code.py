"""Claude Code's `--output-format stream-json`, and the session logs that it keeps for itself.

Both have the API's messages, one block on each line. Only the output says how the run ended, and
only the session log has the prompt and all that the program told the model.
"""

from pathlib import Path
from typing import Any, NamedTuple

from swe_eval.errors import InputError
from swe_eval.trajectory.events import ImportedFrom, StopReason, Usage
from swe_eval.trajectory.formats.claude_code_messages import MessageReader, Row, Tokens
from swe_eval.trajectory.formats.harbor_claude import TOOL
from swe_eval.trajectory.formats.log_files import (
    Log,
    ending_of_error,
    files_matching,
    id_in_name,
    index_files,
    merge_by_time,
    opening_events,
    read_log,
    require_one_session,
)
from swe_eval.trajectory.formats.transcript import (
    Recorded,
    StopWithDetail,
    add_up,
)
from swe_eval.trajectory.timing import seconds_spanned
from swe_eval.util.files import validate_logged

_READ_TYPES = ("user", "assistant", "system", "attachment", "result", "cost-state")
_SESSION_LOGS = tuple(
    f"{folder}*.jsonl" for folder in ("", "projects/*/", "*/projects/*/", "*/.claude/projects/*/")
)
_LIMITS = {"error_max_turns": StopReason.STEP_LIMIT, "error_max_budget_usd": StopReason.COST_LIMIT}


class Result(NamedTuple):
    """What Claude Code says of a whole run. With no `ending`, its output broke off."""

    ending: StopWithDetail | None
    cost_usd: float | None
    usage: Usage | None
    seconds: float | None


def is_output(event: dict[str, Any]) -> bool:
    is_printed = "session_id" in event and "parentUuid" not in event
    return is_printed and event["type"] in ("system", "assistant", "user", "result")


def is_session_log(event: dict[str, Any]) -> bool:
    return "sessionId" in event and ("parentUuid" in event or event["type"] == "queue-operation")


def read_output(path: Path) -> Recorded:
    """Read stream-json. If the session's own log was saved with it, the steps come from there."""
    log = read_log(path)
    rows = _rows_of(log)
    require_one_session(path, (row.session for row in rows if row.subtype == "init"))
    session = next((row.session for row in rows if row.session), "")
    own_logs = index_files(path.parent, _SESSION_LOGS, id_in_name).get(session, [])
    own_log = next((file for file in own_logs if _is_main_log(file)), None)
    result = _result_of(rows, log.is_cut_off)
    if own_log:
        rows = _with_sub_agents(own_log, _rows_of(read_log(own_log)))
    return _as_recorded(_read_messages(rows), result, rows)


def read_result(path: Path) -> Result:
    """Read only the ending and the totals from stream-json."""
    log = read_log(path)
    return _result_of(_rows_of(log), log.is_cut_off)


def read_session_log(path: Path) -> Recorded:
    """Read a session's log, with those of its sub-agents."""
    if _session_of_sub_agent(path):
        raise InputError(f"{path}: is the log of a sub-agent. Import its session's log instead.")
    log = read_log(path)
    rows = _rows_of(log)
    if not any(row.type in ("user", "assistant") for row in rows):
        raise InputError(f"{path}: is a session of Claude Code in which nothing was said.")
    reader = _read_messages(_with_sub_agents(path, rows))
    ending = None if log.is_cut_off else reader.ending
    return _as_recorded(reader, _result_of(rows, log.is_cut_off)._replace(ending=ending), rows)


def sessions_that_include(path: Path) -> list[Path]:
    """Find the session's log with which a file of a sub-agent is read."""
    if path.name.startswith("agent-") and path.name.endswith(".meta.json"):
        path = path.with_name(path.name.replace(".meta.json", ".jsonl"))
    session = _session_of_sub_agent(path) if path.name.startswith("agent-") else None
    if not session:
        return []
    above = [folder.parent.parent for folder in path.parents if folder.name == "subagents"]
    folders = [path.parent, *above[:1]]
    indexes = (index_files(folder, ("*.jsonl",), _session_of_main) for folder in folders)
    return [log for index in indexes for log in index.get(session, ())]


def _first_message(path: Path) -> dict[str, Any]:
    return next((event for event in opening_events(path) if "isSidechain" in event), {})


def _session_of_sub_agent(path: Path) -> str | None:
    first = _first_message(path)
    return str(first.get("sessionId")) if first.get("isSidechain") else None


def _session_of_main(path: Path) -> str | None:
    first = _first_message(path)
    return str(first.get("sessionId")) if first and not first["isSidechain"] else None


def _is_main_log(path: Path) -> bool:
    return _session_of_main(path) is not None


def _rows_of(log: Log) -> list[Row]:
    lines = (line for line in log.lines if line.data.get("type") in _READ_TYPES)
    return [validate_logged(Row, data, place) for place, data in lines]


def _with_sub_agents(path: Path, rows: list[Row]) -> list[Row]:
    """Put the rows of a session's sub-agents among its own."""
    session = _session_of_main(path) or ""
    # Older releases keep them beside the session's log, and newer ones in a folder.
    files = [*index_files(path.parent, ("agent-*.jsonl",), _session_of_sub_agent).get(session, [])]
    for name in sorted({path.name.partition(".jsonl")[0], Path(session).name[:255]} - {"", ".."}):
        files += files_matching(path.parent / name, "subagents/**/agent-*.jsonl")
    logs = [rows, *(_rows_of(read_log(file)) for file in files)]
    return list(merge_by_time([(row.timestamp, row) for row in log] for log in logs))


def _result_of(rows: list[Row], is_cut_off: bool) -> Result:
    """Read the last totals. If messages follow them, they are not those of the whole run."""
    last = next((r for r in reversed(rows) if r.type not in ("system", "attachment")), None)
    if is_cut_off or not last or last.type in ("user", "assistant"):
        return Result(None, None, None, None)
    # Its `usage` leaves out sub-agents and summaries, which its cost includes.
    tokens = [*last.tokens_by_model.values()] or [last.usage or Tokens()]
    usage = add_up(each.by_kind() for each in tokens)
    detail = last.result or "\n".join(map(str, last.errors)) or last.subtype or ""
    if last.subtype in _LIMITS:
        ending = (_LIMITS[last.subtype], detail)
    elif last.subtype == "success":
        ending = ending_of_error(detail) if last.is_error else (StopReason.SUBMITTED, "")
    else:
        has_worked = any(row.type == "assistant" for row in rows)
        ending = (StopReason.AGENT_CRASHED if has_worked else StopReason.AGENT_ERROR, detail)
    # It prices a model that it does not know as if that were one of Anthropic's.
    knows_prices = all("claude" in model.lower() for model in last.tokens_by_model)
    cost = last.cost if last.cost and knows_prices else None
    # Unlike its cost, a duration is that of one turn, so it is the whole only if it is alone.
    durations = [row.duration_ms for row in rows if row.type == "result" and row.duration_ms]
    return Result(ending, cost, usage, durations[0] / 1000 if len(durations) == 1 else None)


def _read_messages(rows: list[Row]) -> MessageReader:
    reader = MessageReader()
    for row in rows:
        reader.add(row)
    return reader


def _as_recorded(reader: MessageReader, result: Result, rows: list[Row]) -> Recorded:
    messages = (row for row in rows if row.type in ("user", "assistant"))
    origin = ImportedFrom(
        tool=TOOL,
        version=reader.version,
        model=reader.model,
        cost_usd=result.cost_usd,
        usage=result.usage,
        seconds=result.seconds or seconds_spanned(row.timestamp for row in messages),
    )
    return reader.transcript.finish(origin, result.ending, None, None)
