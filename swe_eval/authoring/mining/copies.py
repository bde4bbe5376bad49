"""Later releases of the project that came with the image, or as another package's dependency."""

import os
import re
import shlex
import threading
from collections import defaultdict

from swe_eval.analysis.distinctive import distinctive_lines
from swe_eval.authoring.mining.drops import Dropped, Reason
from swe_eval.authoring.mining.history import Candidate
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.sandbox import Sandbox
from swe_eval.sandbox.trees import Trees
from swe_eval.tasks.paths import storable

MAX_COPIES = 50
_MANIFEST = re.compile(
    r"setup\.(py|cfg)|pyproject\.toml|requirements.*\.txt|package\.json|go\.mod|[^/]*[.-]lock\b.*"
)


class Copies:
    def __init__(self, project: str) -> None:
        self._project, self._lock = project.partition(".")[0], threading.Lock()
        self._listings: dict[str, dict[str, list[str]]] = {}

    def list_once(self, environment: Environment, trees: Trees) -> None:
        """Environments with the same dependencies have the same files outside the tree."""
        with self._lock:
            if (key := _dependencies(environment, trees)) in self._listings:
                return
            names = " -o ".join(f"-name '*.{kind}'" for kind in ("py", "go", "*js", "ts"))
            with environment.sandbox(network=False) as box:
                where = f"{shlex.join(box.saved_folders)} -xdev -type f"
                found = os.fsdecode(box.chore(f"find {where} '(' {names} ')' -print0; true"))
            listing = self._listings[key] = defaultdict(list)
            for path in found.split("\0"):
                if "/node_modules/" in path or not path.startswith(f"{box.root}/"):
                    listing[_ending(path)].append(path)

    def require_none(
        self, environment: Environment, trees: Trees, sandbox: Sandbox, candidate: Candidate
    ) -> None:
        listing = self._listings[_dependencies(environment, trees)]
        endings = (_ending(f"{self._project}/{path}") for path in candidate.code)
        if not (paths := [path for ending in endings for path in listing.get(ending, ())]):
            return
        known = trees.entries(environment.snapshot)
        old = trees.contents([known[path] for path in candidate.code if path in known])
        fix = distinctive_lines(candidate.gold_patch) - _lines(b"\n".join(old))
        for path in paths[:MAX_COPIES] if fix else ():
            there = _lines(sandbox.chore(f"cat {shlex.quote(path)}; true"))
            if 2 * len(fix & there) >= len(fix):
                raise Dropped(Reason.LEAKED, storable(path))


def _dependencies(environment: Environment, trees: Trees) -> str:
    """A commit's own setup may install from these files as well."""
    setup, entries = environment.task.spec.setup, trees.entries(environment.snapshot)
    manifests = [entry for path, entry in entries.items() if setup and _MANIFEST.fullmatch(path)]
    return repr((environment.base, environment.layer, setup, manifests))


def _ending(path: str) -> str:
    return "/".join(path.split("/")[-2:])


def _lines(content: bytes) -> set[str]:
    return set(map(str.strip, content.decode(errors="replace").splitlines()))
