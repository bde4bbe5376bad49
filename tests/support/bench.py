"""Making tasks in a temporary folder, and putting them through the public API."""

import gzip
import json
import os
import pty
import signal
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import yaml

import swe_eval
from support import shop
from support.files import diff, write_tree
from swe_eval.options import SandboxConfig
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.pool import Environments
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.events import ToolResult
from swe_eval.util.ownership import MACHINE_LABEL, PID_LABEL, machine_id

SUBMIT = {"submit": True}


def use(tool, **arguments):
    """A scripted step that calls a tool."""
    return {"call": {"name": tool, "arguments": json.dumps(arguments)}}


class Attempted:
    """The first attempt of a run."""

    def __init__(self, path):
        self.path = path
        self.report = swe_eval.read_report(path)
        self.result = self.report.attempts[0]
        self.folder = RunFolder(path).attempt(self.result.task_id, 1)
        self.outcome = self.result.outcome
        self.category = self.result.failure and self.result.failure.category
        self.flags = {flag.kind for flag in self.result.flags}
        self.grade = self.folder.grade()
        self.patch = self.folder.patch()
        self.events = self.folder.events()
        self.outputs = [event.output for event in self.events if isinstance(event, ToolResult)]
        self.evidence = " ".join(e.detail for e in getattr(self.result.failure, "evidence", ()))

    def __repr__(self):
        return f"{self.result!r}\n{self.grade!r}\n{self.outputs}"


@dataclass
class Bench:
    folder: Path
    sandbox: str = "docker"
    image: str = "unused"
    unsafe: bool = False

    def __post_init__(self):
        self._numbers = count(1)
        self.tasks = self.folder / "tasks"
        self.where = {"sandbox": self.sandbox, "unsafe": self.unsafe}

    def new_path(self, name):
        return self.folder / f"{next(self._numbers)}-{name}"

    def write_task(self, name="discount", *, files=None, fix=shop.FIX, hidden=shop.HIDDEN, **spec):
        files = shop.FILES | (files or {})
        statement = spec.pop("statement", shop.STATEMENT)
        if "repo" not in spec:
            write_tree(self.folder / "repos" / name / "shop", files)
        spec = {"repo": f"../../repos/{name}/shop", "image": self.image} | shop.SPEC | spec
        if self.sandbox == "local":  # so that pytest is installed once, and not for each project
            spec.setdefault("shared_setup", shop.SHARED_SETUP)
        return write_tree(
            self.tasks / name,
            {
                "task.yaml": yaml.safe_dump(spec),
                "problem_statement.md": statement,
                "gold.patch": diff(files, fix),
                "test.patch": diff(files | fix, hidden),
            },
        )

    def task(self, *name, **details):
        return swe_eval.load_tasks(self.write_task(*name, **details))[0]

    def environment(self, task=None):
        task = task or self.task()
        machine = SandboxConfig(**self.where)
        with closing(
            Environments(Sources([task], machine), machine, threading.Event())
        ) as environments:
            return environments.of(task)

    def file(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
        return str(self.folder / name)

    def script(self, *steps, **more):
        """A scripted agent. A step that is a string is a command."""
        path = self.new_path("scripted.yaml")
        steps = [{"bash": step} if isinstance(step, str) else step for step in steps]
        path.write_text(yaml.safe_dump({"steps": steps, **more}))
        return f"replay:{path}"

    def run(self, *steps, task=None, model=None, **options):
        options = {"output": self.new_path("run")} | self.where | options
        model = model or self.script(*steps, SUBMIT)
        return Attempted(swe_eval.run([task or self.task()], model, **options))

    def run_all(self, model, **options):
        """Every task that has been written. Gives the run's folder."""
        options = {"output": self.new_path("run")} | self.where | options
        return swe_eval.run(swe_eval.load_tasks(self.tasks), model, **options)

    def flags(self):
        return ["--sandbox", self.sandbox, *["--unsafe"] * self.unsafe]

    def predictions(self, **patches):
        path = self.new_path("predictions.jsonl")
        rows = ({"instance_id": i, "model_patch": patch.decode()} for i, patch in patches.items())
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return path

    def grade(self, changes, task=None):
        """`changes` is a patch, or new contents for the shop's files."""
        task = task or self.task()
        patch = changes if isinstance(changes, bytes) else diff(shop.FILES, changes)
        predictions = self.predictions(**{task.id: patch})
        output = self.new_path("run")
        return Attempted(swe_eval.grade([task], predictions, output=output, **self.where))

    def validate(self, task, repeats=1):
        return swe_eval.validate([task], repeats=repeats, **self.where)[0]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def command_line(*arguments):
    return [sys.executable, "-m", "swe_eval", *map(str, arguments)]


@contextmanager
def started(*arguments, **options):
    """The command, in a process group of its own as under a terminal."""
    process = subprocess.Popen(
        command_line(*arguments),
        start_new_session=True,
        # A shell starts its background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    )
    with process:
        try:
            yield process
        finally:
            process.kill()


def on_a_terminal(*arguments, once, typed, **variables):
    """Types `typed` when the command has shown `once`. Gives its status, and all that it showed."""
    screen, terminal = pty.openpty()
    ends, shown = dict.fromkeys(("stdin", "stdout", "stderr"), terminal), b""
    with subprocess.Popen(command_line(*arguments), env=os.environ | variables, **ends) as process:
        os.close(terminal)
        with suppress(OSError), os.fdopen(screen, "r+b", 0) as stream:
            while chunk := stream.read(65536):
                if once not in shown and once in shown + chunk:
                    stream.write(typed)
                shown += chunk
    return process.returncode, shown


def containers_of(engine, pid):
    ours = [f"{PID_LABEL}={pid}", f"{MACHINE_LABEL}={machine_id()}"]
    return engine.api.containers(all=True, filters={"label": ours})


def attempts_that_said(run, text):
    paths = run.glob("attempts/*/*/trajectory.jsonl")
    return sum(path.parent.name.isdecimal() and text in path.read_text() for path in paths)


def stored_text(run):
    """Everything in a run's folder, also what is compressed."""
    files = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    contents = (gzip.decompress(data) if p.suffix == ".gz" else data for p, data in files.items())
    return b"".join(contents).decode(errors="replace")


def cli(*arguments, **options):
    done = subprocess.run(command_line(*arguments), capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done
