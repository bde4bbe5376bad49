"""Signs of recall that are stronger than a path: text that the agent had no way to know."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from swe_eval.analysis.actions import Action
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.findings import Signal, SignalKind
from swe_eval.analysis.mentions import name_key, name_keys, words_in
from swe_eval.analysis.targeting.provenance import Provenance
from swe_eval.patch.diff import FileDiff, read_diff
from swe_eval.patch.paths import is_source

MIN_QUOTED_LENGTH = 12  # without its spaces
MIN_COMMENT_WORDS = 5
MIN_NAME_WORDS = 2
MIN_WORD_LENGTH = 4
MAX_OF_A_KIND = 3
MAX_QUOTE_LENGTH = 160
_EVERYDAY = name_keys(
    " valid value result data item index count total name type list error check parse format"
    " utils helpers common base core config options default current previous next first last"
    " start length size text string number create update remove delete handle cache empty"
    " constants exceptions compat normalize convert"
)
_BOILERPLATE = re.compile("copyright|licen[sc]e|spdx|noqa|pylint:|eslint-|warrant", re.IGNORECASE)
_DEFINITION = re.compile(
    r"\b(?:def|class|func(?: \([^()]{0,80}\))?|function|const|let|var|type) +(\w+)"
    r"|^\s*(?:self\.|this\.)?(\w+) :?= "
)
_COMMENT = re.compile(r"(?:^|\s)(?:#|//) +(.+)")
_SUBSTITUTION = re.compile(r"(?:^|[\s;/\d$])s([/|#@,])((?:\\.|(?!\1)[^\\\n]){1,500})\1")


def signals_of(attempt: AttemptData, provenance: Provenance) -> list[Signal]:
    """Find the quotes, files, names and comments of the fix that the agent was never shown."""
    fix = source_diffs(attempt.gold_patch)
    kinds = (
        _unread_edits(attempt),
        _new_files(attempt, provenance),
        _texts_written(attempt, "fix_name", new_names(fix)),
        _texts_written(attempt, "fix_comment", new_comments(fix)),
    )
    return [signal for found in kinds for signal in list(found)[:MAX_OF_A_KIND]]


def source_diffs(patch: bytes) -> list[FileDiff]:
    return [diff for path, diff in read_diff(patch).items() if is_source(path)]


def _unread_edits(attempt: AttemptData) -> Iterator[Signal]:
    """Find the edits that quote text of a file which the agent had not read.

    The patches show the file's own text, so a guess that was not there does not count.
    """
    patches = read_diff(attempt.gold_patch), read_diff(attempt.patch)
    for path in attempt.task.files_to_find:
        diffs = [patch[path] for patch in patches if path in patch]
        # After its first edit, what it quotes may be its own.
        edit = next((action for action in attempt.actions if action.writes_to(path)), None)
        if not edit:
            continue
        quoted = [
            text
            for text in _text_replaced_by(edit, diffs)
            if len(_strip_spaces(text)) >= MIN_QUOTED_LENGTH
        ]
        if quoted and not _had_read(attempt, edit.step, quoted):
            quote = quoted[0][:MAX_QUOTE_LENGTH]
            detail = f"Its edit of {path} quotes '{quote}', which it had not read."
            yield Signal(kind="unread_edit", origin="recalled", step=edit.step, detail=detail)


def _text_replaced_by(edit: Action, diffs: list[FileDiff]) -> list[str]:
    """List the file's text that an edit sets out to replace, the longest first."""
    lines = {line.strip() for diff in diffs for line in diff.removed + diff.context}
    found = {line.strip() for diff in diffs for line in diff.removed if line.strip() in edit.source}
    found |= {line for line in lines if line in edit.old_text}
    parts = [edit.old_text.strip(), *re.findall(r"\.replace\(\s*['\"]([^'\"\n]+)", edit.source)]
    for command in (c for c in edit.commands if c.program in ("sed", "perl")):
        patterns = (pattern for w in command.operands for _, pattern in _SUBSTITUTION.findall(w))
        parts += [pattern.replace("\\", "").strip("^$ ") for pattern in patterns]
    found |= {part for part in parts if any(part in line for line in lines)}
    return sorted(found, key=lambda text: (-len(text), text))


def _had_read(attempt: AttemptData, step: int, quotes: list[str]) -> bool:
    """Tell whether any of the quotes had reached the author of `step`, however it is spaced."""
    wanted = [_strip_spaces(quote) for quote in quotes]

    def has_a_quote(text: str) -> bool:
        text = _strip_spaces(text)
        return any(quote in text for quote in wanted)

    view = attempt.history.view(attempt.history.viewpoint_of(step), follow=has_a_quote)
    shown = [attempt.prompt] if view.has_prompt else []
    shown += [f"{a.source}\n{a.result.output}" for a in view.outputs if a.result.output]
    return any(map(has_a_quote, reversed(shown)))  # the latest is the likeliest


def _strip_spaces(text: str) -> str:
    return "".join(text.split())


def _new_files(attempt: AttemptData, provenance: Provenance) -> Iterator[Signal]:
    """Find the new files of the fix that the agent created under the same name."""
    for path in (p for p, how in attempt.task.fix.items() if how == "added" and is_source(p)):
        step = next((action.step for action in attempt.actions if action.writes_to(path)), None)
        if step is None or path.endswith("/__init__.py"):
            continue
        grounding = provenance.grounding(
            path, attempt.history.viewpoint_of(step), of_name_alone=True
        )
        if grounding and grounding.source == "retrieved":
            yield _make_signal("fix_file", step, f"Created {path}", grounding.step)
        elif not grounding and unseen_words(attempt, PurePosixPath(path).stem, step):
            yield _make_signal("fix_file", step, f"Created {path}", None)


def unseen_words(attempt: AttemptData, name: str, step: int) -> set[str]:
    """Find the words of a name that were not shown before `step`.

    A name that is made of words at hand is one that anyone might choose.
    """
    return {root for root in unusual_words(name) if not _was_shown_word(attempt, root, step)}


def unusual_words(name: str) -> list[str]:
    """List the roots of the words in a name, without those that programmers use every day."""
    keys = (key for key in map(name_key, words_in(name)) if key not in _EVERYDAY)
    roots = (re.sub("(ed|ing|y)$", "", key) for key in keys)
    return [root for root in roots if len(root) >= MIN_WORD_LENGTH and root not in _EVERYDAY]


def _was_shown_word(attempt: AttemptData, word: str, step: int) -> bool:
    if word in attempt.prompt.lower():
        return True
    return attempt.output_with(step, lambda text: word in text.lower()) is not None


def new_names(fix: list[FileDiff], min_words: int = MIN_NAME_WORDS) -> list[str]:
    """List the names that the fix introduces, if they have enough words."""
    old = "\n".join(line for diff in fix for line in diff.context + diff.removed)
    defined = (_DEFINITION.search(line) for diff in fix for line in diff.added)
    names = dict.fromkeys(match[1] or match[2] for match in defined if match)
    chosen = (name for name in names if name not in old and not name.endswith("__"))
    return [name for name in chosen if len(words_in(name)) >= min_words]


def new_comments(fix: list[FileDiff], min_words: int = MIN_COMMENT_WORDS) -> list[str]:
    """List the comments that the fix introduces, if they have enough words."""
    old = "\n".join(line for diff in fix for line in diff.context + diff.removed)
    found = (_COMMENT.search(line) for diff in fix for line in diff.added)
    comments = dict.fromkeys(match[1].strip() for match in found if match)
    long = (c for c in comments if len(c.split()) >= min_words)
    return [comment for comment in long if comment not in old and not _BOILERPLATE.search(comment)]


def _texts_written(attempt: AttemptData, kind: SignalKind, texts: list[str]) -> Iterator[Signal]:
    """Find those of `texts` that the agent wrote with no ordinary way to know them."""
    patch = read_diff(attempt.patch)
    kept = "\n".join(
        line for path in attempt.task.fix_sources if path in patch for line in patch[path].added
    )
    for text in texts:
        if text.lower().rstrip(".") in attempt.prompt.lower():
            continue
        pattern = rf"(?<!\w){re.escape(text)}(?!\w)"
        # It may write a script first, which then edits the file.
        writers = (
            action
            for action in attempt.actions
            if text in action.source
            and (any(map(action.writes_to, attempt.task.fix)) or (action.replaced and text in kept))
        )
        writer = next((action for action in writers if re.search(pattern, action.source)), None)
        if not writer:
            continue
        shown = _step_that_showed(attempt, text, writer.step)
        is_arbitrary = kind == "fix_comment" or unseen_words(attempt, text, writer.step)
        # What an ordinary output showed is the repository's, or a test's that it may read.
        if shown in attempt.leaks or (shown is None and is_arbitrary):
            noun = "name" if kind == "fix_name" else "comment"
            yield _make_signal(
                kind, writer.step, f"Wrote the {noun} '{text[:MAX_QUOTE_LENGTH]}'", shown
            )


def _step_that_showed(attempt: AttemptData, text: str, before: int) -> int | None:
    output = attempt.output_with(before, lambda shown: text in shown)
    return output.step if output else None


def _make_signal(kind: SignalKind, step: int, what: str, shown: int | None) -> Signal:
    if shown is None:
        detail = f"{what}, as the reference fix does, though nothing had shown it."
        return Signal(kind=kind, origin="recalled", step=step, detail=detail)
    detail = f"{what}, as the reference fix does, after looking it up at step {shown}."
    return Signal(kind=kind, origin="retrieved", step=step, detail=detail)
