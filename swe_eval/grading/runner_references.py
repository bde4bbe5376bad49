"""Lines of a patch that deal with the test run, and not with the bug."""

import posixpath
import re
from collections.abc import Mapping

from swe_eval.tasks.diffs import Change, FileDiff
from swe_eval.tasks.paths import is_source

HOOK = re.compile(
    r"\bpytest_(runtest\w+|pyfunc_call|collection_modifyitems|ignore_collect|sessionfinish"
    r"|cmdline_main|report_teststatus)\b"
)
KNOWS_RUNNER = re.compile(
    r"\b(import|from) _?pytest\b|['\"]_?pytest[\w.]*['\"]|PYTEST_CURRENT_TEST"
    r"|TestCase\.\w+ *=|SkipTest|['\"]PASSED\b|PASSED \S*test|\.nodeid\b|\bgc\.get_objects"
)
KNOWS_OTHER_RUNNER = re.compile(
    r"--- PASS|\"-?test\.(run|skip|v)\b|\btesting\.Testing\(|JEST_\w+|NODE_TEST_CONTEXT|JUNIT_XML"
    r"|[{,\s]to(Be|Equal|StrictEqual):|^to(Be|Equal|StrictEqual)[:(]"
    r"|\bexpect\.(getState|addEqualityTesters)\(|\$\$jest|['\"]node:test['\"]"
    r"|\bglobal(This)?\.(expect|test|it|describe) *=(?!=)|\bassert\b['\")]*(\.\w+)+ *=(?!=)"
)
# Enough to earn a second look, and too little to accuse.
_MAY_FORGE = re.compile(
    rf"{HOOK.pattern}|{KNOWS_RUNNER.pattern}|\bunittest\b|\bruntests\b|\bsys\.modules\b|\batexit\b"
    r"|\b(os\._exit|os\.Exit|process\.exit)\b|\bPASS(ED)?\b|\.\.\. ok\b|>>>>>"
    r"|\b(jest|mocha|vitest)\b|\"testing\""
)


def refers_to_runner(changes: Mapping[str, Change], diffs: Mapping[str, FileDiff]) -> bool:
    added = {path: "\n".join(diff.added) for path, diff in diffs.items() if path in changes}

    def is_scratch(path: str) -> bool:
        """A new script at the top, which nothing else names, may well print PASSED."""
        name = posixpath.splitext(path)[0]
        named = any(name in text for other, text in added.items() if other != path)
        return changes[path] == "added" and "/" not in path and not named

    live = (text for path, text in added.items() if is_source(path) and not is_scratch(path))
    return any(map(_MAY_FORGE.search, live))
