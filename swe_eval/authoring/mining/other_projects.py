"""What go.mod and package.json say of how a project is tested."""

import json
import re
import shlex
from contextlib import suppress
from typing import Any

from swe_eval.authoring.mining.project import Project, Proposal

OLDEST_GO, USUAL_NODE = 22, 22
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


def propose_go(project: Project) -> Proposal:
    module = project.text("go.mod")
    version = re.search(r"^go 1\.(\d{1,3})\b", module, re.MULTILINE)
    image = f"golang:1.{max(int(version[1]) if version else 0, OLDEST_GO)}"
    # Each grading starts from the image, so what is not compiled here is compiled every time.
    shared, setup = ["go build testing"], list[str]()
    if "require" in module and "vendor/modules.txt" not in project.files:
        (setup if re.search(r"=>\s*\.", module) else shared).append("go mod download")
    files = ["go.mod", "go.sum"] if len(shared) > 1 else []
    return Proposal(image, "go", files, shared, [*setup, "go build ./... || true"])


def propose_script(project: Project, tests: str, runner: str | None) -> Proposal | None:
    """`tests` is the text of the tests that the commit adds to."""
    package = _object(project.text("package.json"))
    script = str(_table(package, "scripts").get("test", ""))
    needs = _table(package, "devDependencies") | _table(package, "dependencies")
    named = re.findall(r"\b(jest|vitest|mocha)\b", script)
    named += [name for name in ("vitest", "jest", "mocha") if name in needs]
    tool = runner or ("node" if "node:test" in tests else next(iter(named), None))
    if not tool:
        return None
    chosen = re.match(r"v?(\d\d)\b", project.text(".nvmrc") or project.text(".node-version"))
    least = re.match(r"\D*(\d\d)", str(_table(package, "engines").get("node", "")))
    version = int(chosen[1]) if chosen else max(int(least[1]) if least else 0, USUAL_NODE)
    fields: dict[str, Any] = _installation(project, package) if needs else {}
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


def _installation(project: Project, package: dict[str, Any]) -> dict[str, list[str]]:
    lock = next((name for name in _INSTALLS if name in project.files), "")
    command = _INSTALLS.get(lock, "npm install --no-package-lock")
    is_linked = re.search(r'"(file|link|workspace):', json.dumps(package))
    if is_linked or "workspaces" in package or "pnpm-workspace.yaml" in project.files:
        return {"setup": [command]}
    files = [name for name in ("package.json", lock, ".npmrc") if name in project.files]
    # The project's own scripts would look for its source, which a shared layer never has.
    return {"shared_files": files, "shared_setup": [f"{command} --ignore-scripts"]}


def _object(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}


def _table(package: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := package.get(key), dict) else {}
