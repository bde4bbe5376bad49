"""A bug to fix: the fields of task.yaml, the files beside it, and what a benchmark adds."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from swe_eval.patch.paths import ROOT, storable
from swe_eval.util.files import FORMAT_VERSION, AnyPath, Record, Settings, expand_path, or_shipped

Family = Literal["swe-bench", "swe-bench-pro"]
START_MARKER, END_MARKER = ">>>>> Start Test Output", ">>>>> End Test Output"

_URL = re.compile(r"(https?|ssh|git|file)://|\w[\w.-]*@[\w.-]+:")
Seconds = Annotated[float, Field(gt=0, le=7 * 86400)]
RunnerName = Literal["pytest", "go", "jest", "node", "junit"]
Mark = Literal["names_file", "names_internals", "quotes_fix", "lacks_name", "too_short"]
ShowTests = Literal["none", "half", "all"]
Disguise = Literal["rename", "distract"]


class Dataset(Record):
    name: str  # a Hugging Face id, or a path
    split: str | None = None
    revision: str | None = None
    version: str | None = None  # where one revision holds several

    def __str__(self) -> str:
        revision = f"@{self.revision[:12]}" if self.revision else ""
        part = ", ".join(name for name in (self.version, self.split) if name)
        return self.name + revision + (f" ({part})" if part else "")


class SweBench(Record):
    """A classic row has only a version."""

    model_config = ConfigDict(ser_json_bytes="base64")

    version: str = ""
    eval_script: str | None = None
    log_parser: str | None = None
    eval_type: Literal["pass_and_fail", "fail_only"] = "pass_and_fail"
    assets: dict[str, bytes | str] = {}  # binary files of the tests: their content, or a URL


class Pro(Record):
    model_config = ConfigDict(ser_json_bytes="base64")

    check_out_tests: str  # it names the fix's commit
    test_files: list[str]
    # These three are in the user's folder of scripts, and not in the row.
    run_script: bytes | None = None
    parser: bytes | None = None
    exports: list[str] = []


class Benchmark(Record):
    id: str
    place: str
    dataset: Dataset
    harness: SweBench | Pro

    @property
    def family(self) -> Family:
        return "swe-bench-pro" if isinstance(self.harness, Pro) else "swe-bench"


def is_url(repo: str) -> bool:
    return bool(_URL.match(repo))


def matching(pattern: str, remedy: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value[:80]!r} {remedy}")
        return value

    return AfterValidator(check)


Text = Annotated[str, matching(r"[^\0]+", "is empty or holds a NUL. Correct or remove it")]
Commit = Annotated[str, matching(r"[0-9a-fA-F]{4,40}", "is not a commit hash. Use its hex digits")]
VariableName = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "is not a variable's name")]
TaskId = Annotated[
    str,
    matching(r"(?!\.\.?$)[A-Za-z0-9._-]{1,200}", "is no id. Use letters, digits, '.', '_', '-'"),
]


class Twin(Settings):
    """What a disguised task was made from. An agent is never shown it."""

    of: TaskId
    content_hash: str
    repo: Text
    how: Disguise
    seed: int = 0
    paths: dict[str, str] = {}  # new by old
    names: dict[str, str] = {}
    hidden: list[str] = []  # old paths whose dotted name is a function's, and so still stands


class Spec(Settings):
    """A task's settings, from task.yaml or from a benchmark's row."""

    format: int = Field(FORMAT_VERSION, ge=FORMAT_VERSION, le=FORMAT_VERSION)
    repo: Text
    base_commit: Commit | None = None
    image: Text | None = None
    dockerfile: Text | None = None
    shared_files: list[Text] = []
    shared_setup: list[Text] = []
    setup: list[Text] = []
    env: dict[VariableName, str] = {}
    runner: str
    test_args: list[Text] = []
    test_command: Text | None = None
    test_results: Text | None = None
    protected: list[Text] = []
    fail_to_pass: list[Text]
    pass_to_pass: list[Text] = []
    setup_seconds: Seconds = 1800
    test_seconds: Seconds = 900
    cpus: float = Field(2, ge=0.01, le=1024)
    memory_mb: int = Field(4096, ge=32)
    disk_mb: int = Field(10_240, ge=16)
    processes: int = Field(1024, ge=32)
    setup_network: bool = True
    agent_network: bool = False
    grading_network: bool = False
    created_at: date | None = None
    visibility: Literal["public", "private"] | None = None
    marks: list[Mark] = []  # what mining found wrong with the statement
    twin: Twin | None = None


class TaskSpec(Spec):
    """task.yaml."""

    runner: RunnerName

    @model_validator(mode="before")
    @classmethod
    def _blank_means_absent(cls, data: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in data.items() if value is not None}

    @model_validator(mode="after")
    def _is_gradable(self) -> Self:
        if (self.image is None) == (self.dockerfile is None):
            raise ValueError("image: give either 'image' or 'dockerfile', and not both")
        if self.runner == "junit" and not self.test_command:
            raise ValueError('test_command: is missing. Give one that writes to "$JUNIT_XML"')
        if self.runner != "junit" and (self.test_command or self.test_results):
            raise ValueError("runner: only 'junit' takes test_command and test_results. Change it")
        if not self.fail_to_pass:
            raise ValueError("fail_to_pass: is empty, so any patch would pass. List a test")
        if both := set(self.fail_to_pass) & set(self.pass_to_pass):
            raise ValueError(f"pass_to_pass: {min(both)!r} is in fail_to_pass too. Keep one")
        return self


class Validation(Record):
    """validation.json: what `tasks validate` found that later runs have to know."""

    format: int = FORMAT_VERSION
    content_hash: str
    problems: list[str] = []  # any makes the task invalid
    tolerated: dict[str, Literal["skipped", "xfailed"]] = {}  # as under the reference fix


class TaskSource(Record):
    """What TASKS was, so that a run can find its tasks again."""

    path: str  # absolute, or a benchmark's name
    split: str | None = None
    scripts: str | None = None

    @classmethod
    def of(cls, path: AnyPath, split: str | None, scripts: AnyPath | None) -> Self:
        folder = str(expand_path(scripts)) if scripts else None
        return cls(path=str(or_shipped(expand_path(path), "tasks")), split=split, scripts=folder)

    def from_anywhere(self) -> Self:
        paths = {name: value for name, value in self if name != "split" and value}
        found = {
            name: storable(str(Path(p).absolute())) for name, p in paths.items() if Path(p).exists()
        }
        return self.model_copy(update=found)


@dataclass(frozen=True)
class ImageTree:
    """A tree that the task's image holds already, as a git repository that is set up."""

    root: str
    prepare: str  # a shell command that runs once, in the tree, and fails if the image is wrong
    activate: str  # shell source that gives commands the project's variables


@dataclass(frozen=True)
class Task:
    folder: Path
    spec: Spec
    problem_statement: str
    gold_patch: bytes
    test_patch: bytes
    validation: Validation | None = None
    benchmark: Benchmark | None = None  # if so, its image holds the repository
    source: TaskSource | None = field(default=None, compare=False)
    chosen_as: str | None = field(default=None, compare=False)  # if for how another run ended

    @property
    def id(self) -> str:
        return self.benchmark.id if self.benchmark else self.folder.name

    @property
    def spec_path(self) -> Path:
        return self.folder / "task.yaml"

    @property
    def place(self) -> str:
        """Where its settings are written, for a message."""
        return self.benchmark.place if self.benchmark else str(self.spec_path)

    @property
    def root(self) -> str:
        """Where its tree is in a sandbox."""
        return self.image_tree.root if self.image_tree else ROOT

    @property
    def image_tree(self) -> ImageTree | None:
        """None if the tree is checked out from a repository."""
        if not self.benchmark:
            return None
        commit = self.spec.base_commit
        if isinstance(self.benchmark.harness, Pro):
            # Pro's harness resets the tree before it applies a patch.
            return ImageTree("/app", f"git reset -q --hard {commit}", ":")
        activate = "source /opt/miniconda3/bin/activate && conda activate testbed"
        return ImageTree(ROOT, f"git cat-file -e {commit}^{{commit}}", activate)

    @property
    def repository_folder(self) -> Path | None:
        """Where the repository is on this machine; None for a URL."""
        if self.benchmark or is_url(self.spec.repo):
            return None
        return (self.folder / expand_path(self.spec.repo)).resolve()

    @property
    def listed_tests(self) -> list[str]:
        return self.spec.fail_to_pass + self.spec.pass_to_pass

    @property
    def is_invalid(self) -> bool:
        return bool(self.validation and self.validation.problems)

    @property
    def tolerated(self) -> Mapping[str, str]:
        return self.validation.tolerated if self.validation else {}

    @property
    def content_hash(self) -> str:
        # Defaults are left out so that a new optional field does not change old tasks' hashes.
        settings = self.spec
        if self.benchmark:  # we choose these for a row, and stored runs have its hash with them so
            as_stored = {"grading_network": True, "disk_mb": Spec.model_fields["disk_mb"].default}
            settings = settings.model_copy(update=as_stored)
        spec = settings.model_dump_json(exclude_defaults=True)
        parts = [spec.encode(), self.problem_statement.encode(), self.gold_patch, self.test_patch]
        if self.benchmark:
            parts.append(self.benchmark.harness.model_dump_json(exclude_defaults=True).encode())
        return hashlib.sha256(b"".join(hashlib.sha256(p).digest() for p in parts)).hexdigest()
