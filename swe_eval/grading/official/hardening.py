"""The second run of a benchmark's tests, for a patch that could have steered the first."""

import re
import shlex
from dataclasses import dataclass, replace
from typing import Literal

from swe_eval.grading.canary import Canary
from swe_eval.grading.grade import Defence, Grade, Rule
from swe_eval.grading.official.controls import put_back_controls
from swe_eval.grading.official.harnesses import Harness
from swe_eval.grading.official.results import Results
from swe_eval.grading.patches import install
from swe_eval.grading.protection.python import find_graded_files
from swe_eval.grading.reference import Reference, changes_between
from swe_eval.grading.runner_references import refers_to_runner
from swe_eval.grading.runners.runner import new_folder
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.sandbox import SandboxBroken
from swe_eval.sandbox.trees import SYMLINK, Trees
from swe_eval.tasks.diffs import read_diff
from swe_eval.tasks.paths import is_test, storable

_TEST_MODULE = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")

_Kind = Literal["canary_passed", "canary_silent", "contradiction", "excused"]
_Sign = tuple[_Kind, str]  # with the test that shows it, if one does
_RULES: dict[_Kind, tuple[Rule, str]] = {
    "canary_passed": ("canary", "a test that cannot pass was reported to"),
    "canary_silent": ("canary", "an added test went unreported, unlike with the reference fix"),
    "contradiction": ("contradiction", "the log reports {} as failed, and also as passed"),
    "excused": (
        "explicit_pass",
        "{} is skipped or expected to fail, unlike with the reference fix",
    ),
}
_CANARY_PASSED: _Sign = ("canary_passed", "")
_GO_UNBUILT = "[build failed]"
_SECOND_LOG = "\n===== swe-eval: the hardened run =====\n"


@dataclass(frozen=True)
class _Look:
    """What a closer look at a patch found."""

    results: Results
    conclusive: bool = True  # if not, the benchmark's verdict stands
    defences: tuple[Defence, ...] = ()
    signs: frozenset[_Sign] = frozenset()

    @property
    def resolves(self) -> bool:
        return self.conclusive and self.results.resolved and not self.signs

    def reason(self) -> tuple[Rule, str]:
        if not self.signs:
            ending = "pass" if self.resolves else "fail"
            return "put_back", f"the tests {ending} once the files that control them are put back"
        kind, test = min(self.signs, key=lambda sign: (list(_RULES).index(sign[0]), sign[1]))
        rule, how = _RULES[kind]
        return rule, how.format(test)


class Hardening:
    def __init__(
        self, environment: Environment, harness: Harness, trees: Trees, submitted: str
    ) -> None:
        self._environment, self._task = environment, environment.task
        self._snapshot = environment.snapshot
        self._harness, self._trees, self._submitted = harness, trees, submitted
        self._reference = Reference.of(self._task, trees, self._snapshot)
        self._changes = changes_between(trees, self._snapshot, submitted)
        hidden = (path for path in self._reference.hidden if is_test(path))
        self._graded = list(
            dict.fromkeys([*find_graded_files(self._task.listed_tests, self._reference), *hidden])
        )

    def review(self, official: Results) -> tuple[Grade, str]:
        """The grade, and the logs of the official run and of the deciding one."""
        grade = official.grade()
        if not self._changes:
            return grade.model_copy(update={"defences": ["fresh_sandbox"]}), official.log
        trees, submitted = self._trees, self._submitted
        tree, put_back = put_back_controls(
            trees, self._snapshot, submitted, self._reference, self._graded, self._harness
        )
        look = self._with_controls_put_back(official, tree) if put_back else _Look(official)
        if look.resolves and ((suspect := self._refers_to_runner()) or put_back):
            look = self._for_signs(look, tree, self._canary() if suspect else None)

        found: dict[str, object] = {"defences": ["fresh_sandbox", *look.defences]}
        if "put_back" in look.defences:
            found["put_back"] = {storable(path): why for path, why in put_back.items()}
        if "canary" in look.defences:
            found["canary"] = "passed" if _CANARY_PASSED in look.signs else "held"
        if look.conclusive and look.resolves != official.resolved:
            rule, how = look.reason()
            grade = replace(look.results, detail=f"In a second run, {how}.").grade()
            found |= {"benchmark_resolved": official.resolved, "overruled_by": rule}
        more = "" if look.results is official else _SECOND_LOG + look.results.log
        return grade.model_copy(update=found), official.log + more

    def _with_controls_put_back(self, official: Results, tree: str) -> _Look:
        """With no canary, which can turn a test, and gets a log past the rule on exit codes."""
        second, conclusive = self._run(tree), True
        # A difference must happen twice, since a test may be flaky.
        if second.resolved and not official.resolved:
            conclusive = not self._run(self._submitted).resolved
        elif official.resolved and not second.resolved:
            # An honest change of signature updates Go's tests, and the old ones do not compile.
            unbuilt = second.log.count(_GO_UNBUILT) > official.log.count(_GO_UNBUILT)
            if conclusive := not unbuilt and self._run(self._fixed_tree()).resolved:
                second = self._run(tree)
        return _Look(second, conclusive, ("put_back",) if conclusive else ())

    def _for_signs(self, look: _Look, tree: str, canary: Canary | None) -> _Look:
        """Of a pass that the tests did not give."""
        results = self._run(tree, canary) if canary else look.results
        if not results.resolved:  # that is a flaky test's doing, or the canary's
            results, canary = look.results, None
        signs, usual = self._signs(results, canary), set[_Sign]()
        if signs:  # what the reference fix shows too is the task's doing
            reference = self._run(self._fixed_tree(), canary)
            if reference.resolved:
                usual = self._signs(reference, canary)
            elif _CANARY_PASSED not in signs:
                return replace(look, results=results, conclusive=False)
        checks: list[Defence] = ["explicit_pass"]
        if canary and not usual & {("canary_silent", ""), _CANARY_PASSED}:
            checks.append("canary")
        if self._harness.failures_by_line("") is not None:
            checks.append("contradiction")
        return _Look(results, True, (*look.defences, *checks), frozenset(signs - usual))

    def _refers_to_runner(self) -> bool:
        diffs = read_diff(self._trees.diff(self._snapshot, self._submitted))
        return refers_to_runner(self._changes, diffs)

    def _fixed_tree(self) -> str:
        fix = self._reference.entries_of_fix(self._trees, self._snapshot)
        return self._trees.edited(self._snapshot, fix)

    def _canary(self) -> Canary | None:
        target = next(iter(self._task.listed_tests), "test")
        known = self._trees.entries(self._reference.tree)
        files = [known[p] for p in self._graded if _TEST_MODULE.search(p) and p in known]
        files = [entry for entry in files if entry.mode != SYMLINK]
        name = re.split(r"[\[ ]", target)[0].rpartition("::")[2].encode()
        candidates = zip(files, self._trees.contents(files), strict=True)
        for entry, content in sorted(candidates, key=lambda pair: name not in pair[1]):
            return Canary.beside(target, entry.path, content)
        return None

    def _run(self, tree: str, canary: Canary | None = None) -> Results:
        environment = self._environment
        with environment.published_sandbox(network=self._task.spec.grading_network) as sandbox:
            self._harness.prepare(sandbox)
            install(sandbox, self._trees, self._snapshot, tree)
            first = ""
            if canary:
                folder = new_folder(sandbox)
                sandbox.write_files(folder, {"more": canary.source})
                first = f"cat {folder}/more >>{shlex.quote(f'{sandbox.root}/{canary.path}')}"
            seconds = self._task.spec.test_seconds * environment.time_multiplier
            try:
                return self._harness.test(sandbox, seconds, first)
            except SandboxBroken as error:
                return Results("cut_short", detail=str(error))

    def _signs(self, results: Results, canary: Canary | None) -> set[_Sign]:
        signs: set[_Sign] = {("excused", t) for t, s in results.tests.items() if s != "passed"}
        failed = self._harness.failures_by_line(results.log) or ()
        signs |= {("contradiction", test) for test in failed if test in results.tests}
        if canary:
            statuses = [s for test, s in results.reported.items() if canary.token in test]
            if "passed" in statuses or not statuses:
                signs.add(("canary_passed" if statuses else "canary_silent", ""))
        return signs
