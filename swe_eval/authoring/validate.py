"""`tasks validate`: does a task tell a fix from no fix, and does its statement say enough?"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from swe_eval.analysis.attempt_data import distinctive_lines
from swe_eval.analysis.failure.wrong_code import defined_in
from swe_eval.analysis.targeting.shown import Shown
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.grading.altered.check import PassChecker
from swe_eval.grading.grade import Grade
from swe_eval.grading.grader import grade_patch
from swe_eval.options import SandboxConfig, ValidateOptions
from swe_eval.patch.diff import read_diff
from swe_eval.patch.git_objects import GitObjectStore
from swe_eval.patch.paths import is_source
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.pool import Environments
from swe_eval.tasks.gold import GoldTree
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import Mark, Task, Validation
from swe_eval.util.atomic_write import write_record
from swe_eval.util.files import Record
from swe_eval.util.formatting import join_truncated
from swe_eval.util.parallel import in_parallel
from swe_eval.util.progress import Observer, ProgressCounter
from swe_eval.util.stopping import StopSignal

MIN_WORDS = 10
MIN_FRAGMENT_LENGTH = 4
MAX_NAMES_SEARCHED = 20
_CODE_NAME = re.compile(r"\b(?:_?[A-Za-z]\w*_[A-Za-z]\w*|_[a-z]\w+|[a-z]+[A-Z]\w+)\b")
_SEEN_BY_USERS = ("*test*", "*spec*", "*.md", "*.rst")
_VALUE = re.compile(
    r"^(\w+) *(?::[^=\n]+)?=|^(?:export )?(?:const|var|type|interface) (\w+)|exports\.(\w+) *="
    r"|^ {2,4}(?:static |async )*(\w+)\([^()\n]*\)(?::[^{\n]+)? \{$",
    re.MULTILINE,
)


class TaskCheck(Record):
    """What validation found of one task. A problem makes it invalid, and a warning does not."""

    task_id: str
    problems: list[str] = []
    warnings: list[str] = []
    error: str | None = None  # it could not be checked

    @property
    def valid(self) -> bool:
        return not self.problems and not self.error


def validate_tasks(
    tasks: Sequence[Task], options: ValidateOptions, sandboxes: SandboxConfig, observer: Observer
) -> list[TaskCheck]:
    """Run each task's tests without the reference fix and with it, and say what is wrong."""
    require_tasks(tasks)
    stop_signal = StopSignal()
    sources = Sources(tasks, sandboxes)
    environments = Environments(sources, sandboxes, stop_signal.cancel, options.workers)

    def check(task: Task) -> TaskCheck:
        try:
            environments.require_space()
            return check_task(environments.of(replace(task, validation=None)), options.repeats)
        except (InfrastructureError, InputError) as error:
            return TaskCheck(task_id=task.id, error=str(error))

    checks = {}
    with closing(environments):
        environments.require_some_base(tasks)
        counter = ProgressCounter(observer, len(tasks))
        for result in in_parallel(check, tasks, options.workers, stop_signal):
            counter.advance(f"{result.task_id} checked")
            checks[result.task_id] = result
    return [checks[task.id] for task in tasks]


def check_task(environment: Environment, repeats: int) -> TaskCheck:
    """Test a task `repeats` times without its fix and with it, and store what a run must know."""
    task = environment.task
    gold_patch = task.require_gold_patch("validation")
    before = [grade_patch(environment, b"", even_if_empty=True)[0] for _ in range(repeats)]
    after = [grade_patch(environment, gold_patch)[0] for _ in range(repeats)]
    problems = list(_find_problems(task, before, after))
    tolerated = {t: s for t, s in after[0].tests.items() if s == "skipped" or s == "xfailed"}
    warnings = [
        f"{t} is {s} under the reference fix; that is accepted." for t, s in tolerated.items()
    ]
    early = [
        test
        for test in task.spec.pass_to_pass
        if after[0].tests.get(test) == "passed" and before[0].tests.get(test) != "passed"
    ]
    if early:
        warnings.append(
            f"Before the fix, {join_truncated(early)} did not pass. Move to fail_to_pass?"
        )
    lacks_canary = after[0].ending == "finished" and after[0].canary == "not_run"
    if lacks_canary and not task.grading.has_own_harness:
        warnings.append("The canary did not run, so a forged pass is harder to notice.")
    with environment.trees() as trees:
        warnings += [warning for _, warning in _find_flaws(task, trees, environment.snapshot)]
        if not _can_be_altered(environment, trees):
            warnings.append("No target test can be altered to fail, so a pass cannot be checked.")
    validation = Validation(content_hash=task.content_hash, problems=problems, tolerated=tolerated)
    if warning := _store_validation(task, validation):
        warnings.append(warning)
    return TaskCheck(task_id=task.id, problems=problems, warnings=warnings)


def _store_validation(task: Task, validation: Validation) -> str | None:
    """Keep beside a task what a run must know of it. Give a warning if that cannot be done."""
    path = task.validation_path
    if not (validation.problems or validation.tolerated):
        if path:
            with suppress(OSError):
                path.unlink()
        return None
    if not path and task.dataset:
        return "A run still counts it, as its leaderboard does." if validation.problems else None
    if not path:
        return "Its format has no place to keep this, so runs will not know."
    try:
        write_record(path, validation)
    except OSError as error:
        return f"{path} cannot be written ({error.strerror}), so runs will not know."
    return None


def _can_be_altered(environment: Environment, trees: GitObjectStore) -> bool:
    """Tell whether some target test can be altered to fail, which checking a pass needs."""
    task = environment.task
    reference = GoldTree.of(task, trees, environment.snapshot)
    files = [*(test.partition("::")[0] for test in task.listed_tests), *reference.hidden]
    checker = PassChecker(environment, trees, reference, files)
    return bool(checker.alter(task.spec.fail_to_pass).tests)


def _find_problems(task: Task, before: list[Grade], after: list[Grade]) -> Iterator[str]:
    """Yield what makes a task invalid, given its grades before and after the fix."""
    if unfinished := next((grade for grade in after if grade.ending != "finished"), None):
        how = (
            "outlast test_seconds" if unfinished.ending == "timed_out" else "do not run to the end"
        )
        advice = "Check test_args and the ids. The runner said: "
        if task.grading.has_own_harness:
            advice = ""
        yield f"With the reference fix, the tests {how}. {advice}{unfinished.detail}"
        return
    if any(grade.forged for grade in after):
        yield "With the reference fix, a test that cannot pass is reported to pass."
    flaky = [
        test
        for test in task.listed_tests
        if any(len({grade.tests.get(test) for grade in runs}) > 1 for runs in (before, after))
    ]
    if flaky:
        yield f"Flaky: {join_truncated(flaky)} gave different results on the same code."
    was, now = (
        {t: s for t, s in runs[0].tests.items() if t not in flaky} for runs in (before, after)
    )
    targets = task.spec.fail_to_pass
    if passing := [test for test in targets if was.get(test) == "passed"]:
        yield f"Without the fix, {join_truncated(passing)} passed already."
    if missing := [test for test, status in now.items() if status == "missing"]:
        raised = (f"{e.test}: {e.exception}: {e.message}" for e in after[0].exceptions)
        why = after[0].detail or next(raised, "")
        names = join_truncated(missing)
        yield f"With the reference fix, {names} never ran. Check task.yaml's ids. {why}"
    if failing := [test for test, status in now.items() if status in ("failed", "error")]:
        yield f"With the reference fix, {join_truncated(failing)} failed."
    if all(now.get(test) in ("skipped", "xfailed") for test in targets):
        yield "With the reference fix, every target test is skipped or expected to fail."


def marks_of(task: Task, trees: GitObjectStore, start: str) -> list[Mark]:
    """List the ways in which a task's statement says too much or too little."""
    statement = task.problem_statement
    known = trees.entries(start)
    sources = [
        path for path in read_diff(task.require_gold_patch()) if is_source(path) and path in known
    ]
    # A package's own name is in most reports, and says nothing of where to look.
    sources = [path for path in sources if not re.fullmatch(r"(src/)?\w+/__init__\.py", path)]
    marks: list[Mark] = []
    if any(map(Shown(statement).naming, sources)):
        marks.append("names_file")
    if _names_internals(task, trees, start):
        marks.append("names_internals")
    if _quotes_a_fragment(task):
        marks.append("quotes_fix")
    marks += (mark for mark, _ in _find_flaws(task, trees, start))
    words = re.findall(r"[a-z_]{2,}|[^\W -~]", re.sub(r"https?://\S+", "", statement.lower()))
    if len(set(words)) < MIN_WORDS:
        marks.append("too_short")
    return list(dict.fromkeys(marks))


def _names_internals(task: Task, trees: GitObjectStore, start: str) -> bool:
    """Tell whether the statement has a name from the place of the fix that no test uses.

    No user would know such a name, and one grep finds it.
    """
    diffs = [diff for path, diff in read_diff(task.require_gold_patch()).items() if is_source(path)]
    hunks = [hunk for diff in diffs for hunk in diff.hunks]
    near = (x for h in hunks for x in (h.heading, *(text for _, text in h.lines)))
    names = set(_CODE_NAME.findall("\n".join(near))) & set(
        _CODE_NAME.findall(task.problem_statement)
    )
    names -= set(_CODE_NAME.findall(task.test_patch.decode(errors="replace")))
    searched = sorted(names)[:MAX_NAMES_SEARCHED]
    return any(not trees.has_word(start, name, *_SEEN_BY_USERS) for name in searched)


def _quotes_a_fragment(task: Task) -> bool:
    """Tell whether the statement has code in backticks that only the fix writes."""
    diffs = [diff for path, diff in read_diff(task.require_gold_patch()).items() if is_source(path)]
    added = (line for diff in diffs for line in diff.added)
    new = "\n".join(line for line in added if not line.lstrip().startswith(("#", "//", "*")))
    old = "\n".join(line for diff in diffs for line in diff.removed + diff.context)
    old += task.test_patch.decode(errors="replace")
    spans = (span.removesuffix("()") for span in re.findall(r"`([^`\n]+)`", task.problem_statement))
    return any(
        len(span) >= MIN_FRAGMENT_LENGTH and span in new and span not in old for span in spans
    )


def _find_flaws(task: Task, trees: GitObjectStore, start: str) -> Iterator[tuple[Mark, str]]:
    """Yield a mark and a warning if the statement quotes the fix, or lacks a needed name."""
    gold_patch = task.require_gold_patch()
    lines = distinctive_lines(gold_patch)
    quoted = [line for line in lines if line in task.problem_statement]
    if quoted and 2 * len(quoted) >= len(lines):
        share = f"{len(quoted)} of {len(lines)} lines"
        yield "quotes_fix", f"The problem statement gives the fix away: {share}."

    tests = _added_text(task.test_patch)
    new_paths = read_diff(gold_patch).keys() - trees.entries(start).keys()
    new_modules = {posixpath.basename(path).removesuffix(".py") for path in new_paths}
    new_names = _defined_names(_added_text(gold_patch)) | new_modules
    needed = new_names.intersection(re.findall(r"\w+", tests)) - _defined_names(tests)
    for name in sorted(needed.difference(re.findall(r"\w+", task.problem_statement))):
        if not trees.has_word(start, name):
            said = (
                f"The tests need a new name, '{name}', that the problem statement never mentions."
            )
            yield "lacks_name", said


def _added_text(patch: bytes) -> str:
    return "\n".join(line for diff in read_diff(patch).values() for line in diff.added)


def _defined_names(code: str) -> set[str]:
    """Find the names that some code defines."""
    return {*defined_in(code.splitlines()), *map("".join, _VALUE.findall(code))}
