"""A task's environment with no test runner in it, for tests of what its tree holds."""

import yaml

import swe_eval
from support.files import write_tree
from swe_eval.sandbox.capture import apply_submission, install, take_patch
from swe_eval.sandbox.workspace import watch_tree
from swe_eval.tasks.gold import GoldTree

GOLD = (
    b"diff --git a/fix b/fix\nnew file mode 100644\n--- /dev/null\n+++ b/fix\n@@ -0,0 +1 @@\n+x\n"
)


def bare_task(bench, repo, commit=None, *, gold=GOLD, hidden=b"", **spec):
    spec |= {
        "repo": str(repo),
        "image": bench.image,
        "fail_to_pass": ["a::b"],
        "runner": "junit",
    }
    spec |= {"test_command": "true", "test_results": "results.xml"}
    spec |= {"base_commit": commit} if commit else {}
    files = {"task.yaml": yaml.safe_dump(spec), "problem_statement.md": "It is wrong."}
    files |= {"gold.patch": gold, "test.patch": hidden}
    return swe_eval.load_tasks(write_tree(bench.new_path("task"), files))[0]


def output_of(sandbox, command):
    result = sandbox.run(f"set -e; {command}", seconds=30)
    assert result.exit_code == 0, result.output
    return result.output


def work(environment, command):
    """Run an agent's command. Gives what it printed, and the patch that is taken."""
    start = environment.snapshot
    with environment.sandbox(network=False) as sandbox, environment.trees() as trees:
        watch = watch_tree(environment, sandbox, trees, start)
        output = output_of(sandbox, command)
        return output, take_patch(sandbox, trees, start, start, watch, environment.task.gold_patch)


def as_graded(environment, patch, *paths):
    """Give the bytes of files in a grader's sandbox. With no patch, it has the reference's tree."""
    start = environment.snapshot
    with environment.sandbox(network=False) as sandbox, environment.trees() as trees:
        tree = GoldTree.of(environment.task, trees, start).tree
        install(sandbox, trees, start, apply_submission(trees, start, patch) if patch else tree)
        return [sandbox.chore(f"cat '{sandbox.root}/{path}' || echo absent") for path in paths]
