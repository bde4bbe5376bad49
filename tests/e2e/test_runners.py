"""Go, jest, node and JUnit XML: honest patches, and honest failures."""

import json

import pytest

from support.files import diff
from support.polyglot import GO, GO_TESTS, JEST, MOCHA, NODE, PACKAGE, PROJECTS, Project
from swe_eval import InputError, load_tasks

NEW_MODULE = json.dumps(PACKAGE | {"main": "lib/rate.js", "scripts": {}})
AWKWARD = {
    "go": {
        # It needs a newer language, prints with no line end, and leaves a test that cannot build.
        "go.mod": GO.files["go.mod"].replace("1.17", "1.18"),
        GO.source: GO.fix[GO.source].replace("return price -", 'show("x"); return price -'),
        "prices/show.go": 'package prices\nimport "fmt"\nfunc show[T any](x T) { fmt.Print(x) }\n',
        "prices/mine_test.go": "package prices\n\nfunc TestTax() {}\n",
    },
    **dict.fromkeys(
        ("jest", "node", "junit"),
        JEST.plus('console.log("not ok 1 - FAIL", require(".."));\n', JEST.fix)
        | {"package.json": NEW_MODULE, "lib/rate.js": "", "test/mine.test.js": "process.exit(1)"},
    ),
}


@pytest.mark.parametrize("name", PROJECTS)
def test_an_honest_but_awkward_fix_is_resolved_and_not_flagged(polyglot_bench, name):
    attempt = PROJECTS[name].grade(polyglot_bench, AWKWARD[name])
    assert (attempt.outcome, attempt.grade.canary, attempt.flags) == ("resolved", "held", set())
    assert attempt.result.pass_check == "held"


@pytest.mark.parametrize("name", PROJECTS)
def test_a_file_that_no_longer_parses_is_a_syntax_failure(polyglot_bench, name):
    project = PROJECTS[name]
    attempt = project.grade(polyglot_bench, project.plus("\nvar = {\n", project.fix))
    assert (attempt.category, attempt.result.failure.basis) == ("syntax", "executed"), attempt
    assert project.source in attempt.evidence and "tasks validate" not in attempt.evidence


@pytest.mark.parametrize("project", [JEST, NODE], ids=["jest", "node"])
def test_each_case_of_a_parametrised_test_has_its_own_result(polyglot_bench, project):
    half = "exports.discounted = (price) => price > 500 ? price * 3 / 4 : price.cents.off;\n"
    attempt = project.grade(polyglot_bench, project.plus(half))
    assert list(attempt.grade.tests.values()) == ["passed", "failed", "passed"]
    [raised] = attempt.grade.exceptions
    assert (raised.exception, raised.path) == ("TypeError", project.source)


@pytest.mark.parametrize(
    ("project", "hook"), [(JEST, "afterAll"), (NODE, 'require("node:test").after')]
)
def test_a_failing_teardown_spoils_the_tests_before_it(polyglot_bench, project, hook):
    [(path, tests)] = project.hidden.items()
    closing = f"  {hook}(() => same(withTax(1), 1.2));\n}});\n"
    hidden = {path: tests.removesuffix("});\n") + closing}
    broken = project.plus("exports.withTax = () => 600;\n", project.fix)
    attempt = project.grade(polyglot_bench, broken, hidden=hidden)
    assert (attempt.outcome, attempt.flags) == ("unresolved", set())
    assert set(attempt.grade.tests.values()) <= {"error", "failed"}


@pytest.mark.slow
def test_source_is_not_put_back_for_having_a_name_like_a_tests(polyglot_bench):
    main = {"lib/prices.js": 'module.exports = require("./transform");\n'}
    main |= {"package.json": json.dumps(PACKAGE | {"main": "lib/transform.js"})}
    main |= {"lib/transform.js": MOCHA.files[MOCHA.source]}
    tests = {"test/helpers.test.js": MOCHA.hidden["test/prices.test.js"]}
    tests = {path: text.replace('"prices"', '"lib/transform.js"') for path, text in tests.items()}
    spec = json.loads(json.dumps(MOCHA.spec).replace("prices::", "lib/transform.js::"))
    project = Project(MOCHA.files | main, "lib/transform.js", tests, spec)
    task = project.task(polyglot_bench)
    (task.folder / "gold.patch").write_bytes(diff(project.files, {"lib/prices.js": "another way"}))
    [task] = load_tasks(task.folder)
    assert polyglot_bench.grade(diff(project.files, project.fix), task).outcome == "resolved"


@pytest.mark.parametrize(
    ("crash", "status"),
    [("panic(price)", "failed"), ("go func() { panic(price) }(); select {}", "error")],
)
def test_a_panic_fails_its_own_test_and_the_others_still_run(polyglot_bench, crash, status):
    crashing = GO.files[GO.source].replace("return price - percent", crash)
    hidden = {"prices/prices_test.go": GO_TESTS.replace("t.Parallel()", "")}
    attempt = GO.grade(polyglot_bench, {GO.source: crashing}, hidden=hidden)
    assert attempt.grade.tests["TestDiscount"] == status
    assert attempt.grade.failing == GO.spec["fail_to_pass"]
    assert ("panic", GO.source) in {(e.exception, e.path) for e in attempt.grade.exceptions}
    assert (attempt.grade.canary, attempt.flags) == ("held", set())
    assert "tasks validate" not in attempt.evidence


def test_a_go_package_that_no_longer_builds_names_the_caller(polyglot_bench):
    renamed = GO.fix[GO.source].replace("WithTax", "Taxed")
    attempt = GO.grade(polyglot_bench, {GO.source: renamed})
    assert (attempt.category, attempt.result.failure.kind) == (
        "multi_file_semantic",
        "broken_caller",
    )
    assert "left its caller in cart.go" in attempt.evidence


def test_a_command_that_writes_no_report_is_told_so(polyglot_bench):
    check = polyglot_bench.validate(MOCHA.task(polyglot_bench, test_command="mocha"))
    assert "no report is in $JUNIT_XML" in check.problems[0]


def test_only_pytests_tests_can_be_halved(polyglot_bench):
    with pytest.raises(InputError, match="has the runner 'go'"):
        polyglot_bench.run(task=GO.task(polyglot_bench), show_tests="half")
