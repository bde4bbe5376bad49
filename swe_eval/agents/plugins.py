"""Loading a scaffold's Python, and running it so that it cannot hide what ends an attempt."""

import hashlib
import inspect
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from swe_eval.errors import ContextOverflow, InputError, ScaffoldError, ToolError
from swe_eval.models.litellm_setup import keep_litellm_offline
from swe_eval.util.files import MAX_TEXT_BYTES, expand_path, read_bytes
from swe_eval.util.formatting import suggestion
from swe_eval.util.redaction import redact
from swe_eval.util.registry import installed

# Groups of entry points.
TOOL_GROUP = "swe_eval.tools"
AGENT_GROUP = "swe_eval.agents"

MAX_ERROR_CHARACTERS = 2000
MAX_FRAMES = 8
_PACKAGE = str(Path(__file__).parents[1])

_POLL_SECONDS = 0.5
_CLEAN_UP_SECONDS = 1


@dataclass(frozen=True)
class Plugin:
    """A function or a class that a scaffold names."""

    name: str
    value: Any
    file: str
    digest: str  # of its module's source

    @property
    def place(self) -> str:
        """The file and the line of its definition, for messages."""
        try:
            definition = inspect.unwrap(self.value)
            if code := getattr(definition, "__code__", None):
                return f"{code.co_filename}, line {code.co_firstlineno}"
            return f"{inspect.getfile(definition)}, line {inspect.getsourcelines(definition)[1]}"
        except (OSError, TypeError):
            return self.file


def anchor_reference(reference: str, folder: Path) -> str:
    """Make the file of a reference such as tools.py:grep absolute, taking it from `folder`."""
    file, colon, name = reference.rpartition(":") if ":" in reference else (reference, "", "")
    if not file.endswith(".py"):
        return reference
    return f"{(folder / expand_path(file)).resolve()}{colon}{name}"


def without_folder(reference: str) -> str:
    """Strip a reference's folder, as a run stores it, so that the scaffold may move."""
    return reference.rpartition("/")[2]


def load_plugin(reference: str, group: str, place: object, others: Iterable[str] = ()) -> Plugin:
    """Import what `reference` names: FILE.py:NAME, MODULE:NAME, or an entry point of `group`.

    `place` is where the reference is written, and `others` are further names it might mean.
    """
    target = reference if ":" in reference else installed(group).get(reference)
    if not target:
        hint = suggestion(reference, [*others, *installed(group)])
        raise InputError(
            f"{place}: nothing is called '{reference}'.{hint} "
            "Write your own as FILE.py:NAME or MODULE:NAME."
        )
    source, _, name = target.rpartition(":")
    module, code = _load_module(source, place)
    value = getattr(module, name, None)
    if not callable(value):
        own = [
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        hint = suggestion(name, own) or f" It has: {', '.join(own) or 'none'}."
        raise InputError(f"{place}: {source} has no function or class '{name}'.{hint}")
    return Plugin(name, value, module.__file__ or source, hashlib.sha256(code).hexdigest())


def _describe_error(error: BaseException, file: str) -> str:
    """Word a plug-in's error, led by the last line of its `file` on the way to the error."""
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        return f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    problem = f"{type(error).__name__}: {str(error)[:MAX_ERROR_CHARACTERS]}"
    return _locate(frames, file, problem.removesuffix(": "))


def _locate(frames: traceback.StackSummary, file: str, problem: str) -> str:
    """Lead `problem` with the last of `frames` that is in `file`, and add the traceback."""
    own = [number for number, frame in enumerate(frames) if frame.filename == file]
    place = f"{file}, line {frames[own[-1]].lineno}" if own else file
    first = own[0] if own else 0
    theirs = [frame for frame in frames[first:] if not frame.filename.startswith((_PACKAGE, "<"))]
    lines = [f"{place}: {problem}"]
    for frame in theirs[-MAX_FRAMES:]:
        lines.append(f"  {frame.filename}, line {frame.lineno}, in {frame.name}: {frame.line}")
    return redact("\n".join(lines)).encode(errors="replace").decode()


def _load_module(source: str, place: object) -> tuple[ModuleType, bytes]:
    """Import a file or a module, and give it with its source."""
    keep_litellm_offline()  # a plug-in may import it before we do
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise InputError(f"{place}: there is no file {source}. Correct the path.")
    folder = str(Path(source).parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    code = read_bytes(Path(source), MAX_TEXT_BYTES) if is_file else b""
    try:
        if is_file:
            return _execute_source(source, code), code
        module = import_module(source)
    except (Exception, SystemExit) as error:
        if not is_file and f"{source}.".startswith(f"{getattr(error, 'name', None)}."):
            raise InputError(
                f"{place}: there is no module '{source}'. Install it, or write FILE.py:NAME."
            ) from None
        frames = traceback.extract_tb(error.__traceback__)
        files = [frame.filename for frame in frames if frame.name == "<module>"]
        raise InputError(
            _describe_error(error, source if is_file or not files else files[0])
        ) from None
    return module, Path(module.__file__).read_bytes() if module.__file__ else b""


@cache
def _execute_source(file: str, code: bytes) -> ModuleType:
    """Make a module by executing the very bytes that are hashed.

    Cached bytecode could miss an edit made within a second.
    """
    name = f"swe_eval_plugin_{hashlib.sha256(os.fsencode(file)).hexdigest()[:12]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    exec(compile(code, file, "exec", dont_inherit=True), vars(module))
    return module


class _Over(BaseException):
    """Unwinds a plug-in, past its `except Exception`."""


class Guard:
    """Runs a plug-in in a thread, so that it can neither hang nor swallow what ends an attempt."""

    def __init__(self, file: str, seconds: float) -> None:
        """Allow the code in `file` to run for `seconds` between two calls to us."""
        self._file = file
        self._seconds = seconds
        self._lock = threading.Lock()
        self._over = threading.Event()
        self._idle_since = time.monotonic()
        self._ending: BaseException | None = None

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Do our own work for the plug-in, one call at a time. An error in it ends the plug-in."""
        with self._lock:
            if self._over.is_set():
                raise _Over
            try:
                yield
            except ContextOverflow:
                raise
            except BaseException as error:
                self._ending = error
                self._over.set()
                raise _Over from None
            finally:
                self._idle_since = time.monotonic()

    def run(self, function: Callable[[], Any], passing: type[ToolError | ContextOverflow]) -> Any:
        """Call the plug-in, and give what it returns.

        It raises whatever ended our work for the plug-in. The plug-in's own errors become
        ScaffoldError, except for those of the class `passing`.
        """
        returned, raised = [], []

        def work() -> None:
            try:
                returned.append(function())
            except BaseException as error:
                raised.append(error)
            self._over.set()

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        while not self._over.wait(_POLL_SECONDS):
            if not self._lock.locked() and time.monotonic() - self._idle_since > self._seconds:
                self._over.set()
                frames = traceback.extract_stack(sys._current_frames().get(thread.ident or 0))
                problem = f"still running after {self._seconds:g} s (limits.request_seconds)."
                raise ScaffoldError(_locate(frames, self._file, problem))
        with self._lock:  # another thread of the plug-in's may be in mid-call
            ending = self._ending
        thread.join(_CLEAN_UP_SECONDS)
        if ending:
            raise ending
        if raised and isinstance(raised[0], passing):
            raise raised[0]
        if raised:
            raise ScaffoldError(_describe_error(raised[0], self._file))
        return returned[0]
