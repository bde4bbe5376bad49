"""What a path in a repository is for, going by its name."""

import os
import re
from functools import lru_cache

ROOT = "/testbed"

_TEST = re.compile(
    r"(^|/)(tests|__(tests|snapshots|fixtures)__|testdata|src/test)/|^(test|testing|spec)/"
    r"|/(test|spec)/.*\.([cm]?[jt]sx?|rb)$"  # there, Python and Go also keep source
    r"|^tests?\.[cm]?[jt]s$|\.test-d\.ts$|(^|[/_])tests\.rs$"
    r"|(^|/)(test_[^/]*|[^/]*_tests?|tests|conftest)\.py$|_test\.go$|\.(test|spec)\.[cm]?[jt]sx?$"
)
_PROSE = re.compile(
    r"^(docs?|changelog(\.d)?|changes|news(fragments)?|releasenotes)/|\.(md|rst|txt|adoc)$"
    r"|(^|/)(CHANGE(S|LOG)|NEWS|HISTORY|AUTHORS|CONTRIBUTORS|README|LICENSE|\.mailmap)$"
)
_PYTEST_CONFIGS = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
_AUTOLOADED = ("conftest", "sitecustomize", "usercustomize")
_OTHER_CONTROL = re.compile(
    r"(^|/)((jest|babel|vitest|vite|ava|node)\.(config|workspace)\.[\w.]+|go\.(sum|work(\.sum)?)"
    r"|\.(babelrc|swcrc|mocharc|npmrc|taprc|pnp)(\.[\w.]+)?)$|(^|/)(node_modules|__mocks__)(/|$)"
)
_PROGRAM_TEXT = re.compile(
    r"\.(py[ix]?|pxd|go|rs|java|kt|scala|groovy|rb|php|cs|swift|exs?|dart|p[lm]|lua|vue|svelte"
    r"|[ch](pp|xx)?|cc|hh|mm?)$"
)
PACKAGING = {"setup.py", "pyproject.toml", "tox.ini"}  # which SWE-bench's setup may change
IMPORTABLE = (".py", ".so", ".pyc")


def is_test(path: str, workdir: str = ".") -> bool:
    """Tell whether a path is of a test, or of its helpers and data.

    Some names, such as test/, count only at the top of a project, which is `workdir` in a monorepo.
    """
    return bool(_TEST.search(path.removeprefix(f"{workdir}/")))


@lru_cache(maxsize=1024)  # its patterns are slow, and an attempt names a file again and again
def is_source(path: str, workdir: str = ".") -> bool:
    """Tell whether a path is neither a test nor documentation."""
    return not (is_test(path, workdir) or _PROSE.search(path.removeprefix(f"{workdir}/")))


def is_inside(path: str, folder: str) -> bool:
    """Tell whether a path is under a folder. Both start at the tree's root, which is "."."""
    return folder == "." or path.startswith(f"{folder}/")


def is_program_text(path: str) -> bool:
    """Tell whether a file is written in a programming language, and so is not data."""
    return is_script(path) or bool(_PROGRAM_TEXT.search(path))


def controls_runner(path: str) -> bool:
    """Tell whether Python or pytest loads a file unasked."""
    *folders, name = path.split("/")
    return (
        name in _PYTEST_CONFIGS
        or name.endswith(".pyc")
        or (name.partition(".")[0] in _AUTOLOADED and name.endswith((*IMPORTABLE, *_AUTOLOADED)))
        or any(folder in _AUTOLOADED for folder in folders)
        # pytest loads plugins from the entry points of any distribution on the path.
        or any(part.lower().endswith((".dist-info", ".egg-info")) for part in (*folders, name))
    )


def controls_other_runner(path: str) -> bool:
    """Tell whether Go, node or one of node's test runners loads a file unasked."""
    return bool(_OTHER_CONTROL.search(path))


def is_script(path: str) -> bool:
    """Tell whether a file is JavaScript or TypeScript."""
    return bool(re.search(r"\.[cm]?[jt]sx?$", path))


def storable(path: str) -> str:
    """Give a path in a form that JSON can hold, even if its name is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")
