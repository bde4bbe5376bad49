"""What running a task's tests shows to be wrong with it: broken, unfair or weak."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from swe_eval.authoring.audit.mutants import Damage, GoldCode
from swe_eval.authoring.audit.rephrasing import Rephraser, Rephrasing, Span, rewrite
from swe_eval.authoring.validate import Validated, check_tests
from swe_eval.grading.grade import Grade
from swe_eval.grading.trials import TrialGrader, trial_grader, trial_seconds, try_patch
from swe_eval.patch.edits import FileEdits, edits_between, with_contents
from swe_eval.patch.git_objects import GitObjectStore
from swe_eval.patch.paths import is_program_text, is_source, storable
from swe_eval.sandbox.environment import Environment
from swe_eval.tasks.audit import Quote, TaskFinding
from swe_eval.tasks.gold import GoldTree
from swe_eval.util.formatting import join_truncated, pluralize
from swe_eval.util.grammars import first_error, has_grammar

MAX_DAMAGED = 12  # variants of a gold patch that ought to fail
MAX_DROPPED = 6  # of those, the ones that lack a hunk, if there are mutants for the rest
MAX_NARROWED = 4  # names and messages that are tried alone, once they have failed together


def audit_by_execution(environment: Environment, repeats: int) -> tuple[list[TaskFinding], int]:
    """Test the environment's task with its gold patch, without, and with variants of it.

    Gives the findings, and the number of damaged gold patches that were tested.
    """
    validated = check_tests(environment, repeats)
    if validated.validation.problems:  # then a variant's result would mean nothing
        return validated.findings, 0
    with environment.trees() as trees:
        variants = _Variants(environment, trees, validated)
        findings = [*validated.findings, *variants.find_unfair(), *variants.find_weak()]
        return findings, variants.damaged_tried


class _Variants:
    """Tests variants of one task's gold patch, which is known to pass."""

    def __init__(
        self, environment: Environment, trees: GitObjectStore, validated: Validated
    ) -> None:
        task = replace(environment.task, validation=validated.validation)  # for its skipped tests
        self._environment = replace(environment, task=task)
        self._trees = trees
        self.damaged_tried = 0  # by find_weak
        self._seconds_if_damaged = trial_seconds(environment, validated.gold_seconds)
        reference = GoldTree.of(task, trees, environment.snapshot)
        self._fixed = reference.fixed
        self._hidden = edits_between(trees, reference.fixed, reference.tree)
        fix = edits_between(trees, environment.snapshot, reference.fixed)
        self._fix = {path: file for path, file in fix.items() if path not in self._hidden}
        self._unparsed = [
            p for p in fix if is_program_text(p) and is_source(p) and not has_grammar(p)
        ]

    def _patch_with(self, files: dict[str, bytes | None]) -> bytes:
        tree = with_contents(self._trees, self._fixed, files)
        return self._trees.diff(self._environment.snapshot, tree)

    def find_unfair(self) -> Iterator[TaskFinding]:
        """Rename and reword the gold patch all at once, and if that fails, one thing at a time."""
        environment = self._environment
        rephraser = Rephraser(
            self._fix.values(),
            self._hidden.values(),
            environment.task.problem_statement,
            lambda text: bool(self._trees.find_words(environment.snapshot, [text])[text]),
        )
        changes = [*rephraser.renamings(), *rephraser.rewordings()]
        untried = rephraser.unread
        if not (grader := trial_grader(environment)):
            untried += len(changes)
        elif changes and not (together := self._test_rephrased(grader, changes)).resolved:
            changes.sort(key=lambda change: change.doubtful)
            untried += len(changes[MAX_NARROWED:])
            for change in changes[:MAX_NARROWED]:
                grade = together if len(changes) == 1 else self._test_rephrased(grader, [change])
                if not grade.resolved:
                    control = self._test_rephrased(grader, [change], in_tests_too=True)
                    yield _describe_rephrasing(change, grade, is_harmless=control.resolved)
        if untried:
            yield _note_untried(
                f"{untried} of the gold patch's new names and messages were not changed on their "
                "own, so the tests may need those too."
            )

    def _test_rephrased(
        self, grader: TrialGrader, changes: Sequence[Rephrasing], *, in_tests_too: bool = False
    ) -> Grade:
        files: dict[str, bytes | None] = {**_rewrite_all(self._fix, [c.in_fix for c in changes])}
        for old, new in {old: new for c in changes for old, new in c.moves.items()}.items():
            files[new] = files.get(old, self._fix[old].new)
            files[old] = None
        tests = _rewrite_all(self._hidden, [c.in_tests for c in changes if in_tests_too])
        environment = self._environment
        return grader.test_once(
            environment, self._patch_with(files), environment.test_seconds, tests
        )

    def find_weak(self) -> Iterator[TaskFinding]:
        """Drop the gold patch's hunks one by one, and then mutate those that the tests need."""
        code = GoldCode(self._fix.values())
        hunks = [] if code.is_one_hunk else sorted(code.hunks, key=lambda hunk: hunk.doubtful)
        mutants = code.mutants()
        dropped = max(MAX_DROPPED, MAX_DAMAGED - len(mutants))
        survivors: list[Damage] = []
        tried = untried = 0
        for damage in [*hunks[:dropped], *mutants, *hunks[dropped:]]:
            if any(_makes_needless(survivor, damage) for survivor in survivors):
                continue
            if tried == MAX_DAMAGED:
                untried += 1
            elif not first_error(damage.file.path, content := damage.content):
                tried += 1
                patch = self._patch_with({damage.file.path: content})
                if try_patch(self._environment, patch, self._seconds_if_damaged).resolved:
                    survivors.append(damage)
        self.damaged_tried = tried
        yield from map(_describe_survivor, survivors)
        if untried:
            yield _note_untried(
                f"The tests were run on {tried} of {tried + untried} damaged copies of the gold "
                "patch, so they may have more gaps."
            )
        if unread := code.unread:
            yield _note_untried(
                f"{pluralize(unread, 'hunk')} of the gold patch could not be read as code, and "
                "the tests were not tried against damage there."
            )
        if self._unparsed:
            yield _note_untried(
                f"No variant of {join_truncated(map(storable, self._unparsed))} was tried. They "
                "are made only of Python, Go, JavaScript and TypeScript."
            )


def _rewrite_all(
    files: Mapping[str, FileEdits], changes: Sequence[Mapping[str, list[Span]]]
) -> dict[str, bytes]:
    spans = defaultdict[str, list[Span]](list)
    for change in changes:
        for path, more in change.items():
            spans[path] += more
    return {path: rewrite(files[path].new, each) for path, each in spans.items()}


def _makes_needless(survivor: Damage, damage: Damage) -> bool:
    """Tell whether a survivor has shown the gap that `damage` would: in its line, or its hunk."""
    if (survivor.file.path, survivor.hunk) != (damage.file.path, damage.hunk):
        return False
    if survivor.replacement is None:  # if it is a refactoring, its gaps are not the task's
        return True
    return survivor.line == damage.line and (damage.doubtful or not survivor.doubtful)


def _describe_survivor(damage: Damage) -> TaskFinding:
    path = storable(damage.file.path)
    place = f"line {damage.line} of {path}"
    if damage.replacement is None:
        kind, detail = (
            "hunk_not_tested",
            f"The tests pass without the gold patch's hunk at {place}.",
        )
    else:
        kind, detail = "mutant_survives", f"The tests pass {damage.how}, at {place}."
    if damage.doubtful:
        detail += " That may not change what the code does."
    return TaskFinding(
        kind=kind,
        verdict="ok" if damage.doubtful else "weak",
        method="execution",
        detail=detail,
        quote=Quote(source="gold patch", text=damage.quote, path=path, line=damage.line),
    )


def _describe_rephrasing(change: Rephrasing, grade: Grade, *, is_harmless: bool) -> TaskFinding:
    """Describe a rephrasing that the tests reject. `is_harmless`: they pass if they follow it."""
    done = f"`{change.old}` is renamed"
    if change.kind == "rewording":
        done = f'its message "{change.old}" is reworded'
    failed = join_truncated(grade.failing, 2) or "the tests"
    detail = f"The gold patch fails {failed} once {done}, and neither the statement nor the old "
    detail += f"code gives that {'name' if change.kind == 'renaming' else 'wording'}."
    if not is_harmless:
        detail += " It fails also with the same change in the tests, so other code may rely on it."
    elif change.doubtful:
        detail += " A library that its class is built on may prescribe it."
    is_unfair = is_harmless and not change.doubtful
    path = storable(change.path)
    return TaskFinding(
        kind=f"{change.kind}_fails",
        verdict="unfair" if is_unfair else "ok",
        method="execution",
        detail=detail,
        quote=Quote(source="gold patch", text=change.quote, path=path, line=change.line),
        needs=change.old if is_unfair else None,
        tests=grade.failing,
    )


def _note_untried(detail: str) -> TaskFinding:
    return TaskFinding(kind="variants_not_tried", verdict="ok", method="execution", detail=detail)
