"""What a Python project's packaging says that it needs. None of the project's code is run."""

import ast
import configparser
import re
import shlex
import tomllib
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from swe_eval.authoring.mining.project import Project, Proposal

OLDEST, NEWEST = 8, 13  # Python 3.N
_FOR_TESTS = ("test", "tests", "testing")
_REQUIREMENTS = re.compile(
    r"(requirements(/|[-_.]))(?P<after>test(s|ing)?|dev|base|main)\.txt"
    r"|((?P<before>tests?|dev)[-_/])?requirements\.txt"
)
_PLAIN = re.compile(r"[A-Za-z0-9][\w.-]*\s*(\[[\w, .-]*\])?\s*([<>=!~;(][^@\\/]*)?")
# Leaving these out lets many more commits share their dependencies.
_NOT_FOR_TESTS = re.compile(
    r"(flake8[\w-]*|ruff|black|isort|pylint|pep8|pre.commit|tox|nox|invoke|twine|sphinx|coveralls)"
    r"(?![\w-])",
    re.IGNORECASE,
)
_PLUGINS = {
    "--cov": "pytest-cov",
    "--numprocesses": "pytest-xdist",
    "asyncio_mode": "pytest-asyncio",
}


def propose_python(project: Project) -> Proposal:
    """The project's own install has the last word, so a requirement that is missed costs time."""
    pyproject = _toml(project.text("pyproject.toml"))
    needs, extras = _declared(project, pyproject)
    wanted = [name for name in _FOR_TESTS if name in extras]
    for_tests = [need for name in wanted for need in _strings(extras[name])] + _of_groups(pyproject)
    setup = []
    for path in _requirement_files(project, has_others=bool(wanted or for_tests)):
        lines = [re.sub(r"(^|\s)#.*", "", x).strip() for x in project.text(path).splitlines()]
        for_tests += lines
        if not all(_PLAIN.fullmatch(line) for line in lines if line):
            setup.append(shlex.join(["pip", "install", "-r", path]))
    settings = "".join(map(project.text, ("pyproject.toml", "setup.cfg", "pytest.ini", "setup.py")))
    needs += [plugin for sign, plugin in _PLUGINS.items() if sign in settings]
    needs += [need for need in for_tests if not _NOT_FOR_TESTS.match(need)]
    own = str(_at(pyproject, "project", "name"))  # an extra may name it, for another extra
    plain = {n for n in needs if _PLAIN.fullmatch(n) and n.split("[")[0] != own}

    env = {}
    if "setup.py" in project.files or {"project", "build-system"} & pyproject.keys():
        setup.append(shlex.join(["pip", "install", "-e", f".[{wanted[0]}]" if wanted else "."]))
    elif any(path.startswith("src/") for path in project.files):
        env = {"PYTHONPATH": "src"}
    needs_git = re.search(r"setuptools[-_]scm|hatch-vcs|versioneer|\bpbr\b", settings)
    image = f"python:3.{_minor_version(project, settings)}{'' if needs_git else '-slim'}"
    shared = shlex.join(["pip", "install", *sorted(plain | {"pytest"})])
    return Proposal(image, "pytest", shared_setup=[shared], setup=setup, env=env)


def _minor_version(project: Project, settings: str) -> int:
    """The project's own choice, or else the Python of the October before last."""
    if chosen := re.match(r"3\.(\d\d?)\b", project.text(".python-version")):
        return int(chosen[1])
    least = re.search(r"(requires-python|python_requires)\W+?>= *3\.(\d\d?)\b", settings)
    return max(min(project.written.year - 2013, NEWEST), int(least[2]) if least else 0, OLDEST)


def _declared(project: Project, pyproject: dict[str, Any]) -> tuple[list[str], dict[str, Any]]:
    """Its requirements, and its extras."""
    config = configparser.RawConfigParser()
    with suppress(configparser.Error):
        config.read_string(project.text("setup.cfg"))
    arguments = dict(_setup_arguments(project.text("setup.py")))
    needs = _strings(_at(pyproject, "project", "dependencies"))
    needs += _strings(config.get("options", "install_requires", fallback=""))
    needs += _strings(arguments.get("install_requires")) + _strings(arguments.get("tests_require"))
    section = "options.extras_require"
    extras: dict[str, Any] = dict(config[section]) if section in config else {}
    for more in (
        arguments.get("extras_require"),
        _at(pyproject, "project", "optional-dependencies"),
    ):
        extras |= more if isinstance(more, dict) else {}
    return needs, extras


def _of_groups(pyproject: dict[str, Any]) -> list[str]:
    """Of a group for all development, such as Poetry's, only pytest's plugins are taken."""
    groups, poetry = _at(pyproject, "dependency-groups"), _at(pyproject, "tool", "poetry")
    needs, general = [], _strings(_at(groups, "dev")) + _strings(_at(poetry, "dev-dependencies"))
    general += _strings(_at(poetry, "group", "dev", "dependencies"))
    general += _strings(_at(pyproject, "project", "optional-dependencies", "dev"))
    for name in _FOR_TESTS:
        needs += _strings(_at(groups, name)) + _strings(_at(poetry, "group", name, "dependencies"))
    return needs + [need for need in general if need.startswith(("pytest", "hypothesis"))]


def _requirement_files(project: Project, *, has_others: bool) -> list[str]:
    """One for all development is a last resort, since it is mostly linters and tools for docs."""
    found = (match for path in project.files if (match := _REQUIREMENTS.fullmatch(path)))
    kinds = {match[0]: match["after"] or match["before"] or "" for match in found}
    has_others |= any(kind.startswith("test") for kind in kinds.values())
    return [path for path, kind in kinds.items() if kind != "dev" or not has_others]


def _setup_arguments(source: str) -> Iterator[tuple[str, Any]]:
    """Those that are literals, or the names of literals."""
    with (
        suppress(SyntaxError, ValueError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        nodes = list(ast.walk(ast.parse(source)))
        named = {ast.unparse(n.targets[0]): n.value for n in nodes if isinstance(n, ast.Assign)}
        for node in nodes:
            if isinstance(node, ast.keyword) and node.arg:
                with suppress(ValueError, TypeError):
                    yield node.arg, ast.literal_eval(named.get(ast.unparse(node.value), node.value))


def _toml(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return tomllib.loads(text)
    return {}


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _strings(value: Any) -> list[str]:
    items = value.splitlines() if isinstance(value, str) else value
    is_collection = isinstance(items, list | tuple | dict)
    return [item.strip() for item in items if isinstance(item, str)] if is_collection else []
