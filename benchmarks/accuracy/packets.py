"""What a labeller is given of an attempt: the record, and nothing that swe-eval concluded."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.accuracy.corpus import Attempt
from swe_eval.patch.diff import sections
from swe_eval.report.steps import Step, read_steps

LAST_STEPS = 5
EARLIER_CHARACTERS = 9000


def write_packet(attempt: Attempt, folder: Path, *, for_targeting: bool = False) -> None:
    """Write an attempt's files. The questions on targeting need none about the tests."""
    folder /= attempt.name
    folder.mkdir(parents=True, exist_ok=True)
    steps, patch = read_steps(attempt.folder.events()), attempt.folder.patch() or b""
    fix, tests = attempt.run.task_patches(attempt.task.id)
    files = {
        "transcript.txt": "\n".join(_transcript(steps)).encode(),
        "fix-files.txt": "".join(f"{p} ({how})\n" for p, how in attempt.task.fix.items()).encode(),
        "agent.patch": patch,
        "reference.patch": fix,
    }
    if not for_targeting:
        files |= {
            "digest.txt": "\n\n".join(_digest(attempt, steps, patch, fix)).encode(),
            "hidden-tests.patch": tests,
            "test-log.txt": attempt.folder.test_output().encode(),
        }
    for name, content in files.items():
        if content:
            (folder / name).write_bytes(content)


def _parts(step: Step) -> Iterator[tuple[str, str]]:
    yield from (("prompt", f"{note.title}\n{note.text}".strip()) for note in step.briefing)
    yield "agent" if step.number else "prompt", f"{step.reply.reasoning}\n{step.thought}".strip()
    for call in step.calls:
        yield from (("call", call.text), ("output", call.output))
    notes = (f"{note.title}\n{note.text}".strip() for note in step.notes)
    yield "output", "\n".join(note for note in notes if not note.startswith("Stopped"))


def _transcript(steps: list[Step]) -> Iterator[str]:
    """Every line says whose it is, so that a search shows who named a thing first."""
    for step in steps:
        whose = f" of {step.sub_agent.name}" if step.sub_agent else ""
        for who, text in _parts(step):
            yield from (f"[{step.number} {who}{whose}] {line}" for line in text.splitlines())


def _digest(attempt: Attempt, steps: list[Step], patch: bytes, fix: bytes) -> Iterator[str]:
    yield f"======== {attempt.name}\n\n## Problem\n{_clipped(attempt.task.problem_statement, 2500)}"
    yield f"## {len(steps) - 1} steps, shortened"
    room = max(EARLIER_CHARACTERS // len(steps), 70)
    for step in steps[1:-LAST_STEPS]:
        calls = (f"{_line(c.text, room)} => {_line(c.output, room // 2)}" for c in step.calls)
        yield f"[{step.number}] {'; '.join(calls) or _line(step.thought, room)}"
    for step in steps[1:][-LAST_STEPS:]:
        parts = (f"[{step.number} {who}] {_clipped(t, 450)}" for who, t in _parts(step) if t)
        yield "\n".join(parts)
    yield f"## Exit status, as its tool recorded it\n{attempt.exit_status() or 'none recorded'}"
    yield f"## The agent's patch\n{_patch(patch) or 'empty'}"
    yield f"## The reference fix\n{_patch(fix)}"
    grade, targets = attempt.folder.grade(), set(attempt.task.fail_to_pass)
    yield f"## Hidden tests\n{'resolved' if grade.resolved else 'not resolved'}"
    for title, are_targets in (("must newly pass", True), ("passed before", False)):
        if tests := [test for test in grade.tests if (test in targets) == are_targets]:
            failing = [test for test in tests if test in grade.failing]
            yield f"Of {len(tests)} tests that {title}, {len(failing)} fail: {failing[:4]}"


def _patch(patch: bytes) -> str:
    files = [section.decode(errors="replace") for section in sections(patch)]
    room = max(7000 // max(len(files), 1), 300)
    return "".join(_clipped(f, 300 if "\nnew file mode" in f else room) + "\n" for f in files[:30])


def _line(text: str, room: int) -> str:
    return _clipped(" ".join(text.split()), room)


def _clipped(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[: room * 2 // 3]} [...] {text[-room // 3 :]}"
