"""`tasks disguise`: a validated twin of each task, or the reason that there is none."""

import random
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from swe_eval.analysis.mentions import installed_path
from swe_eval.authoring.disguise.renaming import draft_renamed
from swe_eval.authoring.disguise.twin import (
    Draft,
    NoTwin,
    Original,
    can_be_written,
    draft_distracted,
    write_twin,
)
from swe_eval.authoring.validate import check_task
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.options import DisguiseOptions, SandboxConfig
from swe_eval.patch.diff import changes_in
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.base import CHORE_SECONDS
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.pool import Environments
from swe_eval.sandbox.setup import SetupFailed
from swe_eval.tasks.formats.native import filling
from swe_eval.tasks.load import load_tasks, require_tasks
from swe_eval.tasks.task import Task, Twin
from swe_eval.util.atomic_write import write_record
from swe_eval.util.files import (
    FORMAT_VERSION,
    AnyPath,
    Record,
    expand_path,
    read_record,
)
from swe_eval.util.parallel import in_parallel
from swe_eval.util.progress import Observer, ProgressCounter
from swe_eval.util.redaction import redact
from swe_eval.util.stopping import StopSignal

_DISGUISES = {"rename": ("renamed", draft_renamed), "distract": ("distracted", draft_distracted)}
_LEDGER = "no_twin.json"


class Disguised(Record):
    task_id: str
    twin_id: str | None = None
    files: int = 0  # that were renamed
    identifiers: int = 0
    dropped: str | None = None  # why there is no twin
    error: str | None = None  # it could not be tried


class _DroppedTwins(Record):
    format: int = FORMAT_VERSION
    dropped: dict[str, str] = {}  # by the id that the twin would have had


def disguise_tasks(
    tasks: Sequence[Task],
    output: AnyPath,
    options: DisguiseOptions,
    sandboxes: SandboxConfig,
    observer: Observer,
) -> list[Disguised]:
    """Write into `output` a validated twin of each task that gives one."""
    require_tasks(tasks)
    stop_signal = StopSignal()
    folder = expand_path(output).absolute()
    for task in tasks:
        _require_suitable(task, folder, sandboxes)
    sources = Sources(tasks, sandboxes, folder)
    with (
        closing(
            Environments(sources, sandboxes, stop_signal.cancel, options.workers)
        ) as environments,
        filling(folder),
    ):
        maker = _Maker(folder, options, sources, environments)
        results = {task.id: found for task in tasks if (found := maker.existing(task))}
        if due := [task for task in tasks if task.id not in results]:
            environments.require_some_base(due)
        ledger = folder / _LEDGER
        drops = (
            dict(read_record(ledger, _DroppedTwins, "Delete it.").dropped)
            if ledger.exists()
            else {}
        )
        counter = ProgressCounter(observer, len(tasks), done=len(results))
        for result in in_parallel(maker.make, due, options.workers, stop_signal):
            results[result.task_id] = result
            said = "has a twin" if result.twin_id else "is dropped" if result.dropped else "failed"
            counter.advance(f"{result.task_id} {said}")
            drops[maker.twin_id(result.task_id)] = result.dropped or ""
            write_record(ledger, _DroppedTwins(dropped={i: why for i, why in drops.items() if why}))
    return [results[task.id] for task in tasks]


def _require_suitable(task: Task, output: Path, sandboxes: SandboxConfig) -> None:
    task.require_gold_patch("disguising")  # to show that the twin still works
    if task.spec.twin:
        raise InputError(f"{task.id}: is a twin already. Give its original, {task.spec.twin.of}.")
    if not can_be_written(task):
        raise InputError(
            f"{task.id}: tasks of SWE-bench Pro and Multimodal cannot be disguised, and nor can "
            "others that have their own grader or their tree in their image."
        )
    if task.image_tree and sandboxes.image:
        raise InputError(f"--image: a twin of {task.id} is built on its own image. Leave it out.")
    if (repository := task.repository_folder) and output.resolve().is_relative_to(repository):
        raise InputError(f"-o {output}: is in the repository of {task.id}. Name a folder outside.")


@dataclass(frozen=True)
class _Maker:
    folder: Path
    options: DisguiseOptions
    sources: Sources
    environments: Environments

    def twin_id(self, task_id: str) -> str:
        return f"{task_id}-{_DISGUISES[self.options.how][0]}"

    def existing(self, task: Task) -> Disguised | None:
        if not (folder := self.folder / self.twin_id(task.id)).exists():
            return None
        twin = load_tasks(folder)[0].spec.twin
        if not twin or (twin.content_hash, twin.seed) != (task.content_hash, self.options.seed):
            raise InputError(
                f"{folder}: was made with another --seed, or not from {task.id} as it is now. "
                "Delete it, or give another -o."
            )
        return _made(folder, twin)

    def make(self, task: Task) -> Disguised:
        unfinished, reason = self.folder / f".{self.twin_id(task.id)}", ""
        shutil.rmtree(unfinished, ignore_errors=True)
        chance = random.Random(f"{self.options.seed} {task.id}")
        try:
            self.environments.require_space()
            with self._opened(task) as original:
                for number, draft in enumerate(_DISGUISES[self.options.how][1](original, chance)):
                    try:
                        return self._keep(original, draft, unfinished / str(number))
                    except NoTwin as dropped:
                        reason = str(dropped)
        except NoTwin as dropped:
            reason = str(dropped)
        except (InfrastructureError, InputError) as error:
            return Disguised(task_id=task.id, error=str(error))
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
        return Disguised(task_id=task.id, dropped=reason)

    @contextmanager
    def _opened(self, task: Task) -> Iterator[Original]:
        if task.is_invalid:
            raise NoTwin("The task itself is invalid. 'swe-eval tasks validate' says why.")
        if task.image_tree:
            environment = self.environments.of(task)
            with environment.trees() as trees:
                yield Original(task, trees, environment.snapshot)
        else:
            source = self.sources.source(task)
            with source.open() as (trees, tree):
                yield Original(task, trees, tree, source)

    def _keep(self, original: Original, draft: Draft | NoTwin, place: Path) -> Disguised:
        """The folder appears whole and valid, or not at all."""
        if isinstance(draft, NoTwin):
            raise draft
        task, folder = original.task, place / self.twin_id(original.task.id)
        twin = Twin(
            of=task.id,
            content_hash=task.content_hash,
            repo=redact(task.spec.repo),
            paths=draft.paths,
            names=draft.names,
            hidden=draft.hidden,
            how=self.options.how,
            seed=self.options.seed,
        )
        write_twin(folder, original, draft, twin)
        self._validate(folder, {draft.rewrite(test) for test in task.tolerated}, draft)
        return _made(folder.rename(self.folder / folder.name), twin)

    def _validate(self, folder: Path, tolerated: set[str], draft: Draft) -> None:
        twin = load_tasks(folder)[0]
        self.sources.add(twin)
        try:
            environment = self.environments.of(replace(twin, validation=None))
        except SetupFailed as error:
            raise NoTwin(f"Its setup fails. {error.problem}") from None
        problems = check_task(environment, self.options.repeats).problems
        # A test may skip itself when it cannot import what it needs.
        if skipped := sorted(load_tasks(folder)[0].tolerated.keys() - tolerated):
            problems.append(f"With the reference fix, {skipped[0]} is skipped.")
        if twin.image_tree and draft.tree and (left := _left_in_image(environment, draft)):
            problems.append(f"An old name cannot be removed from its image: {left}")
        if problems:
            if draft.tree:
                environment.remove()
            raise NoTwin(" ".join(problems))


def _left_in_image(environment: Environment, draft: Draft) -> str:
    """Files that git ignores, such as a build's copies, were not rewritten."""
    fix = changes_in(draft.gold_patch)
    olds = [shlex.quote(installed_path(old)) for old, new in draft.paths.items() if new in fix]
    look = f"""for old in {" ".join(olds)}; do find . -path "*/$old"; grep -rlIF -e "$old" .; done
    git log --all --skip=1 --format='commit %h' 2>&1; true"""
    with environment.sandbox(network=False) as sandbox:
        return ", ".join(sandbox.run(look, seconds=CHORE_SECONDS).output.splitlines()[:3])


def _made(folder: Path, twin: Twin) -> Disguised:
    counts = {"files": len(twin.paths), "identifiers": len(twin.names)}
    return Disguised(task_id=twin.of, twin_id=folder.name, **counts)
