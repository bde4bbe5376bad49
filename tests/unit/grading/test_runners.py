"""Reading the results of Go and JUnit XML, and protecting the runners' files."""

import json
from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from swe_eval.grading.protection import with_reference_section
from swe_eval.grading.runners import base
from swe_eval.grading.runners.go import add_receipts, read_events
from swe_eval.grading.runners.junit import read_junit
from swe_eval.util.grammars import first_error

NAMES = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=8)
ENDINGS = {"passed": None, "failed": "failure", "error": "error", "skipped": "skipped"}


@given(st.dictionaries(NAMES, st.sampled_from(list(ENDINGS))), st.integers(0, 3))
def test_junit_cases_are_read_at_any_depth_and_with_colour_codes(wanted, depth):
    root = suite = ElementTree.Element("testsuites")
    for _ in range(depth):
        suite = ElementTree.SubElement(suite, "testsuite")
    for name, status in wanted.items():
        case = ElementTree.SubElement(suite, "testcase", name=name, file="/testbed/a.js")
        ElementTree.SubElement(case, ENDINGS[status] or "system-out").text = "\x1b[31mno"
    read_junit(ElementTree.tostring(root), "/testbed", run := base.TestRun())
    assert run.statuses == {f"a.js::{name}": status for name, status in wanted.items()}


@given(st.lists(st.tuples(NAMES, st.sampled_from(["pass", "fail", "skip"]), st.binary())))
def test_go_results_are_read_among_any_noise_and_the_worst_counts(results):
    lines = []
    for name, action, noise in results:
        lines += [noise, json.dumps({"Action": action, "Package": "p", "Test": name}).encode()]
    found = read_events(b"\n".join(lines), "/testbed")[1]
    for name, _, _ in results:
        worst = min(("fail", "skip", "pass").index(a) for n, a, _ in results if n == name)
        assert found["p"].statuses[name] == ("failed", "skipped", "passed")[worst]


GO_PARTS = [
    "func TestA%d(t *testing.T) {}",
    "func TestB%d(\n\tt *testing.T,\n) { t.Log() }",
    "func Test_%d(_ *testing.T) {\n}",
    "const c%d = `\nfunc TestQuoted(t *testing.T) {\n`",
    "/*%d\nfunc TestGone(t *testing.T) {\n*/",
    "func Testify%d(t *testing.T) {}",
]


@given(st.lists(st.sampled_from(GO_PARTS)), st.sampled_from(["\n", "\r\n"]))
def test_receipts_move_no_line_and_touch_only_real_tests(parts, newline):
    declarations = (part % number for number, part in enumerate(parts))
    source = "\n".join(["package p // import", *declarations, ""]).replace("\n", newline).encode()
    rigged = add_receipts(source, "token", 0, ".", None)
    assert first_error("a.go", rigged.content) is None
    assert len(rigged.tests) == sum(part in GO_PARTS[:3] for part in parts)
    assert len(rigged.receipted) == sum(part in GO_PARTS[:2] for part in parts)
    pairs = zip(source.split(b"\n")[1:], rigged.content.split(b"\n")[1:], strict=False)
    assert all(old == new.replace(b"token0(t);", b"") for old, new in pairs)


PACKAGES = st.dictionaries(st.sampled_from(["scripts", "jest", "main", "type"]), st.integers(0, 2))


@given(PACKAGES, PACKAGES)
def test_package_json_gets_the_references_test_settings_and_keeps_the_rest(submitted, reference):
    texts = (json.dumps(each).encode() for each in (submitted, reference))
    merged = json.loads(with_reference_section("package.json", *texts))
    for key in ("scripts", "jest", "main", "type"):
        assert merged.get(key) == (reference if key in ("scripts", "jest") else submitted).get(key)
