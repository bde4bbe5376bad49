"""What a project's own files say of how to install and test it. None of its code is run."""

import ast
import configparser
import json
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from swe_eval.patch.git_objects import Entry, GitObjectStore
from swe_eval.util.grammars import parse_with_ast

# The N of Python 3.N.
OLDEST_PYTHON = 8
NEWEST_PYTHON = 13
_YEAR_LESS_PYTHON = 2013  # 3.12 came out in October 2023, and is chosen for 2025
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


OLDEST_GO = 22  # Go 1.N
USUAL_NODE = 22
_INSTALLS = {  # by lock file
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
    "yarn.lock": "yarn install --frozen-lockfile",
    "pnpm-lock.yaml": "corepack pnpm install --frozen-lockfile",
}
_COMMANDS = {
    "vitest": 'vitest run --bail=0 --reporter=default --reporter=junit --outputFile="$JUNIT_XML"',
    "mocha": 'mocha --no-bail --exit --reporter xunit --reporter-option output="$JUNIT_XML"',
}
# Options of the test script that load code or turn a feature on.
_LOADING = re.compile(r"(?<!\S)(--(?:import|require|loader|ui|config)|-r)[= ]([\w@./-]+)")
_FEATURE = re.compile(r"--experimental-(?!test-coverage|loader)[\w-]+")


@dataclass(frozen=True)
class ProjectFiles:
    """A project's files at one commit, and the date of the fix that is mined."""

    trees: GitObjectStore
    commit: str
    written: date

    @property
    def files(self) -> Mapping[str, Entry]:
        return self.trees.entries(self.commit)

    def text(self, path: str) -> str:
        """Read a file. It is empty if there is no such file."""
        if path not in self.files:
            return ""
        return self.trees.contents([self.files[path]])[0].decode("utf-8-sig", "replace")


@dataclass(frozen=True)
class Proposal:
    """How to build and test a project. Its fields are those of task.yaml."""

    image: str
    runner: str
    shared_files: list[str] = field(default_factory=list)
    shared_setup: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    test_args: list[str] = field(default_factory=list)
    test_command: str | None = None


def propose_python(project: ProjectFiles) -> Proposal:
    """Propose an image and a setup for a Python project.

    The project's own install has the last word, so a requirement that is missed costs time.
    """
    pyproject = _parse_toml(project.text("pyproject.toml"))
    needs, extras = _read_requirements(project, pyproject)
    wanted = [name for name in _FOR_TESTS if name in extras]
    for_tests = [need for name in wanted for need in _strings(extras[name])] + _read_test_groups(
        pyproject
    )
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
    image = f"python:3.{_choose_python(project, settings)}{'' if needs_git else '-slim'}"
    shared = shlex.join(["pip", "install", *sorted(plain | {"pytest"})])
    return Proposal(image, "pytest", shared_setup=[shared], setup=setup, env=env)


def _choose_python(project: ProjectFiles, settings: str) -> int:
    """Choose the N of Python 3.N: the project's own, or that of the October before last."""
    if chosen := re.match(r"3\.(\d\d?)\b", project.text(".python-version")):
        return int(chosen[1])
    least = re.search(r"(requires-python|python_requires)\W+?>= *3\.(\d\d?)\b", settings)
    required = int(least[2]) if least else 0
    of_its_time = min(project.written.year - _YEAR_LESS_PYTHON, NEWEST_PYTHON)
    return max(of_its_time, required, OLDEST_PYTHON)


def _read_requirements(
    project: ProjectFiles, pyproject: dict[str, Any]
) -> tuple[list[str], dict[str, Any]]:
    """Read a project's requirements and its extras."""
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
        if isinstance(more, dict):
            extras |= more
    return needs, extras


def _read_test_groups(pyproject: dict[str, Any]) -> list[str]:
    """Read the requirements for tests from pyproject.toml's dependency groups.

    Of a group for all development, such as Poetry's, only pytest's plugins are taken.
    """
    groups = _at(pyproject, "dependency-groups")
    poetry = _at(pyproject, "tool", "poetry")
    needs = []
    general = _strings(_at(groups, "dev")) + _strings(_at(poetry, "dev-dependencies"))
    general += _strings(_at(poetry, "group", "dev", "dependencies"))
    general += _strings(_at(pyproject, "project", "optional-dependencies", "dev"))
    for name in _FOR_TESTS:
        needs += _strings(_at(groups, name)) + _strings(_at(poetry, "group", name, "dependencies"))
    return needs + [need for need in general if need.startswith(("pytest", "hypothesis"))]


def _requirement_files(project: ProjectFiles, *, has_others: bool) -> list[str]:
    """List the files of requirements to install.

    One for all development is a last resort, since it is mostly linters and tools for docs.
    """
    found = filter(None, map(_REQUIREMENTS.fullmatch, project.files))
    kinds = {match[0]: match["after"] or match["before"] or "" for match in found}
    has_others = has_others or any(kind.startswith("test") for kind in kinds.values())
    return [path for path, kind in kinds.items() if kind != "dev" or not has_others]


def _setup_arguments(source: str) -> Iterator[tuple[str, Any]]:
    """Yield the keyword arguments in setup.py that are literals, or the names of literals."""
    with suppress(RecursionError):
        nodes = list(ast.walk(parse_python(source) or ast.Pass()))
        named = {ast.unparse(n.targets[0]): n.value for n in nodes if isinstance(n, ast.Assign)}
        for node in nodes:
            if isinstance(node, ast.keyword) and node.arg:
                with suppress(ValueError, TypeError):
                    yield node.arg, ast.literal_eval(named.get(ast.unparse(node.value), node.value))


def parse_python(source: str | bytes) -> ast.Module | None:
    """Parse some code. None if it is not Python, as this Python reads it."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return parse_with_ast(source)
    return None


def _parse_toml(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return tomllib.loads(text)
    return {}


def _at(value: Any, *keys: str) -> Any:
    """Look up nested keys. None if one is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _strings(value: Any) -> list[str]:
    """Give the strings in a collection, or the lines of a text."""
    items = value.splitlines() if isinstance(value, str) else value
    is_collection = isinstance(items, list | tuple | dict)
    return [item.strip() for item in items if isinstance(item, str)] if is_collection else []


def propose_go(project: ProjectFiles) -> Proposal:
    """Propose an image and a setup for a Go module."""
    module = project.text("go.mod")
    version = re.search(r"^go 1\.(\d{1,3})\b", module, re.MULTILINE)
    image = f"golang:1.{max(int(version[1]) if version else 0, OLDEST_GO)}"
    # Each grading starts from the image, so what is not compiled here is compiled every time.
    shared = ["go build testing"]
    setup = []
    files = []
    if "require" in module and "vendor/modules.txt" not in project.files:
        if re.search(r"=>\s*\.", module):  # a module is replaced by a folder of the project's
            setup.append("go mod download")
        else:
            shared.append("go mod download")
            files = ["go.mod", "go.sum"]
    return Proposal(image, "go", files, shared, [*setup, "go build ./... || true"])


def propose_script(project: ProjectFiles, tests: str, runner: str | None) -> Proposal | None:
    """Propose an image, a setup and a runner for JavaScript, if its test tool is known.

    `tests` is the text of the tests that the commit adds to.
    """
    package = _parse_object(project.text("package.json"))
    script = str(_table(package, "scripts").get("test", ""))
    needs = _table(package, "devDependencies") | _table(package, "dependencies")
    named = re.findall(r"\b(jest|vitest|mocha)\b", script)
    named += [name for name in ("vitest", "jest", "mocha") if name in needs]
    tool = runner or ("node" if "node:test" in tests else next(iter(named), None))
    if not tool:
        return None
    version = _choose_node(project, package)
    fields: dict[str, Any] = _propose_installation(project, package) if needs else {}
    own = next((part for part in re.split(r"[;&|]", script) if tool in part), "")
    options = [word for found in _LOADING.findall(own) for word in found]
    if tool in _COMMANDS:
        command = " ".join([_COMMANDS[tool], *map(shlex.quote, options), '"$@"'])
        return Proposal(f"node:{version}", "junit", test_command=command, **fields)
    if tool == "node":
        options += _FEATURE.findall(own)
    elif "--experimental-vm-modules" in script:
        fields["env"] = {"NODE_OPTIONS": "--experimental-vm-modules"}
    return Proposal(f"node:{version}", tool, test_args=options, **fields)


def _choose_node(project: ProjectFiles, package: dict[str, Any]) -> int:
    """Choose Node's major version: the project's own, or else the usual one if that is enough."""
    if chosen := re.match(r"v?(\d\d)\b", project.text(".nvmrc") or project.text(".node-version")):
        return int(chosen[1])
    least = re.match(r"\D*(\d\d)", str(_table(package, "engines").get("node", "")))
    return max(int(least[1]), USUAL_NODE) if least else USUAL_NODE


def _propose_installation(project: ProjectFiles, package: dict[str, Any]) -> dict[str, list[str]]:
    """Give the fields of a Proposal that install a package's dependencies."""
    lock = next((name for name in _INSTALLS if name in project.files), "")
    command = _INSTALLS.get(lock, "npm install --no-package-lock")
    is_linked = re.search(r'"(file|link|workspace):', json.dumps(package))
    if is_linked or "workspaces" in package or "pnpm-workspace.yaml" in project.files:
        return {"setup": [command]}
    files = [name for name in ("package.json", lock, ".npmrc") if name in project.files]
    # The project's own scripts would look for its source, which a shared layer never has.
    return {"shared_files": files, "shared_setup": [f"{command} --ignore-scripts"]}


def _parse_object(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if isinstance(value, dict):
            return value
    return {}


def _table(package: dict[str, Any], key: str) -> dict[str, Any]:
    value = package.get(key)
    return value if isinstance(value, dict) else {}
