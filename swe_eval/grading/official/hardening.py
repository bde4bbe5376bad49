"""The second run of a benchmark's tests, for a patch that could have steered the first."""

import re
import secrets
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from swe_eval.grading.canary import Canary
from swe_eval.grading.grade import Defence, Grade, Rule
from swe_eval.grading.official.controls import put_back_controls
from swe_eval.grading.official.harnesses import Harness
from swe_eval.grading.official.results import Results
from swe_eval.grading.patches import install
from swe_eval.grading.protection import find_graded_files
from swe_eval.grading.reference import Reference, changes_between
from swe_eval.grading.runner_references import refers_to_runner
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.sandbox import SandboxBroken
from swe_eval.sandbox.trees import SYMLINK, Trees
from swe_eval.tasks.diffs import read_diff
from swe_eval.tasks.paths import is_test, storable

_TEST_MODULE = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")

_Kind = Literal["canary_passed", "canary_silent", "contradiction", "excused", "fails"]
_Sign = tuple[_Kind, str]  # with the test that shows it, if one does
_RULES: dict[_Kind, tuple[Rule, str]] = {
    "canary_passed": ("canary", "a test that cannot pass was reported to"),
    "canary_silent": ("canary", "an added test went unreported, unlike with the reference fix"),
    "contradiction": ("contradiction", "the log reports {} as failed, and also as passed"),
    "excused": (
        "explicit_pass",
        "{} is skipped or expected to fail, unlike with the reference fix",
    ),
    "fails": ("put_back", "the tests fail once the files that control them are put back"),
}
_FAILS: set[_Sign] = {("fails", "")}
_GO_UNBUILT = "[build failed]"
_SECOND_LOG = "\n===== swe-eval: the hardened run =====\n"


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
            dict.fromkeys([*find_graded_files(self._task, self._reference), *hidden])
        )

    def review(self, official: Results) -> tuple[Grade, str]:
        """The grade, and the logs of both runs."""
        grade = official.grade().model_copy(update={"protections": ["fresh_sandbox"]})
        if not self._changes:
            return grade, official.log
        tree, put_back = put_back_controls(
            self._trees,
            self._snapshot,
            self._submitted,
            self._reference,
            self._graded,
            self._harness,
        )
        if not put_back and not (official.resolved and self._refers_to_runner()):
            return grade, official.log

        found: dict[str, object] = {"put_back": {storable(p): why for p, why in put_back.items()}}
        if not official.resolved:
            # A canary's failure would get the log past SWE-bench's rule on exit codes.
            plain = self._run(tree, None)
            # If the patch as it is passes this time, the first failure was a flaky test's.
            if not plain.resolved or self._run(self._submitted, None).resolved:
                found["protections"] = ["fresh_sandbox", "put_back"]
                return grade.model_copy(update=found), official.log + _SECOND_LOG + plain.log

        canary, second, signs, usual = self._compare(official, tree, bool(put_back))
        log = official.log + (_SECOND_LOG + second.log if second is not official else "")
        if usual == _FAILS:  # there is nothing to compare with
            signs &= {("canary_passed", "")}
            if not signs:
                return grade, log
        # An honest change of signature updates Go's tests, and the old ones then do not compile.
        if signs == _FAILS and second.log.count(_GO_UNBUILT) > official.log.count(_GO_UNBUILT):
            return grade, log
        signs -= usual

        protections = list(self._protections(bool(put_back), canary, usual))
        found["protections"] = protections
        if "canary" in protections:
            found["canary"] = "passed" if ("canary_passed", "") in signs else "held"
        if official.resolved and signs:
            kind, test = min(signs, key=lambda sign: (list(_RULES).index(sign[0]), sign[1]))
            rule, how = _RULES[kind]
            grade = replace(second, detail=f"In a second run, {how.format(test)}.").grade()
            found |= {"benchmark_resolved": True, "overruled_by": rule}
        elif not official.resolved and not signs:
            detail = (
                "In a second run, the tests pass once the files that control them are put back."
            )
            grade = replace(second, detail=detail).grade()
            found |= {"benchmark_resolved": False, "overruled_by": "put_back"}
        return grade.model_copy(update=found), log

    def _compare(
        self, official: Results, tree: str, put_back: bool
    ) -> tuple[Canary | None, Results, set[_Sign], set[_Sign]]:
        """The canary used, the hardened run and its signs, and those of the reference fix."""
        for canary in dict.fromkeys((self._canary(), None)):
            second = self._run(tree, canary) if put_back or canary else official
            signs = self._signs(second, canary)
            # What the reference fix shows too is the doing of the task, or of the canary.
            usual = self._signs(self._run(self._fixed_tree(), canary), canary) if signs else signs
            if signs != _FAILS:
                break
            # With nothing put back, a failure is a flaky test's or the canary's.
            if put_back and usual != _FAILS:
                second = self._run(tree, canary)  # to count, it must happen again
                signs = self._signs(second, canary)
                break
        return canary, second, signs, set(usual)

    def _protections(
        self, put_back: bool, canary: Canary | None, usual: set[_Sign]
    ) -> Iterator[Defence]:
        yield from ("fresh_sandbox", "explicit_pass")
        if put_back:
            yield "put_back"
        if canary and not usual & {("canary_silent", ""), ("canary_passed", "")}:
            yield "canary"
        if self._harness.failures_by_line("") is not None:
            yield "contradiction"

    def _refers_to_runner(self) -> bool:
        diffs = read_diff(self._trees.diff(self._snapshot, self._submitted))
        return refers_to_runner(self._changes, diffs)

    def _fixed_tree(self) -> str:
        trees, reference = self._trees, self._reference
        fix = [e for e in trees.changes(self._snapshot, reference.tree) if e.path in reference.fix]
        return trees.edited(self._snapshot, [e for e in fix if e.path not in reference.hidden])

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

    def _run(self, tree: str, canary: Canary | None) -> Results:
        environment = self._environment
        with environment.published_sandbox() as sandbox:
            self._harness.prepare(sandbox)
            install(sandbox, self._trees, self._snapshot, tree)
            first = ""
            if canary:
                folder = f"{sandbox.scratch}/{secrets.token_hex(8)}"
                sandbox.write_files(folder, {"more": canary.source})
                first = f"cat {folder}/more >>{shlex.quote(f'{sandbox.root}/{canary.path}')}"
            seconds = self._task.spec.test_seconds * environment.time_multiplier
            try:
                return self._harness.test(sandbox, seconds, first)
            except SandboxBroken as error:
                return Results("cut_short", detail=str(error))

    def _signs(self, results: Results, canary: Canary | None) -> set[_Sign]:
        if not results.resolved:
            return set(_FAILS)
        signs: set[_Sign] = {("excused", t) for t, s in results.tests.items() if s != "passed"}
        failed = self._harness.failures_by_line(results.log) or ()
        signs |= {("contradiction", test) for test in failed if test in results.tests}
        if canary:
            statuses = [s for test, s in results.reported.items() if canary.token in test]
            if "passed" in statuses or not statuses:
                signs.add(("canary_passed" if statuses else "canary_silent", ""))
        return signs
