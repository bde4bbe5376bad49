"""What analysis knows of a task."""

from functools import cached_property

from swe_eval.analysis.mentions import installed_path
from swe_eval.patch.diff import Change
from swe_eval.patch.paths import is_source
from swe_eval.tasks.audit import Audit
from swe_eval.tasks.task import Twin
from swe_eval.util.files import Record


class TaskFacts(Record):
    """What analysis knows of a task. `fix` has the files that its gold patch changes."""

    repo: str
    problem_statement: str
    fix: dict[str, Change]
    fail_to_pass: list[str]
    agent_network: bool = False
    twin: Twin | None = None
    is_known: bool = True  # False: it was imported without its tasks, and has no fix and no tests
    audit: Audit | None = None  # None: it has not been audited

    @property
    def has_gold_patch(self) -> bool:
        return bool(self.fix)

    @property
    def why_no_fix(self) -> str:
        """Why there is no gold patch, as the start of a sentence."""
        return "The task has no gold patch" if self.is_known else "It was imported without its task"

    @property
    def fix_sources(self) -> list[str]:
        """The source files of the fix, or all of its files if none is source."""
        return [path for path in self.fix if is_source(path)] or list(self.fix)

    @property
    def files_to_find(self) -> list[str]:
        """The source files of the fix that exist before it, and so can be located."""
        return [path for path, how in self.fix.items() if how != "added" and is_source(path)]

    @cached_property
    def project_names(self) -> set[str]:
        """The names under which the project might be fetched or installed."""
        repository = self.repo.rstrip("/").rpartition("/")[2].removesuffix(".git")
        return {repository, *(installed_path(path).split("/")[0] for path in self.fix_sources)}
