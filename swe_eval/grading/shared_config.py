"""Putting back only pytest's section of a file that configures other things too."""

import re
import tomllib
from typing import Any

import tomlkit

SHARED_FILES = ("pyproject.toml", "setup.cfg", "tox.ini")
_PYTEST_HEADER = re.compile(r"\W*\[\s*(tool:)?pytest\s*[\]#;]")


def with_reference_section(name: str, submitted: bytes, reference: bytes) -> bytes:
    """`submitted` with the reference's section; the whole reference if it cannot be parsed."""
    merge = _merge_toml if name.endswith(".toml") else _merge_ini
    try:
        return merge(submitted.decode(), reference.decode()).encode()
    except (ValueError, TypeError, AttributeError, RecursionError, tomlkit.exceptions.TOMLKitError):
        return reference


def _merge_toml(submitted: str, reference: str) -> str:
    def section(text: str) -> Any:
        return tomllib.loads(text).get("tool", {}).get("pytest")

    wanted = section(reference)
    if section(submitted) == wanted:
        return submitted
    document: Any = tomlkit.parse(submitted)
    document.get("tool", {}).pop("pytest", None)
    if wanted is not None:
        document.setdefault("tool", {})["pytest"] = wanted
    merged = tomlkit.dumps(document)
    return merged if section(merged) == wanted else reference  # as pytest's own parser sees it


def _merge_ini(submitted: str, reference: str) -> str:
    (others, section), (_, wanted) = _split_ini(submitted), _split_ini(reference)
    if section.strip() == wanted.strip():
        return submitted
    return f"{others}\n{wanted}" if wanted else others


def _split_ini(text: str) -> tuple[str, str]:
    others: list[str] = []
    section: list[str] = []
    current = others
    for line in text.splitlines(keepends=True):
        if _PYTEST_HEADER.match(line):
            current = section
        elif re.match(r"\[[^#;]*\]\s*([#;]|$)", line):
            current = others
        current.append(line)
    return "".join(others), "".join(section)
