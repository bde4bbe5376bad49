"""The verdicts of a Harbor job, from the result.json of each trial."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import AliasPath, Field

from swe_eval.errors import InputError
from swe_eval.files import Record, read_json, validated
from swe_eval.grading.grade import Grade


class _Result(Record):
    task_name: str
    rewards: dict[str, float] | None = Field(
        None, validation_alias=AliasPath("verifier_result", "rewards")
    )
    exception: str | None = Field(
        None, validation_alias=AliasPath("exception_info", "exception_type")
    )


@dataclass(frozen=True)
class Trial:
    folder: Path
    task_id: str
    grade: Grade | None  # None: its verifier was not run


def find_trials(path: Path) -> Iterator[Trial | InputError]:
    """Find the trials in a folder, or the trial that a trajectory belongs to."""
    if path.is_dir():
        files = sorted(path.rglob("result.json"))
    else:
        files = [path.parent.parent / "result.json"] if path.parent.name == "agent" else []
    for file in filter(Path.is_file, files):
        try:
            data = read_json(file, "Use a whole copy.")
            # The job has a result.json too, and so do other tools.
            if isinstance(data, dict) and {"task_name", "trial_name"} <= data.keys():
                result = validated(_Result, data, file)
                yield Trial(file.parent, result.task_name.rpartition("/")[2], _grade(result, file))
        except InputError as error:
            yield error


def _grade(result: _Result, file: Path) -> Grade | None:
    if not result.rewards:
        if not result.exception:
            return None
        detail = f"Its trial ended in {result.exception} with no reward, which counts as 0."
        return Grade(ending="finished", detail=detail, benchmark_resolved=False)
    if len(result.rewards) > 1 and "reward" not in result.rewards:
        raise InputError(
            f"{file}: has several rewards, and none named 'reward'. Give the verdicts with "
            "--outcomes."
        )
    reward = result.rewards.get("reward", max(result.rewards.values()))
    detail = f"Its reward is {reward:g}, and resolving takes 1." if 0 < reward < 1 else ""
    return Grade(ending="finished", detail=detail, benchmark_resolved=reward >= 1)
