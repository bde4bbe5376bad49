"""A Harbor job as it lies on disk: each trial's task, reward, ending, cost and trajectory."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, AliasPath, Field, FiniteFloat

from swe_eval.errors import InputError
from swe_eval.trajectory.events import (
    Compaction,
    Event,
    ImportedFrom,
    Notice,
    Reply,
    Stop,
    StopReason,
    Usage,
)
from swe_eval.trajectory.formats import beside
from swe_eval.trajectory.formats.agent_logs import has_log_name
from swe_eval.trajectory.formats.detect import KNOWN, candidate_files, read_file
from swe_eval.trajectory.formats.found import OwnScore
from swe_eval.trajectory.formats.transcript import (
    MAX_DETAIL_LENGTH,
    Integer,
    Recorded,
    StopWithDetail,
    ending_of_exception,
)
from swe_eval.trajectory.log import replies, stop_of, total_usage
from swe_eval.trajectory.timing import seconds_spanned
from swe_eval.util.files import MAX_JSON_BYTES, Many, Record, read_json, validate_logged
from swe_eval.util.option_names import option
from swe_eval.util.redaction import redact

_REMEDY = "Use a whole copy."
_PATCH_FOLDERS = ("agent", "artifacts", "artifacts/logs/artifacts")  # of a trial
_MAX_LOG_DEPTH = 7  # folders between a trial's and a log of its agent
# By the name of an exception, in order. Any other is read as other tools' are.
_ENDINGS = {
    r"AgentTimeoutError": StopReason.TIME_LIMIT,
    r"NonZeroAgentExitCodeError": StopReason.AGENT_CRASHED,
    r"Context(Window|Length)ExceededError": StopReason.CONTEXT_OVERFLOW,
    r"AgentSafetyRefusalError|ContentPolicyViolationError": StopReason.CONVERSATION_REFUSED,
    r"\w*Authentication\w*|(Model|Api\w+)NotFoundError|ApiUsage\w+": StopReason.PROVIDER_REJECTED,
    r"\w*Api\w*Error|NetworkConnectionError|Output\w+ExceededError": StopReason.MODEL_ERROR,
    r"\w*Memory\w*Error": StopReason.OUT_OF_MEMORY,
    r"(Environment|AgentSetup|Sandbox|Healthcheck|GKE|SSH)\w*": StopReason.SANDBOX_ERROR,
    r"CancelledError": StopReason.RUN_STOPPED,
}
_OF_THE_VERIFIER = re.compile(r"Verifier|Reward|AddTestsDir")  # so the agent had stopped by then


class _Exception(Record):
    exception_type: str
    exception_message: str = ""

    def __str__(self) -> str:
        text = f"{self.exception_type}: {self.exception_message}".removesuffix(": ")
        return redact(text)[:MAX_DETAIL_LENGTH]


class _Totals(Record):
    n_input_tokens: Integer | None = None  # with the cached ones
    n_cache_tokens: Integer | None = None
    n_output_tokens: Integer | None = None
    cost_usd: float | None = None


class _Stage(Record):
    """A trial, or one of the steps of a task that has several."""

    step_name: str = ""
    agent_result: _Totals | None = None
    agent_started_at: Any = Field(None, validation_alias=AliasPath("agent_execution", "started_at"))
    agent_ended_at: Any = Field(None, validation_alias=AliasPath("agent_execution", "finished_at"))
    exception_info: _Exception | None = None


class _TrialResult(_Stage):
    id: str | None = None
    task_name: str
    task_folder: str | None = Field(None, validation_alias=AliasPath("task_id", "path"))
    trial_name: str
    started_at: str | None = None
    agent: str = Field("Harbor", validation_alias=AliasPath("agent_info", "name"))
    model: str | None = Field(
        None,
        validation_alias=AliasChoices(
            AliasPath("config", "agent", "model_name"),
            AliasPath("agent_info", "model_info", "name"),
        ),
    )
    rewards: dict[str, FiniteFloat] | None = Field(
        None, validation_alias=AliasPath("verifier_result", "rewards")
    )
    skips_verifier: bool = Field(False, validation_alias=AliasPath("config", "verifier", "disable"))
    reward_valid: bool | None = None  # None: its release counted a missing reward as 0
    step_results: Many[_Stage] | None = None

    @property
    def exceptions(self) -> list[_Exception]:
        stages = [self, *(self.step_results or ())]
        return [stage.exception_info for stage in stages if stage.exception_info]


@dataclass(frozen=True)
class Trial:
    """One attempt of a Harbor job."""

    folder: Path
    _result: _TrialResult

    @property
    def task_name(self) -> str:
        return self._result.task_name.rpartition("/")[2]

    @property
    def task_folder_name(self) -> str:
        """The name of its task's folder, which a task's own name need not match."""
        return (self._result.task_folder or "").rstrip("/").rpartition("/")[2]

    @property
    def identity(self) -> object:
        """What a copy of it has too."""
        return self._result.id or self.folder.resolve(), self._result.trial_name

    def score(self) -> OwnScore | None:
        """Give its reward as Harbor counts it, or None if its verifier was not run."""
        result = self._result
        if result.skips_verifier:
            return None
        failure = next(iter(result.exceptions), None)
        if failure and result.reward_valid is False:
            return OwnScore(None, f"Harbor gave it no valid reward, since it ended in {failure}")
        if not result.rewards:
            if not failure:
                return None
            name = failure.exception_type
            return OwnScore(
                False, f"Its trial ended in {name} with no reward, which counts as 0.", 0
            )
        if len(result.rewards) > 1 and "reward" not in result.rewards:
            raise InputError(
                f"{self.folder / 'result.json'}: has several rewards, and none named 'reward'. "
                f"Give the verdicts with {option('outcomes')}."
            )
        printed = self.folder / "verifier" / "test-stdout.txt"
        is_readable = printed.is_file() and printed.stat().st_size <= MAX_JSON_BYTES
        output = printed.read_bytes().decode(errors="replace") if is_readable else ""
        return OwnScore.of_reward(
            result.rewards.get("reward", max(result.rewards.values())), output
        )

    def ending(self) -> StopWithDetail | None:
        """Give the reason for which an exception stopped its agent, if one did."""
        for exception in self._result.exceptions:
            name = exception.exception_type
            if not _OF_THE_VERIFIER.search(name):
                reasons = (why for pattern, why in _ENDINGS.items() if re.fullmatch(pattern, name))
                return next(reasons, ending_of_exception(str(exception))[0]), str(exception)
        return None

    def origin(self) -> ImportedFrom:
        """Give its agent and its model, and Harbor's totals of its cost and tokens."""
        result = self._result
        stages = [result] if result.agent_result else result.step_results or []
        totals = [stage.agent_result for stage in stages if stage.agent_result]
        cached = sum(each.n_cache_tokens or 0 for each in totals)
        usage = Usage(
            input=max(sum(each.n_input_tokens or 0 for each in totals) - cached, 0),
            cache_read=cached,
            output=sum(each.n_output_tokens or 0 for each in totals),
        )
        times = [seconds_spanned([each.agent_started_at, each.agent_ended_at]) for each in stages]
        return ImportedFrom(
            tool=result.agent,
            model=result.model,
            cost_usd=sum(each.cost_usd or 0 for each in totals) or None,
            usage=usage if usage != Usage() else None,
            seconds=sum(filter(None, times)) if times and all(times) else None,
        )

    def patch(self) -> bytes | None:
        """Read the patch that its agent or its task saved, if either did."""
        paths = (self.folder / f / name for f in _PATCH_FOLDERS for name in beside.PATCH_NAMES)
        return beside.read_patch(beside.existing(paths))

    def read_trajectory(self, preferred: Path) -> tuple[Recorded | None, list[InputError]]:
        """Read its one trajectory, from `preferred` if that is one of its agent's logs.

        Also gives an error for each file that was tried and could not be read.
        """
        steps = [Path("steps", step.step_name) for step in self._result.step_results or ()]
        problems: list[InputError] = []
        folders = [self.folder / step / "agent" for step in steps or [Path()]]
        parts = [_read_best_log(folder, preferred, problems) for folder in folders]
        if not (whole := [part for part in parts if part]):
            return None, problems
        recorded = self._with_totals(_join(whole))
        events: list[Event] = [event for event in recorded.later if not isinstance(event, Stop)]
        if all(parts) and (stop := self._stop(recorded)):
            events.append(stop)
        return replace(recorded, later=events), problems

    def _stop(self, recorded: Recorded) -> Stop | None:
        """Decide how its agent stopped, between the trial's exception and the log's own word."""
        stop, steps = stop_of(recorded.later), len(replies(recorded.later))
        if stop and stop.detail in (each.exception_type for each in self._result.exceptions):
            # The reader of ATIF took this from the trial, and it may be the verifier's.
            stop = Stop(step=steps, reason=StopReason.UNKNOWN, detail=stop.detail)
        if not (ending := self.ending()):
            return stop
        says_why = stop and stop.reason not in (StopReason.UNKNOWN, StopReason.SUBMITTED)
        if ending[0] is StopReason.AGENT_CRASHED and says_why:
            return stop
        return Stop(step=steps, reason=ending[0], detail=ending[1])

    def _with_totals(self, recorded: Recorded) -> Recorded:
        """Put Harbor's totals in place of the log's, unless those agree and tell more kinds."""
        ours, usage = self.origin(), total_usage(recorded.events)
        logs = recorded.start.origin or ours
        stated = ours.usage
        if stated and not (
            usage and (usage.prompt, usage.output) == (stated.prompt, stated.output)
        ):
            usage = stated
        totals = {
            "cost_usd": ours.cost_usd or logs.cost_usd,
            "usage": usage,
            "seconds": ours.seconds or logs.seconds,
        }
        origin = logs.model_copy(update=totals | {"model": ours.model or logs.model})
        return replace(recorded, start=recorded.start.model_copy(update={"origin": origin}))


def find_trials(path: Path) -> tuple[list[Trial], dict[Path, InputError]]:
    """Find the trials in a folder, or the trial that a log belongs to, in the order they began.

    Also gives an error by the path of each result that is unreadable, and of each unfinished trial.
    """
    around = (
        each.parent for each in (path, *path.parents[:_MAX_LOG_DEPTH]) if each.name == "agent"
    )
    folders = {*around, *(file.parent for file in path.rglob("result.json"))}
    trials, problems = [], {}
    for file in sorted(folder / "result.json" for folder in folders):
        try:
            data = read_json(file, _REMEDY) if file.is_file() else None
            # The job has a result.json too, and so do other tools.
            if isinstance(data, dict) and {"task_name", "trial_name"} <= data.keys():
                trials.append(Trial(file.parent, validate_logged(_TrialResult, data, file)))
        except InputError as error:
            problems[file] = error
    for file in sorted(path.rglob("trial.log")):
        if file.with_name("config.json").exists() and not file.with_name("result.json").exists():
            problems[file.parent] = InputError(
                f"{file.parent}: is a trial that has not finished, so it is in no rate, as in "
                "Harbor. Resume its job, and import it again."
            )
    return sorted(trials, key=lambda trial: trial._result.started_at or ""), problems


def _read_best_log(folder: Path, preferred: Path, problems: list[InputError]) -> Recorded | None:
    """Read the first of an agent's logs that has steps: ATIF, or else the agent's own."""
    if not folder.is_dir():
        return None
    files = [
        *([preferred] if preferred.is_file() and folder in preferred.parents else []),
        *beside.existing([folder / "trajectory.json"]),
        *sorted(filter(has_log_name, folder.iterdir())),
        # Terminus keeps each request there, with the conversation so far.
        *(file for file in candidate_files(folder) if not file.parent.name.startswith("episode-")),
    ]
    unknown = []
    for file in dict.fromkeys(files):
        found = next(read_file(file), None)
        if isinstance(found, InputError):
            problems.append(found)
        elif found and replies(found.recorded.events):
            return found.recorded
        elif not found and file.parent == folder:
            unknown.append(InputError(f"{file}: is no trajectory of {KNOWN}."))
    problems += unknown
    return None


def _join(parts: list[Recorded]) -> Recorded:
    """Make one trajectory of those of a task's steps, in which each later prompt is a notice."""
    first, *others = parts
    if not others:
        return first
    events: list[Event] = list(first.later)
    for part in others:
        if stop_of(events):
            events.pop()
        done = sum(isinstance(event, Reply) for event in events)
        events.append(Notice(step=done, text=part.start.task_prompt))
        events += [_shift(event, done) for event in part.later]
    # The first part's totals are not the whole's.
    origin = first.start.origin and first.start.origin.model_copy(
        update={"cost_usd": None, "usage": None, "seconds": None}
    )
    return Recorded(first.start.model_copy(update={"origin": origin}), events, parts[-1].patch)


def _shift(event: Event, steps: int) -> Event:
    numbers: dict[str, Any] = {"step": getattr(event, "step", 0) + steps}
    if isinstance(event, Compaction):
        numbers["through"] = event.through + steps
    return event.model_copy(update=numbers)
