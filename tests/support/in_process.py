"""The swe-eval command, called in the tests' own process, which saves a second of imports."""

import gc
import io
import logging
import signal
import sys
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest import mock

from swe_eval.cli.main import main


def invoke(*arguments, cwd="."):
    """Run the command, and give its status and output as `subprocess.run` would.

    A test of signals, of terminals or of the process's environment needs `support.bench.cli`.
    """
    words = ["swe-eval", *map(str, arguments)]
    stdout, stderr, status = io.StringIO(), io.StringIO(), 0
    with (
        _restoring_process_state(),
        chdir(cwd),
        mock.patch.object(sys, "argv", words),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as ending:
            status = ending.code or 0
    return CompletedProcess(words, status, stdout.getvalue(), stderr.getvalue())


def _restoring_process_state():
    """Undo on exit what `main` sets for the whole process."""
    stack, log = ExitStack(), logging.getLogger("swe_eval")
    stack.enter_context(mock.patch.multiple(log, handlers=[], propagate=log.propagate))
    stack.callback(log.setLevel, log.level)
    stack.callback(gc.set_threshold, *gc.get_threshold())
    for number in (signal.SIGINT, signal.SIGTERM):
        stack.callback(signal.signal, number, signal.getsignal(number))
    return stack
