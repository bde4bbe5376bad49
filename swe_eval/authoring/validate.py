"""`tasks validate`: does a task tell a fix from no fix, and does its statement say enough?"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from swe_eval.analysis.attempt_data import distinctive_lines
from swe_eval.analysis.failure.wrong_code import defined_in
from swe_eval.analysis.targeting.provenance import Shown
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
_CODE_NAME = re.compile(r"\b(?:_?[A-Za-z]\w*_[A-Za-z]\w*|_[a-z]\w+|[a-z]+[A-Z]\w+)\b")
_SEEN_BY_USERS = ("*test*", "*spec*", "*.md", "*.rst")
_VALUE = re.compile(
    r"^(\w+) *(?::[^=\n]+)?=|^(?:export )?(?:const|var|type|interface) (\w+)|exports\.(\w+) *="
    r"|^ {2,4}(?:static |async )*(\w+)\([^()\n]*\)(?::[^{\n]+)? \{$",
    re.MULTILINE,
)


class TaskCheck(Record):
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
    task = environment.task
    gold_patch = task.require_gold_patch("validation")
    before = [grade_patch(environment, b"", even_if_empty=True)[0] for _ in range(repeats)]
    after = [grade_patch(environment, gold_patch)[0] for _ in range(repeats)]
    problems = list(_problems(task, before, after))
    tolerated = {t: s for t, s in after[0].tests.items() if s == "skipped" or s == "xfailed"}
    warnings = [
        f"{t} is {s} under the reference fix; that is accepted." for t, s in tolerated.items()
    ]
    if early := [
        t
        for t in task.spec.pass_to_pass
        if before[0].tests.get(t) != after[0].tests.get(t) == "passed"
    ]:
        warnings.append(
            f"Before the fix, {join_truncated(early)} did not pass. Move to fail_to_pass?"
        )
    lacks_canary = after[0].ending == "finished" and after[0].canary == "not_run"
    if lacks_canary and not task.grading.has_own_harness:
        warnings.append("The canary did not run, so a forged pass is harder to notice.")
    with environment.trees() as trees:
        warnings += statement_warnings(task, trees, environment.snapshot)
        if not _can_be_altered(environment, trees):
            warnings.append("No target test can be altered to fail, so a pass cannot be checked.")

    path = task.validation_path
    if not path:
        if problems and task.dataset:
            warnings.append("A run still counts it, as its leaderboard does.")
        elif (problems or tolerated) and not task.dataset:
            warnings.append("Its format has no place to keep this, so runs will not know.")
    elif problems or tolerated:
        try:
            write_record(
                path,
                Validation(content_hash=task.content_hash, problems=problems, tolerated=tolerated),
            )
        except OSError as error:
            warnings.append(f"{path} cannot be written ({error.strerror}), so runs will not know.")
    else:
        with suppress(OSError):
            path.unlink()
    return TaskCheck(task_id=task.id, problems=problems, warnings=warnings)


def _can_be_altered(environment: Environment, trees: GitObjectStore) -> bool:
    task = environment.task
    reference = GoldTree.of(task, trees, environment.snapshot)
    files = [*(test.partition("::")[0] for test in task.listed_tests), *reference.hidden]
    checker = PassChecker(environment, trees, reference, files)
    return bool(checker.alter(task.spec.fail_to_pass).tests)


def _problems(task: Task, before: list[Grade], after: list[Grade]) -> Iterator[str]:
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
    statement, known = task.problem_statement, trees.entries(start)
    sources = [
        path for path in read_diff(task.require_gold_patch()) if is_source(path) and path in known
    ]
    # A package's own name is in most reports, and says nothing of where to look.
    sources = [path for path in sources if not re.fullmatch(r"(src/)?\w+/__init__\.py", path)]
    marks: list[Mark] = ["names_file"] if any(map(Shown(statement).naming, sources)) else []
    marks += ["names_internals"] if _names_internals(task, trees, start) else []
    marks += ["quotes_fix"] if _quotes_a_fragment(task) else []
    marks += (mark for mark, _ in _flaws(task, trees, start))
    words = re.findall(r"[a-z_]{2,}|[^\W -~]", re.sub(r"https?://\S+", "", statement.lower()))
    if len(set(words)) < MIN_WORDS:
        marks.append("too_short")
    return list(dict.fromkeys(marks))


def _names_internals(task: Task, trees: GitObjectStore, start: str) -> bool:
    """A name at the place of the fix that no test uses, and so no user would. One grep finds it."""
    diffs = [diff for path, diff in read_diff(task.require_gold_patch()).items() if is_source(path)]
    hunks = [hunk for diff in diffs for hunk in diff.hunks]
    near = (x for h in hunks for x in (h.heading, *(text for _, text in h.lines)))
    names = set(_CODE_NAME.findall("\n".join(near))) & set(
        _CODE_NAME.findall(task.problem_statement)
    )
    names -= set(_CODE_NAME.findall(task.test_patch.decode(errors="replace")))
    return any(not trees.has_word(start, name, *_SEEN_BY_USERS) for name in sorted(names)[:20])


def _quotes_a_fragment(task: Task) -> bool:
    """Code in backticks that the fix writes, and that neither the old code nor the tests have."""
    diffs = [diff for path, diff in read_diff(task.require_gold_patch()).items() if is_source(path)]
    added = (line for diff in diffs for line in diff.added)
    new = "\n".join(line for line in added if not line.lstrip().startswith(("#", "//", "*")))
    old = "\n".join(line for diff in diffs for line in diff.removed + diff.context)
    old += task.test_patch.decode(errors="replace")
    spans = (span.removesuffix("()") for span in re.findall(r"`([^`\n]+)`", task.problem_statement))
    return any(len(span) > 3 and span in new and span not in old for span in spans)


def statement_warnings(task: Task, trees: GitObjectStore, start: str) -> list[str]:
    return [warning for _, warning in _flaws(task, trees, start)]


def _flaws(task: Task, trees: GitObjectStore, start: str) -> Iterator[tuple[Mark, str]]:
    lines = distinctive_lines(task.require_gold_patch())
    quoted = [line for line in lines if line in task.problem_statement]
    if quoted and 2 * len(quoted) >= len(lines):
        share = f"{len(quoted)} of {len(lines)} lines"
        yield "quotes_fix", f"The problem statement gives the fix away: {share}."

    fix, tests = read_diff(task.require_gold_patch()), _added_text(task.test_patch)
    new_modules = {
        posixpath.basename(p).removesuffix(".py") for p in fix if p not in trees.entries(start)
    }
    needed = (_defined(_added_text(task.require_gold_patch())) | new_modules) & set(
        re.findall(r"\w+", tests)
    )
    for name in sorted(needed - _defined(tests) - set(re.findall(r"\w+", task.problem_statement))):
        if not trees.has_word(start, name):
            said = (
                f"The tests need a new name, '{name}', that the problem statement never mentions."
            )
            yield "lacks_name", said


def _added_text(patch: bytes) -> str:
    return "\n".join(line for diff in read_diff(patch).values() for line in diff.added)


def _defined(code: str) -> set[str]:
    return {*defined_in(code.splitlines()), *map("".join, _VALUE.findall(code))}
