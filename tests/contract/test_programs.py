"""An agent's program in a sandbox."""

import time
from concurrent.futures import ThreadPoolExecutor

from support.files import Executable, write_tree
from swe_eval.sandbox.program_files import ProgramFiles


def test_a_program_runs_there_and_can_be_interrupted(each_bench, tmp_path):
    folder = write_tree(tmp_path / "my agent", {"bin/run": Executable(b"#!/bin/sh\necho ran")})
    started = each_bench.environment().sandbox_with_program(
        ProgramFiles.find(str(folder)), network=False, keep=False
    )
    with started as (sandbox, path), ThreadPoolExecutor() as pool:
        running = pool.submit(sandbox.run, "sleep 600", seconds=600)
        while not running.done():
            sandbox.interrupt()
            time.sleep(0.05)
        assert running.result().exit_code is None
        assert sandbox.run(f"'{path}/bin/run'", seconds=30).output == "ran\n"
        if not each_bench.unsafe:  # the next attempt gets the same files
            assert "Read-only" in sandbox.run(f"rm '{path}/bin/run'", seconds=30).output
