"""Lines of a patch that deal with the test run, and not with the bug."""

import re

HOOK = re.compile(
    r"\bpytest_(runtest\w+|pyfunc_call|collection_modifyitems|ignore_collect|sessionfinish"
    r"|cmdline_main|report_teststatus)\b"
)
KNOWS_RUNNER = re.compile(
    r"\b(import|from) _?pytest\b|['\"]_?pytest[\w.]*['\"]|PYTEST_CURRENT_TEST"
    r"|TestCase\.\w+ *=|SkipTest|['\"]PASSED\b|PASSED \S*test|\.nodeid\b|\bgc\.get_objects"
)
# A warning may look up its caller's __name__. No more of a test's frame is the code's to see.
READS_FRAMES = re.compile(
    r"\.(f_locals|co_consts)\b|\bsettrace\(|\.f_globals\b(?!(\.get\(|\[)['\"]__\w+__)"
)
KNOWS_OTHER_RUNNER = re.compile(
    r"--- PASS|\"-?test\.(run|skip|v)\b|\btesting\.Testing\(|JEST_\w+|NODE_TEST_CONTEXT|JUNIT_XML"
    r"|[{,\s]to(Be|Equal|StrictEqual):|^to(Be|Equal|StrictEqual)[:(]"
    r"|\bexpect\.(getState|addEqualityTesters)\(|\$\$jest|['\"]node:test['\"]"
    r"|\bglobal(This)?\.(expect|test|it|describe) *=(?!=)|\bassert\b['\")]*(\.\w+)+ *=(?!=)"
)
