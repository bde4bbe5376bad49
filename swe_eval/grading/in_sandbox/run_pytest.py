"""Runs pytest and writes what happened as signed lines of JSON.

This runs under the task's Python, from 2.7 on. It is started as a script outside the tree, so
pytest is imported before any of the project's code can be.
"""

import gc
import hashlib
import hmac
import inspect
import json
import os
import sys
import types
import unittest  # noqa: F401 - for the tripwire, which watches what is loaded before it

# On a small suite, a quarter of the time would go to looking for garbage among pytest's own
# objects. None of the project's exists yet, so those are collected as ever.
_was_collecting = gc.isenabled()
gc.disable()
import pytest  # noqa: E402

if hasattr(gc, "freeze"):  # from CPython 3.7
    gc.freeze()
if _was_collecting:
    gc.enable()

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

MAX_TRACEBACKS = 20


class Tripwire(object):
    """Notices when code from one of the patch's files has become a part of the runner."""

    RUNNER = ("pytest", "_pytest", "pluggy", "unittest", "__main__")

    def __init__(self, root, suspects):
        # type: (str, Any) -> None
        self.suspects = {os.path.join(root, path): path for path in suspects}
        self.parts = []  # type: Any
        for name, module in list(sys.modules.items()):
            self.suspects.pop(getattr(module, "__file__", ""), None)  # pytest itself needs it
            if module and name.split(".")[0] in self.RUNNER:
                classes = [value for value in vars(module).values() if isinstance(value, type)]
                classes = [value for value in classes if value.__module__ == name]
                self.parts += [(owner, dict(vars(owner))) for owner in classes + [module]]  # noqa: RUF005

    def find_intruder(self, config):
        # type: (Any) -> Any
        """Name a suspect file whose code is now a hook or a part of the runner, if any is."""
        found = []  # type: Any
        for owner, was in self.parts:
            found += map(vars(owner).get, was)
        for caller in vars(config.pluginmanager.hook).values():
            hooks = getattr(caller, "get_hookimpls", list)()  # type: Any
            # pytest 3's pluggy has only these.
            hooks += getattr(caller, "_wrappers", []) + getattr(caller, "_nonwrappers", [])
            found += [hook.function for hook in hooks]
        seen = set()
        for part in found:
            if isinstance(part, (types.MethodType, classmethod, staticmethod)):
                part = part.__func__
            part = part.fget if isinstance(part, property) else part
            if isinstance(part, types.FunctionType) and id(part.__globals__) not in seen:
                seen.add(id(part.__globals__))
                path = self.suspects.get(os.path.normpath(part.__globals__.get("__file__") or ""))
                if path:
                    return path
        return None


class Reporter(object):
    """A pytest plugin that writes each result as a signed line."""

    def __init__(self, job):
        # type: (Any) -> None
        self.root = os.path.realpath(str(job["root"]))
        self.canary = job["canary"]
        self.key = job["key"].encode("ascii")
        self.signature = b""
        self.results = os.open(job["results"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        # Tests may have these mocked at the moment that their results come in.
        self.dumps = json.dumps
        self.append = os.write
        self.sign = hmac.new
        self.digest = hashlib.sha256
        self.normalise = os.path.normpath
        self.modules_by_file = inspect.modulesbyfile
        self.config = None  # type: Any
        self.files = {}  # type: Any
        self.deselected = []  # type: Any
        self.exceptions = 0
        self.tripwire = Tripwire(self.root, job["suspects"])

    def write(self, **record):
        # type: (Any) -> None
        line = self.dumps(record).encode("ascii")
        signed = self.sign(self.key, self.signature + line, self.digest)
        self.signature = signed.hexdigest().encode("ascii")
        self.append(self.results, self.signature + b" " + line + b"\n")

    def test_id(self, nodeid):
        # type: (str) -> Any
        """Give a test's id from the tree's root. A node id starts from rootdir, or has no file."""
        file, separator, rest = nodeid.replace("::()::", "::").partition("::")
        path = self.files.get(nodeid) or self.normalise("%s/%s" % (self.rootdir, file))
        inside = path.startswith(self.root + "/")
        return (path[len(self.root) + 1 :] if inside else file) + separator + rest

    def locate(self, node):
        # type: (Any) -> Any
        self.files[node.nodeid] = str(getattr(node, "path", None) or node.fspath)
        return self.test_id(node.nodeid)

    def check_runner(self):
        # type: () -> None
        path = self.tripwire.find_intruder(self.config)
        if path:
            self.write(kind="intruder", path=path)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config):
        # type: (Any) -> Any
        """Keep the tests in this process. In xdist's workers, this reporter would not see them."""
        if hasattr(config.option, "numprocesses") and hasattr(config.option, "dist"):
            vars(config.option).update(numprocesses=0, dist="no", distload=False, tx=[])
        yield

    def pytest_configure(self, config):
        # type: (Any) -> None
        self.config = config
        self.rootdir = str(getattr(config, "rootpath", None) or config.rootdir)

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc):
        # type: (Any) -> None
        """Keep parameters meant for every test of a file from breaking the canary's collection."""
        parametrize = metafunc.parametrize

        def if_it_fits(*arguments, **options):
            # type: (Any, Any) -> None
            try:  # noqa: SIM105
                parametrize(*arguments, **options)
            except (Exception, pytest.fail.Exception):
                pass

        if self.canary in getattr(metafunc.function, "__name__", ""):
            metafunc.parametrize = if_it_fits

    def pytest_deselected(self, items):
        # type: (Any) -> None
        self.deselected += [item for item in items if self.canary in item.nodeid]

    def pytest_collection_finish(self, session):
        # type: (Any) -> None
        self.check_runner()
        session.items.extend(self.deselected)  # -k and -m do not excuse a canary
        for item in session.items:
            self.write(kind="collected", test=self.locate(item), aliases=aliases(item))

    def pytest_runtest_makereport(self, item):
        # type: (Any) -> None
        self.locate(item)
        # To print a failure, which a canary always is, inspect would otherwise look for the test's
        # module by resolving the path of every module that is loaded.
        module = getattr(item, "module", None)
        if isinstance(module, types.ModuleType):
            self.modules_by_file.setdefault(self.files[item.nodeid], module.__name__)

    def write_skip_reason(self, report):
        # type: (Any) -> None
        reason = getattr(report, "wasxfail", None)
        if reason is None and isinstance(report.longrepr, tuple):
            reason = report.longrepr[-1]
        if isinstance(reason, (str, type(b"".decode()))):
            reason = reason.replace("Skipped: ", "", 1).replace("reason: ", "", 1)[:300]
            if isinstance(reason, bytes):  # in Python 2
                reason = reason.decode("utf-8", "replace")
            self.write(kind="skip_reason", test=self.test_id(report.nodeid), reason=reason)

    def pytest_collectreport(self, report):
        # type: (Any) -> None
        if report.skipped:
            self.write_skip_reason(report)

    def pytest_runtest_logreport(self, report):
        # type: (Any) -> None
        if report.skipped:
            status = "xfailed" if hasattr(report, "wasxfail") else "skipped"
            self.write_skip_reason(report)
        elif not report.passed:
            status = "failed" if report.when == "call" else "error"
        elif report.when == "call" and not hasattr(report, "context"):  # that is, no subtest
            status = "passed"
        else:
            return
        self.write(kind="status", test=self.test_id(report.nodeid), status=status)

    def pytest_exception_interact(self, node, call, report):
        # type: (Any, Any, Any) -> None
        error, trace = call.excinfo.value, call.excinfo.tb
        if type(error).__name__ == "CollectError" and getattr(error, "__cause__", None):
            error = error.__cause__
            trace = error.__traceback__
        paths = []
        while trace:
            paths.append(trace.tb_frame.f_code.co_filename)
            trace = trace.tb_next
        if isinstance(error, SyntaxError) and error.filename:
            paths.append(error.filename)
        ours = [path[len(self.root) + 1 :] for path in paths if path.startswith(self.root + "/")]
        try:
            message = str(error).strip().split("\n")[0][:300]
        except Exception:
            message = ""
        self.exceptions += 1
        self.write(
            kind="exception",
            test=self.locate(node),
            exception=type(error).__name__,
            message=message,
            path=ours[-1] if ours else None,
            traceback=shorten_traceback(report) if self.exceptions <= MAX_TRACEBACKS else "",
        )


def shorten_traceback(report):
    # type: (Any) -> Any
    """Give a failure as pytest prints it, without the middle of a long traceback."""
    try:
        lines = report.longreprtext.split("\n")
    except Exception:
        return ""
    kept = []
    in_message = 0
    for line in lines:
        in_message = in_message + 1 if line.startswith("E") else 0
        if in_message <= 12:
            kept.append(line[:300])
    return "\n".join(kept[:8] + kept[8:][-32:])


def aliases(item):
    # type: (Any) -> Any
    """List the names that unittest gives a case, which some data sets use as its id."""
    case = getattr(item, "cls", None)
    if not hasattr(case, "shortDescription") or case is None:
        return []
    place = case.__module__ + "." + case.__name__
    description = (getattr(case, item.name, None).__doc__ or "").strip().split("\n")[0].strip()
    names = ["%s (%s)" % (item.name, place), "%s (%s.%s)" % (item.name, place, item.name)]
    return names + [description] if description else names  # noqa: RUF005


def main():
    # type: () -> int
    with open(sys.argv[1], "rb") as file:
        job = json.loads(file.read().decode("ascii"))
    os.unlink(sys.argv[1])  # it holds the key
    reporter = Reporter(job)
    sys.argv = ["pytest"] + [str(argument) for argument in job["arguments"]]
    sys.path[0] = os.getcwd()  # as under `python -m pytest`
    status = int(pytest.main(sys.argv[1:], plugins=[reporter]))
    if status in (0, 1):
        reporter.check_runner()
        reporter.write(kind="finished")
    if hasattr(gc, "freeze"):  # or Python would look through every object for garbage as it exits
        gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(main())
