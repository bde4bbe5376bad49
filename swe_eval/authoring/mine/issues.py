"""The issues that a user has exported from a tracker."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from swe_eval.errors import InputError
from swe_eval.util.tables import read_rows

# As GitHub, GitLab and Jira name them. Their 'id' is an internal one, so it comes last.
_KEYS = ("number", "iid", "issue_key", "key", "issue_id", "id")
_TITLES, _BODIES = ("title", "summary"), ("body", "description")
_REFERENCE = re.compile(
    r"(?:(?<![\w/])#|\bGH-|\bissues?[ /_-]?#?)(\d{1,9})\b|\b([A-Z][A-Z\d_]{1,20}-\d{1,9})\b", re.I
)


class Issues:
    """The issues that a user has exported from a tracker, by their numbers or keys."""

    def __init__(self, path: Path | None) -> None:
        self._texts: dict[str, str] = {}
        if not path:
            return
        for place, row in read_rows(path, _KEYS):
            fields = {key.lower(): v for key, v in row.items()} if isinstance(row, dict) else {}
            key, title, body = (_first_filled(fields, names) for names in (_KEYS, _TITLES, _BODIES))
            if not key or not {*_TITLES, *_BODIES} & fields.keys():
                raise InputError(
                    f"{place}: an issue needs a number (or key), and a title or body. Export them "
                    "as 'gh issue list --state all --limit 9999 --json number,title,body' does."
                )
            # A data frame saves 12 as 12.0. What a spreadsheet makes of it, no commit would name.
            plain = re.fullmatch(r"#?0*([0-9]{1,18}|\w+-[0-9]+)(\.0)?", key[:100])
            if not plain:
                raise InputError(
                    f"{place}: {key[:80]!r} is no number or key. Write it as 1234 or ABC-12."
                )
            if not fields.get("pull_request"):  # which would describe the fix
                text = f"{title}\n\n{body}".strip()
                if self._texts.setdefault(plain[1].upper(), text) != text:
                    raise InputError(
                        f"{place}: is a second issue {key}. Export only one project's."
                    )
        if not self._texts:
            raise InputError(f"{path}: holds no issue. Export the closed ones too.")

    def __bool__(self) -> bool:
        return bool(self._texts)

    def about(self, messages: Iterable[str]) -> str:
        """Give the text of each issue that the messages name."""
        found = (a or b for message in messages for a, b in _REFERENCE.findall(message))
        texts = (self._texts.get(key.upper()) for key in found)
        return "\n\n---\n\n".join(dict.fromkeys(filter(None, texts)))


def _first_filled(fields: dict[str, Any], names: Iterable[str]) -> str:
    """Give the first of these fields that is not empty, as text."""
    values = (fields[name] for name in names if fields.get(name) not in (None, ""))
    return str(next(values, "")).replace("\r\n", "\n").strip()
