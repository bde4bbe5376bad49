"""What the command says when it refuses to run."""

from support.bench import SUBMIT
from support.in_process import invoke


def refusal(bench, *options):
    """What `run` says. It must have spent and written nothing."""
    model, output = bench.script(SUBMIT), bench.new_path("run")
    done = invoke("run", bench.tasks, "-m", model, "-o", output, *options)
    assert (done.returncode, done.stdout, output.exists()) == (2, "", False), done.stderr
    return done.stderr
