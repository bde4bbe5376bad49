"""What differs between the settings of two runs, and how a comparison shows it."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any

from swe_eval.report.compare.compared_run import ComparedRun
from swe_eval.report.compare.sides import Side
from swe_eval.report.document import Block, Diff, Folded, Paragraph
from swe_eval.store.resume import comparable, differences
from swe_eval.util.files import Record
from swe_eval.util.formatting import pluralize
from swe_eval.util.option_names import option

MAX_SETTING_LENGTH = 100
ARROW = "\N{RIGHTWARDS ARROW}"


class SettingChange(Record):
    """A setting that differs between the runs, with its value in each."""

    key: str
    a: Any
    b: Any


def find_changed_settings(
    a: ComparedRun, b: ComparedRun, sides: tuple[Side, Side] | None = None
) -> Iterator[SettingChange]:
    """List what differs between two runs, as it might explain a difference in their results.

    With their `sides`, that includes the served models and the versions in their trajectories.
    """
    if not (a.config and b.config):
        return
    ignored = {"scaffold_name", "profile", "format", "command", "fork"}
    if not (a.config.scaffold and b.config.scaffold):  # one is imported, and all of it would differ
        ignored |= {"scaffold", "scaffold_code"}
    settings_a, settings_b = comparable(a.config, ignored), comparable(b.config, ignored)
    programs = [(each.get("scaffold") or {}).get("program") for each in (settings_a, settings_b)]
    if len({program and program["protocol"] for program in programs}) > 1:
        # They are different agents, so each line of their commands and variables would differ.
        for settings, program in zip((settings_a, settings_b), programs, strict=True):
            if program:
                settings["scaffold"] = settings["scaffold"] | {"program": program["files"]}
    for key, old, new in differences(settings_a, settings_b):
        yield SettingChange(key=key, a=old, b=new)
    if a.config.fork != b.config.fork:
        fork_a, fork_b = (str(fork) if fork else None for fork in (a.config.fork, b.config.fork))
        yield SettingChange(key="fork", a=fork_a, b=fork_b)
    for key in ("served_models", "versions"):
        old, new = (getattr(side, key) for side in sides) if sides else (None, None)
        if old and new and old != new:
            yield SettingChange(key=key, a=old, b=new)
    images = ((a.tasks[i].base, b.tasks[i].base) for i in a.outcomes.keys() & b.outcomes.keys())
    if changed := sorted((old, new) for old, new in images if old and new and old != new):
        old, new = changed[0]
        yield SettingChange(key=f"image digest ({pluralize(len(changed), 'task')})", a=old, b=new)


def setting_blocks(changes: Iterable[SettingChange]) -> list[Block]:
    """Give a line for each setting that differs, and after those each prompt's diff, folded."""
    blocks = [block for change in changes if (block := _setting_block(change))]
    return sorted(blocks, key=lambda block: isinstance(block, Folded))


def _setting_block(change: SettingChange) -> Block | None:
    if change.key.startswith("scaffold_code."):
        if not (change.a and change.b):  # the list of tools says it
            return None
        return Paragraph(f"the code of {change.key.removeprefix('scaffold_code.')}")
    if change.key.endswith("_prompt") and (change.a or change.b):
        return _fold_prompt(change.key, str(change.a or ""), str(change.b or ""))
    if change.key == "fork":  # whole, since its hint comes last
        return Paragraph(f"fork: {change.a or 'none'} {ARROW} {change.b or 'none'}")
    old, new = _format_setting(change.a), _format_setting(change.b)
    return Paragraph(f"{change.key}: {old} {ARROW} {new}")


def _fold_prompt(key: str, old: str, new: str) -> Block:
    diff = difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm="")
    hunks = list(diff)[2:]  # without the two files' names
    lines = [line for line in hunks if not line.startswith("@")]
    if not lines:
        return Paragraph(f"{key}: differs only in its line endings")
    added = sum(line.startswith("+") for line in lines)
    title = f"{key}: {pluralize(added, 'line')} added, {len(lines) - added:,} removed"
    pointer = f"{title} (the diff is in {option('format', 'markdown')} and html)"
    return Folded(title, [Diff(key, lines)], in_terminal=pointer)


def _format_setting(value: object) -> str:
    if value is None:
        return "none"
    if isinstance(value, dict):
        value = [f"{key} {each}" for key, each in value.items()]
    text = f"[{', '.join(map(str, value))}]" if isinstance(value, list) else str(value)
    return f"{text[:MAX_SETTING_LENGTH]}..." if len(text) > MAX_SETTING_LENGTH else text
