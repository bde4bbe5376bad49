"""A small project with one bug, tasks made from it, and the commands of a scripted agent."""

import json
import os
from collections.abc import Mapping, Sequence
from difflib import unified_diff
from itertools import cycle, islice
from pathlib import Path

from benchmarks.processes import call

SOURCE, TESTS = "depot/crates.py", "tests/test_crates.py"
STATEMENT = "Thirteen bottles are given one crate of twelve, and a bottle is left behind."
TARGET_TESTS = [f"{TESTS}::test_part_crate"]
OTHER_TESTS = [f"{TESTS}::test_full_crates"]


def filler(name: str, functions: int) -> str:
    return "".join(
        f'def {name}_{n}(bottles):\n    """Rule {n} of {name}."""\n    return bottles + {n}\n\n\n'
        for n in range(functions)
    )


FILES = {
    "depot/__init__.py": "",
    SOURCE: "def crates_for(bottles):\n    return bottles // 12\n",
    **{f"depot/{name}.py": filler(name, 40) for name in ("orders", "routes", "stock")},
    TESTS: "from depot.crates import crates_for\n\n\n"
    "def test_full_crates():\n    assert crates_for(24) == 2\n",
}
# It is not the gold patch, so that its pass is checked as most are.
FIX = f"sed -i 's|bottles // 12|(11 + bottles) // 12|' {SOURCE}"
LOOKS = [
    "ls -l . depot tests",
    "grep -rn crates_for depot tests",
    f"cat {SOURCE}",
    "sed -n 1,60p depot/orders.py",
    "grep -n 'def ' depot/stock.py",
    f"cat {TESTS}",
    "sed -n 100,160p depot/routes.py",
]


def _patch(path: str, new: str) -> str:
    lines = unified_diff(
        FILES[path].splitlines(True), new.splitlines(True), f"a/{path}", f"b/{path}"
    )
    return f"diff --git a/{path} b/{path}\n{''.join(lines)}"


GOLD_PATCH = _patch(SOURCE, FILES[SOURCE].replace("bottles // 12", "(bottles + 11) // 12"))
TEST_PATCH = _patch(
    TESTS, FILES[TESTS] + "\n\ndef test_part_crate():\n    assert crates_for(13) == 2\n"
)


def commands(steps: int) -> list[str]:
    """All of an attempt's steps but the last, which is to submit."""
    looks = islice(cycle(LOOKS), steps - 2)
    # No two are alike, or a cache of parsed commands would hide what a step costs.
    return [*(f"{look} | head -n {100 + n}" for n, look in enumerate(looks)), FIX]


def write_script(path: Path, commands: list[str]) -> str:
    """Gives the name of a model that runs these commands and submits."""
    steps = [*({"bash": command} for command in commands), {"submit": True}]
    path.write_text(json.dumps({"steps": steps}))
    return f"replay:{path}"


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write_repository(folder: Path, files: Mapping[str, str]) -> Path:
    write_files(folder, files)
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@localhost"]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    for step in (["init"], ["add", "."], ["commit", "-m", "Begin"], ["repack", "-ad"]):
        call("git", *identity, *step, cwd=folder, env=env)
    return folder


def write_tasks(
    folder: Path, repository: Path, image: str, count: int, setup: Sequence[str] = ()
) -> Path:
    commit = call("git", "rev-parse", "HEAD", cwd=repository).strip()
    for number in range(count):
        spec = {
            "repo": str(repository),
            "base_commit": commit,
            "image": image,
            # Real tasks are at different commits, so these must not share an environment either.
            "env": {"TASK_NUMBER": str(number)},
            "setup": list(setup),
            "setup_network": False,
            "runner": "pytest",
            "fail_to_pass": TARGET_TESTS,
            "pass_to_pass": OTHER_TESTS,
        }
        files = {
            "task.yaml": json.dumps(spec),
            "problem_statement.md": STATEMENT,
            "gold.patch": GOLD_PATCH,
            "test.patch": TEST_PATCH,
        }
        write_files(folder / f"depot-{number}", files)
    return folder
