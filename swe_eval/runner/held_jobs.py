"""The attempts of a batch that wait for an image, while a registry limits pulls."""

from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress

from swe_eval.errors import Cancelled, InfrastructureError, InputError, PullLimited
from swe_eval.options import SandboxConfig
from swe_eval.runner.backlog import Backlog, Job
from swe_eval.sandbox.pool import WorkspacePool
from swe_eval.sandbox.provider import base_name, builds_base
from swe_eval.sandbox.pull_limit import PullLimit, registry_of


class HeldJobs:
    """Takes jobs that need a pull out of the backlog, and puts them back for the next try.

    So they take up no worker, and those whose images are here go on.
    """

    def __init__(self, backlog: Backlog, pool: WorkspacePool, sandboxes: SandboxConfig) -> None:
        self._backlog, self._pool, self._sandboxes = backlog, pool, sandboxes
        # Both by registry. With each job goes the queue that it came from.
        self._limits = defaultdict[str, PullLimit](lambda: PullLimit(sandboxes.pull_wait_minutes))
        self._held = defaultdict[str, list[tuple[Job, deque[Job]]]](list)
        self._lacking: set[str] = set()  # the names of the bases that jobs were held for

    @property
    def jobs(self) -> list[Job]:
        return [job for held in self._held.values() for job, _ in held]

    @property
    def agents(self) -> list[Job]:
        """The jobs that have yet to be run, and not only graded."""
        to_run = self._backlog.to_run
        return [job for held in self._held.values() for job, queue in held if queue is to_run]

    def hold(self, job: Job, refusal: PullLimited, *, is_grading: bool) -> None:
        """Hold a job whose pull was refused, and all that would meet the same refusal."""
        registry, backlog = registry_of(job.task, self._sandboxes), self._backlog
        # Each Dockerfile has a limit of its own, and hundreds may wait for the same reason.
        is_news = not (builds_base(job.task, self._sandboxes) and self._lacking)
        self._limits[registry].note_refusal(refusal, is_news=is_news)
        is_first = registry not in self._held
        self._add(registry, [job], backlog.to_grade if is_grading else backlog.to_run)
        if is_first:
            for queue in (backlog.to_grade, backlog.to_run):
                self._hold_those_lacking(registry, queue)

    def release_due(self) -> None:
        """Put back, ahead of the others, the jobs whose registry is to be asked again."""
        for registry in list(self._held):
            limit = self._limits[registry]
            if not (limit.seconds_to_next_try or limit.is_exhausted):
                for job, queue in reversed(self._held.pop(registry)):
                    queue.appendleft(job)

    def note_finished(self, job: Job) -> None:
        """Note a stage that was not refused. If its image was lacking, pulls have been served."""
        if (name := base_name(job.task, self._sandboxes)) in self._lacking:
            self._lacking.remove(name)
            self._limits[registry_of(job.task, self._sandboxes)].note_success()
            for limit in self._limits.values():  # a Dockerfile's FROM may be of any registry
                limit.note_image_from_elsewhere()

    def reason_to_give_up(self) -> str | None:
        """Say why waiting is over, if it is for every job that is held."""
        limits = [self._limits[registry] for registry in self._held]
        if limits and all(limit.is_exhausted for limit in limits):
            return limits[0].describe_giving_up()
        return None

    def _hold_those_lacking(self, registry: str, queue: deque[Job]) -> None:
        tasks = [job.task for job in queue if registry_of(job.task, self._sandboxes) == registry]
        # If this fails, each job stays in its queue and finds out for itself.
        with suppress(InputError, InfrastructureError, Cancelled):
            here = self._pool.find_bases(tasks) if tasks else {}
            lacking = {task.id for task in tasks} - here.keys()
            self._add(registry, (job for job in queue if job.task.id in lacking), queue)
            others = [job for job in queue if job.task.id not in lacking]
            queue.clear()
            queue.extend(others)

    def _add(self, registry: str, jobs: Iterable[Job], queue: deque[Job]) -> None:
        for job in jobs:
            self._held[registry].append((job, queue))
            self._lacking.add(base_name(job.task, self._sandboxes))
