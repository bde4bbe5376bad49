"""The options of the commands and of the Python API, each declared once.

A group is a dataclass that checks its values as it is made. The command line builds its flags from
the fields' annotations, and api.py builds the groups from keyword arguments.
"""

import os
import re
from dataclasses import MISSING, dataclass, field, fields
from datetime import date
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from annotated_types import Ge, Gt, Interval, Le, MinLen

from swe_eval.errors import InputError
from swe_eval.util.option_names import option

if TYPE_CHECKING:
    from pydantic import TypeAdapter


@dataclass(frozen=True)
class CliFlag:
    """How an option appears on the command line."""

    help: str
    metavar: str | None = None
    names: tuple[str, ...] = ()  # by default, the field's name after "--"
    envvar: str | None = None
    minimum: int | None = None  # where the flag is stricter than the argument


@dataclass(frozen=True, kw_only=True)
class OptionGroup:
    """Options that belong together. Raises InputError for a wrong value; None means the default."""

    title: ClassVar[str | None] = None  # in the command reference, if several commands share it

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if value is None:
                value = each.default if each.default_factory is MISSING else each.default_factory()
            elif value is not each.default:
                value = _convert(each.name, each.type, value)
            object.__setattr__(self, each.name, value)
        self.check()

    def check(self) -> None:
        """Raise InputError if the options do not go together."""

    def given(self) -> list[str]:
        """List the options that differ from their defaults."""
        defaults = type(self)()
        names = (each.name for each in fields(self))
        return [name for name in names if getattr(self, name) not in (getattr(defaults, name), "")]


def _convert(name: str, annotation: Any, value: object) -> object:
    from pydantic import ValidationError  # late, since --help has no use for it

    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"].startswith("date"):
            raise InputError(f"{option(name)}: must be a date. Write it as YYYY-MM-DD.") from None
        if problem["type"] == "list_type":
            raise InputError(
                f"{option(name)}: must be a list. Write it as [first, second]."
            ) from None
        raise InputError(f"{option(name)}: {problem['msg']}.") from None


@cache
def _adapter(annotation: Any) -> "TypeAdapter[object]":
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))


def require_option(is_given: object, needed: str, dependents: list[str]) -> None:
    """Refuse options that would be ignored, since the one that they go with is not given."""
    if dependents and not is_given:
        raise InputError(f"{option(dependents[0])} goes with {needed}. Add it.")


Ids = Annotated[list[str] | None, CliFlag("Only these; repeatable.", "ID_OR_GLOB", ("-i", "--id"))]
Split = Annotated[
    str | None, CliFlag("A benchmark's split, or several as A+B. Usually test.", "NAME")
]
Scripts = Annotated[
    Path | None, CliFlag("A clone of SWE-bench Pro's or SWE-rebench V2's repository.", "FOLDER")
]
Seed = Annotated[
    int,
    Interval(ge=-(2**63), lt=2**63),  # what a JSON record can hold
    CliFlag("Of the sample, the order, a shown half and a disguise.", "N", minimum=0),
]
Workers = Annotated[int, Ge(1), CliFlag("How many at once.", "N", ("-j", "--workers"))]
ApiBase = Annotated[str | None, CliFlag("The model's endpoint, if not the provider's own.", "URL")]
OutageMinutes = Annotated[
    float, Ge(0), CliFlag("How long to wait for a provider that is down.", "N")
]
Redo = Annotated[bool, CliFlag("Discard and repeat the attempts that a change has outdated.")]
SubmittedOnly = Annotated[
    bool, CliFlag("Leave tasks with nothing submitted out of the resolve rate.")
]
RunOutput = Annotated[
    Path | None,
    CliFlag(
        "The run's folder, resumed if it exists. By default, a new one in trajectories/.",
        "RUN",
        ("-o", "--output"),
    ),
]
SCAFFOLD_HELP = "A name, a YAML file, or an agent's class as FILE.py:NAME."
OUTAGE_MINUTES = 240


@dataclass(frozen=True, kw_only=True)
class TaskChoice(OptionGroup):
    """Which of the tasks in TASKS are meant."""

    title = "Choosing tasks"

    ids: Ids = None
    ids_file: Annotated[Path | None, CliFlag("Only these ids, one on each line.", "FILE")] = None
    filter: Annotated[str | None, CliFlag("Only ids that match.", "REGEX")] = None
    limit: Annotated[int | None, Ge(1), CliFlag("Only the first N.", "N")] = None
    sample: Annotated[int | None, Ge(1), CliFlag("N drawn across repositories.", "N")] = None
    seed: Seed = 0
    split: Split = None
    scripts: Scripts = None


@dataclass(frozen=True, kw_only=True)
class TaskLocation(OptionGroup):
    """Where a stored run's tasks are now."""

    title = "Finding a run's tasks"

    tasks: Annotated[
        list[Path] | None, CliFlag("Where its tasks are, if they moved; repeatable.", "TASKS")
    ] = None
    split: Split = None
    scripts: Scripts = None


@dataclass(frozen=True, kw_only=True)
class ModelOptions(OptionGroup):
    """How a live model is reached, and what it may cost."""

    title = "Reaching a model"

    profiles: Annotated[Path | None, CliFlag("Model profiles, if not the usual file.", "FILE")] = (
        None
    )
    api_base: ApiBase = None
    price: Annotated[
        str | None, CliFlag("Dollars a million tokens, in place of litellm's list.", "IN,OUT")
    ] = None
    budget: Annotated[
        float | None,
        Gt(0),
        CliFlag(
            "What the model may cost. 'run', 'probe' and --ask count all their resumes.", "USD"
        ),
    ] = None


_PLATFORM = r"\w+/\w+(/\w+)?"
# Those of capabilities(7) that a container does not have by default.
_CAPABILITIES = {
    *("AUDIT_CONTROL", "AUDIT_READ", "BLOCK_SUSPEND", "BPF", "CHECKPOINT_RESTORE"),
    *("DAC_READ_SEARCH", "IPC_LOCK", "IPC_OWNER", "LEASE", "LINUX_IMMUTABLE", "MAC_ADMIN"),
    *("MAC_OVERRIDE", "NET_ADMIN", "NET_BROADCAST", "PERFMON", "SYS_ADMIN", "SYS_BOOT"),
    *("SYS_MODULE", "SYS_NICE", "SYS_PACCT", "SYS_PTRACE", "SYS_RAWIO", "SYS_RESOURCE"),
    *("SYS_TIME", "SYS_TTY_CONFIG", "SYSLOG", "WAKE_ALARM"),
}


def locate_image(name: str, start: Path) -> str:
    """Make an image's name absolute if it is a path, as of a SIF file, which begins at `start`."""
    has_suffix = name.endswith((".sif", ".tar")) and ":" not in name  # a tag may end so too
    if not (has_suffix or name.startswith(("/", "./", "../", "~/"))):
        return name
    return os.path.normpath(start.absolute() / os.path.expanduser(name))  # noqa: PTH111


@dataclass(frozen=True, kw_only=True)
class SandboxConfig(OptionGroup):
    """Where sandboxes run. What is None may be taken from a run that is forked or executed."""

    title = "Sandboxes"

    sandbox: Annotated[
        str | None,
        MinLen(1),
        CliFlag(
            "docker, apptainer, local or a plug-in. By default docker, or as in a stored run.",
            "PROVIDER",
        ),
    ] = None
    image: Annotated[str | None, CliFlag("Replaces the tasks' base image.", "IMAGE")] = None
    unsafe: Annotated[
        bool, CliFlag("Let 'local' run with no isolation if bubblewrap is missing.")
    ] = False
    platform: Annotated[str | None, CliFlag("Of images, as in linux/amd64.", "OS/ARCH")] = None
    mirror: Annotated[
        str | None, CliFlag("The registry to pull from.", "HOST[/PATH]", envvar="SWE_EVAL_MIRROR")
    ] = None
    time_multiplier: Annotated[
        float | None, Gt(0), CliFlag("Lengthens the time limits, for a slow machine.", "X")
    ] = None
    min_free_disk: Annotated[
        float | None, Ge(0), CliFlag("Stop when less is free. By default 1.", "GB")
    ] = None
    pull_wait_minutes: Annotated[
        float, Ge(0), CliFlag("How long to wait for a registry that limits pulls.", "N")
    ] = 420  # Docker Hub counts the pulls of six hours
    grading_capabilities: Annotated[
        list[str] | None,
        CliFlag(
            "A Linux capability for the tests, such as SYS_ADMIN for a browser; repeatable.",
            "NAME",
            ("--grading-capability",),
        ),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.image, str):  # a node, or a later fork, may work in another folder
            object.__setattr__(self, "image", locate_image(self.image, Path()))

    def check(self) -> None:
        if self.platform is not None and not re.fullmatch(_PLATFORM, self.platform):
            raise InputError(
                f"{option('platform')}: {self.platform[:80]!r} is not a platform. "
                "Write it as linux/amd64."
            )
        for name in self.capabilities:
            if name not in _CAPABILITIES:
                raise InputError(
                    f"{option('grading_capabilities')}: {name[:80]!r} is not a capability that "
                    "can be added. Name one that Docker leaves out, such as SYS_ADMIN."
                )

    @property
    def capabilities(self) -> list[str]:
        """The capabilities for grading, in one spelling and order, so that runs compare equal."""
        given = self.grading_capabilities or ()
        return sorted({name.upper().removeprefix("CAP_") for name in given})

    @property
    def provider(self) -> str:
        """The name of the sandbox provider."""
        return self.sandbox or "docker"

    @property
    def slowdown(self) -> float:
        """What every time limit is multiplied by."""
        return self.time_multiplier or 1


@dataclass(frozen=True, kw_only=True)
class BatchOptions(OptionGroup):
    """How `run` and `grade` work through their attempts."""

    title = "Batches"

    output: RunOutput = None
    workers: Workers = 1
    seed: Seed = 0
    disk_cap: Annotated[
        float | None, Ge(0), CliFlag("Remove images that swe-eval pulled, past this size.", "GB")
    ] = None
    executor: Annotated[
        Literal["local", "ray"], CliFlag("Sandboxes here, or on a Ray cluster.")
    ] = "local"
    ray_address: Annotated[
        str | None, CliFlag("The cluster's head, if Ray does not find it.", "HOST:PORT")
    ] = None
    redo: Redo = False
    dry_run: Annotated[bool, CliFlag("Only show what would run.")] = False

    def check(self) -> None:
        if self.ray_address and self.executor != "ray":
            needed = option("executor", "ray")
            raise InputError(f"{option('ray_address')} would be ignored. Add {needed}.")


@dataclass(frozen=True, kw_only=True)
class RunOptions(OptionGroup):
    """Which agents attempt the tasks, and under what conditions. Each pair gets a run."""

    model: Annotated[
        list[str] | None,
        CliFlag(
            "A litellm name, a profile, or replay:PATH; repeatable.", "MODEL", ("-m", "--model")
        ),
    ] = None
    scaffold: Annotated[
        list[str] | None,
        CliFlag(
            f"{SCAFFOLD_HELP.removesuffix('.')}; repeatable.", "SCAFFOLD", ("-s", "--scaffold")
        ),
    ] = None
    attempts: Annotated[
        int, Ge(1), CliFlag("Attempts at each task.", "N", ("-k", "--attempts"))
    ] = 1
    graders: Annotated[
        int | None, Ge(1), CliFlag("Gradings at once. By default -j, or the CPUs if fewer.", "N")
    ] = None
    max_context: Annotated[
        int | None, Ge(1), CliFlag("A window smaller than the model's.", "TOKENS")
    ] = None
    outage_minutes: OutageMinutes = OUTAGE_MINUTES
    show_tests: Annotated[Literal["none", "half", "all"], CliFlag("Hidden tests to show.")] = "none"
    forbid_test_use: Annotated[bool, CliFlag("Tell the agent not to use them.")] = False
    stream: Annotated[
        bool | None, CliFlag("Show steps as they happen. By default, with one task and run.")
    ] = None
    keep: Annotated[bool, CliFlag("Leave each agent's sandbox to look into.")] = False


@dataclass(frozen=True, kw_only=True)
class ForkOptions(OptionGroup):
    """The earlier attempts that a run goes on from."""

    fork: Annotated[Path | None, CliFlag("Go on from its attempts, with its settings.", "RUN")] = (
        None
    )
    at: Annotated[int | None, Ge(0), CliFlag("The last step to keep. By default, all.", "N")] = None
    attempt: Annotated[
        int | None, Ge(1), CliFlag("The attempt to fork. By default the first.", "N")
    ] = None
    hint: Annotated[str | None, CliFlag("What the model is told at the fork.", "TEXT")] = None

    def check(self) -> None:
        if not self.fork and (self.at is not None or self.attempt or self.hint):
            names = f"{option('at')}, {option('attempt')} and {option('hint')}"
            raise InputError(f"{names} go with {option('fork')}. Add it.")


@dataclass(frozen=True, kw_only=True)
class GradeOptions(OptionGroup):
    """Which patches are graded."""

    predictions: Annotated[
        Path | None,
        CliFlag("A SWE-bench predictions file, or a run.", "PATH", ("-p", "--predictions")),
    ] = None
    gold: Annotated[bool, CliFlag("Grade the reference fixes.")] = False
    submitted_only: SubmittedOnly = False

    def check(self) -> None:
        if self.gold == (self.predictions is not None):
            either = f"either {option('predictions')} or {option('gold', True)}"
            raise InputError(f"Say what to grade: {either}.")


OtherRuns = Annotated[
    list[Path] | None,
    CliFlag(
        "Another run of the tasks, or its outcomes; repeatable.", "RUN_OR_OUTCOMES", ("--with",)
    ),
]


@dataclass(frozen=True, kw_only=True)
class AnalyzeOptions(OptionGroup):
    """What evidence is gathered about a run's attempts."""

    others: OtherRuns = None
    execute: Annotated[
        bool, CliFlag("Test each failure's diagnosis in sandboxes, and each success further.")
    ] = False
    judge: Annotated[
        str | None,
        CliFlag("Answers --ask, or else gives a second opinion on each failure.", "MODEL"),
    ] = None
    ask: Annotated[
        list[str] | None, CliFlag("A yes/no question about every attempt; repeatable.", "QUESTION")
    ] = None
    drop_questions: Annotated[
        list[str] | None,
        CliFlag(
            "Take it out of the reports, until it is asked again.", "QUESTION", ("--drop-question",)
        ),
    ] = None
    ids: Ids = None
    workers: Workers = 1

    def check(self) -> None:
        for name in ("ask", "drop_questions"):
            cleaned = (_clean_question(text, name) for text in getattr(self, name) or ())
            object.__setattr__(self, name, list(dict.fromkeys(cleaned)) or None)

    @property
    def has_only_questions(self) -> bool:
        return bool(self.ask or self.drop_questions) and not (self.execute or self.others)


MAX_QUESTION_LENGTH = 1000


def _clean_question(text: str, name: str) -> str:
    """Put a question on one line, by which it is known from then on."""
    question = " ".join(text.replace("\ufeff", "").split())
    if not any(map(str.isalnum, question)):
        raise InputError(
            f'{option(name)}: is empty. Write a question, as in "Did it run the tests?"'
        )
    if len(question) > MAX_QUESTION_LENGTH:
        raise InputError(
            f"{option(name)}: has {len(question):,} characters. "
            f"Shorten it to {MAX_QUESTION_LENGTH:,}, or divide it into several questions."
        )
    # It becomes the name of a column, which is written as it is.
    if found := re.search("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", question):
        raise InputError(f"{option(name)}: has the character {found[0]!a}. Remove it.")
    return question


@dataclass(frozen=True, kw_only=True)
class ProbeOptions(OptionGroup):
    """How the probes' questions are asked."""

    probes: Annotated[
        list[str] | None, CliFlag("Ask only this probe; repeatable.", "NAME", ("--probe",))
    ] = None
    output: RunOutput = None
    workers: Workers = 1
    seed: Seed = 0
    outage_minutes: OutageMinutes = OUTAGE_MINUTES


@dataclass(frozen=True, kw_only=True)
class PrepareOptions(OptionGroup):
    """How environments are built ahead of a run."""

    workers: Workers = 4


@dataclass(frozen=True, kw_only=True)
class ValidateOptions(OptionGroup):
    """How tasks are validated."""

    repeats: Annotated[int, Ge(1), CliFlag("Runs each way, to find flaky tests.", "N")] = 3
    workers: Workers = 1


@dataclass(frozen=True, kw_only=True)
class AuditOptions(OptionGroup):
    """What evidence is gathered about tasks, besides their text."""

    others: OtherRuns = None
    execute: Annotated[
        bool, CliFlag("Test the gold patch in sandboxes, also reworded and damaged.")
    ] = False
    judge: Annotated[str | None, CliFlag("Have this model read each task.", "MODEL")] = None
    repeats: Annotated[int, Ge(1), CliFlag("Runs each way, to find flaky tests.", "N")] = 3
    workers: Workers = 1


@dataclass(frozen=True, kw_only=True)
class DisguiseOptions(OptionGroup):
    """How twins are made."""

    how: Annotated[
        Literal["rename", "distract"],
        CliFlag("Rename Python modules and identifiers, or add an irrelevant sentence."),
    ] = "rename"
    seed: Seed = 0
    repeats: Annotated[int, Ge(1), CliFlag("Runs each way, to validate a twin.", "N")] = 3
    workers: Workers = 2


@dataclass(frozen=True, kw_only=True)
class ExportOptions(OptionGroup):
    """How tasks are written for another harness."""

    format: Annotated[Literal["harbor"], CliFlag("Whose tasks to write.")] = "harbor"
    image: Annotated[str | None, MinLen(1), CliFlag("Replaces the tasks' base image.", "IMAGE")] = (
        None
    )
    allow_network: Annotated[
        bool, CliFlag("Give the agent and the tests a network, whatever a task says.")
    ] = False


_WEEK_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True, kw_only=True)
class MiningOptions(OptionGroup):
    """Which commits become tasks, how they are tested, and what is written."""

    dry_run: Annotated[bool, CliFlag("Only list the candidates.")] = False
    workdir: Annotated[
        str | None, MinLen(1), CliFlag("Only the project in this folder of REPO.", "FOLDER")
    ] = None
    commit: Annotated[
        str | None, MinLen(1), CliFlag("Only this fix, whatever its size.", "REVISION")
    ] = None
    limit: Annotated[int | None, Ge(1), CliFlag("Stop at N tasks, newest first.", "N")] = None
    since: Annotated[date | None, CliFlag("Only fixes written since.", "YYYY-MM-DD")] = None
    branch: Annotated[str, MinLen(1), CliFlag("Where to start.", "NAME")] = "HEAD"
    max_files: Annotated[int, Ge(1), CliFlag("Of the fix's code.", "N")] = 10
    min_lines: Annotated[int, Ge(1), CliFlag("Added and removed in those files.", "N")] = 1
    max_lines: Annotated[int, Ge(1), CliFlag("The same.", "N")] = 300

    setup: Annotated[
        list[str] | None, CliFlag("Replaces the proposed setup; repeatable.", "COMMAND")
    ] = None
    shared_setup: Annotated[
        list[str], CliFlag("Runs first, once for many commits; repeatable.", "COMMAND")
    ] = field(default_factory=list)
    before_tests: Annotated[
        list[str] | None, CliFlag("Replaces the proposed rebuild; repeatable.", "COMMAND")
    ] = None
    service: Annotated[
        list[str] | None,
        CliFlag("postgresql, redis or a mapping, in place of those proposed; repeatable.", "NAME"),
    ] = None
    env: dict[str, str] = field(default_factory=dict)  # the command reads its NAME=VALUE itself
    runner: Annotated[
        Literal["pytest", "go", "cargo", "jest", "node", "junit"] | None,
        CliFlag("Replaces the proposed one."),
    ] = None
    test_command: Annotated[
        str | None, CliFlag('Runs the files "$@", and writes to "$JUNIT_XML".', "COMMAND")
    ] = None
    test_results: Annotated[
        str | None, MinLen(1), CliFlag("Where else it writes its XML.", "GLOB")
    ] = None
    suite_seconds: Annotated[
        float,
        Ge(0),
        Le(_WEEK_SECONDS),
        CliFlag(
            "List the whole suite if it takes no longer. 0: only the commit's test files.", "N"
        ),
    ] = 120
    all_tests: Annotated[bool, CliFlag("List the whole suite, however slow it is.")] = False
    test_seconds: Annotated[
        float | None, Gt(0), Le(_WEEK_SECONDS), CliFlag("For one run. By default 900.", "N")
    ] = None
    repeats: Annotated[int, Ge(2), CliFlag("Runs each way.", "N")] = 3

    issues: Annotated[Path | None, CliFlag("Exported issues, for the statements.", "FILE")] = None
    model: Annotated[
        str | None,
        MinLen(1),
        CliFlag("Writes the statements from the symptoms.", "MODEL", ("-m", "--model")),
    ] = None
    rewrite: Annotated[
        bool, CliFlag("Only write the statements again, except those that you edited.")
    ] = False
    unmarked: Annotated[
        bool, CliFlag("Set aside tasks whose statement gets even a note from an audit.")
    ] = False
    visibility: Annotated[
        Literal["public", "private"], CliFlag("Whether anyone can read the repository.")
    ] = "private"
    workers: Workers = 2

    def check(self) -> None:
        for name in ("branch", "commit", "workdir", "test_results", "model"):
            if "\0" in (getattr(self, name) or ""):
                raise InputError(f"{option(name)}: holds a NUL. Correct or remove it.")
        for name in ("since", "branch", "max_files", "min_lines", "max_lines", "rewrite"):
            if self.commit and getattr(self, name) != getattr(MiningOptions, name):
                raise InputError(
                    f"{option('commit')} tries one fix, whatever it is. Leave {option(name)} out."
                )
        command = option("test_command")
        if self.rewrite and self.dry_run:
            raise InputError(
                f"{option('rewrite')} changes files, and {option('dry_run')} does not. Give one."
            )
        if self.all_tests and not self.suite_seconds:
            raise InputError(
                f"{option('all_tests')} asks for the whole suite, and "
                f"{option('suite_seconds', 0)} for the commit's test files. Give one."
            )
        if self.min_lines > self.max_lines:
            most = option("max_lines")
            raise InputError(f"{option('min_lines')} is above {most}. Raise {most}.")
        if (self.runner == "junit" or self.test_results) and not self.test_command:
            raise InputError(f'{command} is missing. Give one that writes to "$JUNIT_XML".')
        if self.test_command and self.runner not in (None, "junit"):
            raise InputError(
                f"{command} goes with the runner 'junit'. Leave {option('runner')} out."
            )
