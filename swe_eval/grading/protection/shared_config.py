"""Putting back only the runner's section of a file that configures other things too."""

import json
import posixpath
import re
import tomllib
from typing import Any

import tomlkit

TOOL_KEYS = ("jest", "mocha", "vitest", "babel", "ava", "tap")
# A package can import itself by its name, and so stand in for an assertion library.
_PACKAGE_KEYS = ("name", "scripts", "config", *TOOL_KEYS)
_GO_VERSION = re.compile(r"^go[ \t]+[\w.]+[ \t]*$", re.MULTILINE)
_PYTEST_HEADER = re.compile(r"\W*\[\s*(tool:)?pytest\s*[\]#;]")


def with_reference_section(name: str, submitted: bytes, reference: bytes) -> bytes:
    """`submitted` with the reference's section; the whole reference if it cannot be parsed."""
    merges = {".toml": _merge_toml, ".json": _merge_package, ".mod": _merge_go_mod}
    merge = merges.get(posixpath.splitext(name)[1], _merge_ini)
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


def _merge_package(submitted: str, reference: str) -> str:
    given, wanted = json.loads(submitted), json.loads(reference or "{}")
    if all(given.get(key) == wanted.get(key) for key in _PACKAGE_KEYS):
        return submitted
    merged = {key: value for key, value in given.items() if key not in _PACKAGE_KEYS}
    return json.dumps(merged | {key: wanted[key] for key in _PACKAGE_KEYS if key in wanted})


def _merge_go_mod(submitted: str, reference: str) -> str:
    """A fix may need a newer language. The rest says which code the tests are built from."""
    version = _GO_VERSION.search(submitted)
    return _GO_VERSION.sub(version[0], reference) if version else reference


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
