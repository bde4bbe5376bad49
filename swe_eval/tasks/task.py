"""A task: a problem statement, where its tree comes from, how it is graded, and its patches."""

import hashlib
import posixpath
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from swe_eval.errors import InputError
from swe_eval.patch.paths import ROOT, storable
from swe_eval.util.files import FORMAT_VERSION, AnyPath, Record, Settings, expand_path, or_shipped

_URL = re.compile(r"(https?|ssh|git|file)://|\w[\w.-]*@[\w.-]+:")
_WEEK_SECONDS = 7 * 24 * 3600

Seconds = Annotated[float, Field(gt=0, le=_WEEK_SECONDS)]
RunnerName = Literal["pytest", "go", "cargo", "jest", "node", "junit"]
Mark = Literal["names_file", "names_internals", "quotes_fix", "lacks_name", "too_short"]
ShowTests = Literal["none", "half", "all"]
BuiltInService = Literal["postgresql", "redis"]
Disguise = Literal["rename", "distract"]


class Dataset(Record):
    """The published data set that a task is a row of."""

    name: str  # a Hugging Face id, or a path
    split: str | None = None
    revision: str | None = None
    version: str | None = None  # where one revision holds several

    def __str__(self) -> str:
        revision = f"@{self.revision[:12]}" if self.revision else ""
        part = ", ".join(name for name in (self.version, self.split) if name)
        return self.name + revision + (f" ({part})" if part else "")


def is_url(repo: str) -> bool:
    """Tell whether `repo` is a git URL, and not a path."""
    return bool(_URL.match(repo))


def matching(pattern: str, remedy: str) -> AfterValidator:
    """Make a validator that refuses text which does not match, and says `remedy`."""

    compiled = re.compile(pattern)

    def check(value: str) -> str:
        if not compiled.fullmatch(value):
            raise ValueError(f"{value[:80]!r} {remedy}")
        return value

    return AfterValidator(check)


def _require_inside_tree(folder: str) -> str:
    """Give a folder of the tree in its shortest spelling."""
    folder = posixpath.normpath(folder)
    if folder.partition("/")[0] in ("", "..", ".git"):
        raise ValueError(f"{folder[:80]!r} is not in the tree. Give a path from its top folder")
    return folder


Text = Annotated[str, matching(r"[^\0]+", "is empty or holds a NUL. Correct or remove it")]
TreeFolder = Annotated[Text, AfterValidator(_require_inside_tree)]
Commit = Annotated[str, matching(r"[0-9a-fA-F]{4,40}", "is not a commit hash. Use its hex digits")]
VariableName = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "is not a variable's name")]
ID_PATTERN = r"(?!\.\.?$)[A-Za-z0-9._-]{1,200}"  # an id is also the name of a folder in a run
TaskId = Annotated[str, matching(ID_PATTERN, "is no id. Use letters, digits, '.', '_', '-'")]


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


class Service(Settings):
    """A server that runs in the sandbox, for the agent and for the tests."""

    name: Annotated[
        str, matching(r"[A-Za-z0-9][\w-]{0,39}", "is no name. Use letters, digits, '_' and '-'")
    ]
    start: Text  # a command that runs it, or starts it and ends
    ready: Text  # a command that succeeds once it can be used


def _read_service(value: object) -> object:
    """Check a service here, so that an error speaks only of the form in which it was written."""
    if isinstance(value, dict):
        return Service.model_validate(value)
    if not (isinstance(value, Service) or value in get_args(BuiltInService)):
        raise ValueError(
            f"{str(value)[:80]!r} is no built-in service. Give one of "
            f"{', '.join(get_args(BuiltInService))}, or a mapping with name, start and ready"
        )
    return value


class Spec(Settings):
    """A task's settings, from task.yaml or from a benchmark's row."""

    format: int = Field(FORMAT_VERSION, ge=FORMAT_VERSION, le=FORMAT_VERSION)
    repo: Text
    repo_copies: list[Text] = []  # where else it is. With any, no place is in the task's hash
    base_commit: Commit | None = None
    # The project's folder in a monorepo. Commands run there, and the paths in them start there.
    # Test ids and lists of files start at the tree's root, as the paths in patches do.
    workdir: TreeFolder = "."
    image: Text | None = None
    dockerfile: Text | None = None
    shared_files: list[Text] = []
    shared_setup: list[Text] = []
    setup: list[Text] = []
    env: dict[VariableName, str] = {}
    services: list[Annotated[BuiltInService | Service, BeforeValidator(_read_service)]] = []
    before_tests: list[Text] = []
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

    @property
    def service_names(self) -> list[str]:
        return [each if isinstance(each, str) else each.name for each in self.services]

    def in_workdir(self, command: str) -> str:
        """Make a shell command that starts at the tree's root run in the workdir."""
        if self.workdir == ".":
            return command
        return f"cd {shlex.quote(f'./{self.workdir}')} || exit\n{command}"

    def from_workdir(self, path: str) -> str:
        """Turn a path from the tree's root into one from the workdir."""
        return path if self.workdir == "." else posixpath.relpath(f"/{path}", f"/{self.workdir}")

    def from_root(self, path: str) -> str:
        """Turn a path from the workdir into one from the tree's root."""
        return posixpath.normpath(posixpath.join(self.workdir, path))


class TaskSpec(Spec):
    """The settings of a task that swe-eval's own test runners grade, as in task.yaml."""

    runner: RunnerName

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, data: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in data.items() if value is not None}

    @model_validator(mode="after")
    def _require_gradable(self) -> Self:
        if (self.image is None) == (self.dockerfile is None):
            raise ValueError("image: give either 'image' or 'dockerfile', and not both")
        if self.repo_copies and not self.base_commit:
            raise ValueError("repo_copies: needs a base_commit, by which a copy is known. Add it")
        if self.runner == "junit" and not self.test_command:
            raise ValueError('test_command: is missing. Give one that writes to "$JUNIT_XML"')
        if self.runner != "junit" and (self.test_command or self.test_results):
            raise ValueError("runner: only 'junit' takes test_command and test_results. Change it")
        if not self.fail_to_pass:
            raise ValueError("fail_to_pass: is empty, so any patch would pass. List a test")
        names = self.service_names
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"services: {twice[0]!r} is there twice. Remove or rename one")
        both = set(self.fail_to_pass) & set(self.pass_to_pass)
        if both:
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
        """Make the source that a user's arguments name."""
        folder = str(expand_path(scripts)) if scripts else None
        return cls(path=str(or_shipped(expand_path(path), "tasks")), split=split, scripts=folder)

    def make_absolute(self) -> Self:
        """Give the source with paths that hold from any working directory."""
        absolute = {
            name: storable(str(Path(path).absolute()))
            for name, path in (("path", self.path), ("scripts", self.scripts))
            if path and Path(path).exists()
        }
        return self.model_copy(update=absolute)


@dataclass(frozen=True)
class PlantedBug:
    """A bug that is put into an image's clean tree, while some of the tree's tests are hidden."""

    patch: bytes
    # Gives a command that prints the files to hide, each before a NUL.
    write_test_listing: Callable[[], str] = field(compare=False)


@dataclass(frozen=True)
class TreeSearch:
    """The clues to a tree whose place is known only once its image is started."""

    workdir: str | None  # where the task's scripts start; None for the image's own
    entered: tuple[str, ...]  # the folders that its solution changes into


@dataclass(frozen=True)
class ImageTree:
    """A tree that the task's image holds already, as a git repository that is set up."""

    root: str
    prepare: str  # a shell command that runs once, in the tree, and fails if the image is wrong
    activate: str  # shell source that gives commands the project's variables
    search: TreeSearch | None = None  # with one, `root` is a guess, and the tree needs no git
    hides_history: bool = False  # from the agent, since the fix can be read from it
    bug: PlantedBug | None = field(default=None, kw_only=True)  # None: the tree has it already


class Grading(Record):
    """How a task is graded: by default, with swe-eval's own test runners.

    A subclass names another grader, and its fields are what that grader needs beyond the spec.
    They are part of the task's hash.
    """

    model_config = ConfigDict(ser_json_bytes="base64")

    grader: ClassVar[str] = "native"  # a name in grading.grader.GRADERS
    # Whether scripts that come with the task apply a patch and install the hidden tests. Patches
    # are then taken as they were published, and the hidden tests only as a whole.
    has_own_harness: ClassVar[bool] = False
    family: ClassVar[str | None] = None  # the benchmark whose verdict is reported beside ours

    def spec_to_hash(self, spec: Spec) -> Spec:
        """Give the spec as it goes into the task's hash."""
        return spec


@dataclass(frozen=True, kw_only=True)
class Task:
    """A bug to fix, in whichever format it was written."""

    id: str
    place: str  # where its settings are written, for messages
    folder: Path  # where the relative paths in its spec start
    spec: Spec
    problem_statement: str
    test_patch: bytes
    gold_patch: bytes | None = None  # None: what needs the reference fix is withheld
    image_tree: ImageTree | None = None  # None: the tree is checked out from spec.repo
    grading: Grading = field(default_factory=Grading)
    dataset: Dataset | None = None
    validation_path: Path | None = None  # None: what `tasks validate` finds is not kept
    audit_path: Path | None = None  # None: what `tasks audit` finds is kept in the cache
    refusal: str | None = None  # why it cannot be run here, though other tools' runs can be read
    earlier_hash: str | None = None  # its content_hash in an earlier release, if that was another

    # Of a task with scripts in place of patches and test lists, which are then found by running
    # it (tasks/details.py). Until then they are guesses, or empty.
    files_hash: str | None = None
    details_are_known: bool = False

    # These are filled in when the task is loaded or chosen.
    validation: Validation | None = None
    private_files: tuple[str, ...] = field(default=(), compare=False)  # as its format names them
    source: TaskSource | None = field(default=None, compare=False)
    chosen_as: str | None = field(default=None, compare=False)  # if for how another run ended

    @property
    def root(self) -> str:
        """Where its tree is in a sandbox."""
        return self.image_tree.root if self.image_tree else ROOT

    @property
    def has_details_to_find(self) -> bool:
        """Whether its patches or its lists of tests are known only once its image is started."""
        return bool(self.files_hash or self.planted_bug)

    @property
    def planted_bug(self) -> PlantedBug | None:
        """The bug, if its image lacks it. Then test_patch is empty until that has been opened."""
        return self.image_tree.bug if self.image_tree else None

    @property
    def repository_folder(self) -> Path | None:
        """The folder that `repo` names. None if that is a URL, or the tree is in the image."""
        if self.image_tree or is_url(self.spec.repo):
            return None
        return (self.folder / expand_path(self.spec.repo)).resolve()

    @property
    def problem_for_agent(self) -> str:
        """The problem statement, and what the agent has to know of how the project is tested."""
        spec, parts = self.spec, [self.problem_statement]
        if spec.workdir != ".":
            parts.append(
                "This is about the project in the repository's folder "
                f"`{spec.workdir}/`. Its tests are run from there."
            )
        if spec.services:
            parts.append(f"Already running on localhost: {', '.join(spec.service_names)}.")
        if spec.before_tests:
            commands = "\n".join(spec.before_tests)
            parts.append(
                "This is run before the tests. Run it yourself after you edit, or you may be "
                f"testing an old build:\n\n```sh\n{commands}\n```"
            )
        return "\n\n".join(parts)

    @property
    def listed_tests(self) -> list[str]:
        return self.spec.fail_to_pass + self.spec.pass_to_pass

    @property
    def is_invalid(self) -> bool:
        return bool(self.refusal or (self.validation and self.validation.problems))

    @property
    def problems_of_row(self) -> list[str]:
        """What makes a benchmark's row invalid, and is known without running it."""
        return self.validation.problems if self.validation and not self.validation_path else []

    @property
    def tolerated(self) -> Mapping[str, str]:
        """The status of each test that is skipped or expected to fail with the gold patch."""
        return self.validation.tolerated if self.validation else {}

    @cached_property
    def content_hash(self) -> str:
        """A digest of all that decides an outcome, by which a run notices a changed task."""
        if self.files_hash:
            return self.files_hash
        # Defaults are left out so that a new optional field does not change old tasks' hashes.
        places = {"repo", "repo_copies"} if self.spec.repo_copies else None
        hashed = self.grading.spec_to_hash(self.spec)
        spec = hashed.model_dump_json(exclude=places, exclude_defaults=True)
        gold_patch = self.gold_patch or b""
        test_patch = b"" if self.planted_bug else self.test_patch
        parts = [spec.encode(), self.problem_statement.encode(), gold_patch, test_patch]
        if type(self.grading) is not Grading:
            parts.append(self.grading.model_dump_json(exclude_defaults=True).encode())
        digests = (hashlib.sha256(part).digest() for part in parts)
        return hashlib.sha256(b"".join(digests)).hexdigest()

    def require_gold_patch(self, purpose: str = "this") -> bytes:
        """Give the gold patch, or raise InputError, which says that `purpose` needs one."""
        if self.gold_patch is None and self.files_hash and not self.refusal:
            raise InputError(
                f"{self.id}: {purpose} needs its gold patch, which only running its solution "
                "gives. Run 'swe-eval tasks validate' on it first."
            )
        if self.gold_patch is None:
            raise InputError(
                f"{self.id}: has no gold patch, and {purpose} needs one. "
                "Add the reference fix, or leave this task out."
            )
        return self.gold_patch

    def locate(self, name: str) -> str:
        """Say where a part such as "gold.patch" is written: in its own file, or in the task's."""
        path = self.folder / name
        return str(path) if path.exists() else f"{self.place}: {name}"
