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
from swe_eval.models.endpoint import keep_litellm_offline
from swe_eval.util.files import MAX_TEXT_BYTES, expand_path, read_bytes
from swe_eval.util.formatting import suggestion
from swe_eval.util.redaction import redact
from swe_eval.util.registry import installed

TOOLS, AGENTS = "swe_eval.tools", "swe_eval.agents"  # groups of entry points
_PACKAGE = str(Path(__file__).parents[1])

_POLL_SECONDS = 0.5
_CLEAN_UP_SECONDS = 1


@dataclass(frozen=True)
class Plugin:
    name: str
    value: Any
    file: str
    digest: str  # of its module's source

    @property
    def place(self) -> str:
        try:
            definition = inspect.unwrap(self.value)
            if code := getattr(definition, "__code__", None):
                return f"{code.co_filename}, line {code.co_firstlineno}"
            return f"{inspect.getfile(definition)}, line {inspect.getsourcelines(definition)[1]}"
        except (OSError, TypeError):
            return self.file


def anchored(reference: str, folder: Path) -> str:
    """With its file, if it names one, taken from `folder`."""
    file, colon, name = reference.rpartition(":") if ":" in reference else (reference, "", "")
    if not file.endswith(".py"):
        return reference
    return f"{(folder / expand_path(file)).resolve()}{colon}{name}"


def without_folder(reference: str) -> str:
    """As a run stores it, so that the scaffold may move."""
    return reference.rpartition("/")[2]


def load_plugin(reference: str, group: str, place: object, others: Iterable[str] = ()) -> Plugin:
    """`place` is where the reference is written, and `others` are further names it might mean."""
    target = reference if ":" in reference else installed(group).get(reference)
    if not target:
        hint = suggestion(reference, [*others, *installed(group)])
        raise InputError(
            f"{place}: nothing is called '{reference}'.{hint} "
            "Write your own as FILE.py:NAME or MODULE:NAME."
        )
    source, _, name = target.rpartition(":")
    module, code = _load_module(source, place)
    if not callable(value := getattr(module, name, None)):
        own = [
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        hint = suggestion(name, own) or f" It has: {', '.join(own) or 'none'}."
        raise InputError(f"{place}: {source} has no function or class '{name}'.{hint}")
    return Plugin(name, value, module.__file__ or source, hashlib.sha256(code).hexdigest())


def describe(error: BaseException, file: str) -> str:
    """Led by the last line of the plug-in's `file` on the way to the error."""
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        return f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    return located(frames, file, f"{type(error).__name__}: {str(error)[:2000]}".removesuffix(": "))


def located(frames: traceback.StackSummary, file: str, problem: str) -> str:
    own = [number for number, frame in enumerate(frames) if frame.filename == file]
    lines = [f"{file}, line {frames[own[-1]].lineno}: {problem}" if own else f"{file}: {problem}"]
    theirs = [
        f for f in frames[own[0] if own else 0 :] if not f.filename.startswith((_PACKAGE, "<"))
    ]
    lines += [f"  {f.filename}, line {f.lineno}, in {f.name}: {f.line}" for f in theirs[-8:]]
    return redact("\n".join(lines)).encode(errors="replace").decode()


def _load_module(source: str, place: object) -> tuple[ModuleType, bytes]:
    keep_litellm_offline()  # a plug-in may import it before we do
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise InputError(f"{place}: there is no file {source}. Correct the path.")
    if (folder := str(Path(source).parent if is_file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    code = read_bytes(Path(source), MAX_TEXT_BYTES) if is_file else b""
    try:
        if is_file:
            return _executed(source, code), code
        module = import_module(source)
    except (Exception, SystemExit) as error:
        if not is_file and f"{source}.".startswith(f"{getattr(error, 'name', None)}."):
            raise InputError(
                f"{place}: there is no module '{source}'. Install it, or write FILE.py:NAME."
            ) from None
        frames = traceback.extract_tb(error.__traceback__)
        files = [frame.filename for frame in frames if frame.name == "<module>"]
        raise InputError(describe(error, source if is_file or not files else files[0])) from None
    return module, Path(module.__file__).read_bytes() if module.__file__ else b""


@cache
def _executed(file: str, code: bytes) -> ModuleType:
    """From the very bytes that are hashed. Cached bytecode could miss an edit made in a second."""
    name = f"swe_eval_plugin_{hashlib.sha256(os.fsencode(file)).hexdigest()[:12]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    exec(compile(code, file, "exec", dont_inherit=True), vars(module))
    return module


class _Over(BaseException):
    """Unwinds a plug-in, past its `except Exception`."""


class Guard:
    def __init__(self, file: str, seconds: float) -> None:
        """`seconds` is how long the code in `file` may run between two calls to us."""
        self._file, self._seconds = file, seconds
        self._lock, self._over = threading.Lock(), threading.Event()
        self._idle_since = time.monotonic()
        self._ending: BaseException | None = None

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Around our own work for the plug-in, which gets it one call at a time."""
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
        """Raises what ended our work for it. Its own errors, but for `passing`, are its fault."""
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
                raise ScaffoldError(located(frames, self._file, problem))
        with self._lock:  # another thread of the plug-in's may be in mid-call
            ending = self._ending
        thread.join(_CLEAN_UP_SECONDS)
        if ending:
            raise ending
        if raised and isinstance(raised[0], passing):
            raise raised[0]
        if raised:
            raise ScaffoldError(describe(raised[0], self._file))
        return returned[0]
