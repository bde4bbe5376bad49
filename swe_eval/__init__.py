"""Evaluate LLM agents on bug fixing. The names in __all__ are the API; the modules are private."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from swe_eval.errors import InputError

if TYPE_CHECKING:
    from swe_eval.authoring.validate import validate
    from swe_eval.report.export import export
    from swe_eval.report.report import read_report
    from swe_eval.runs.clean import clean
    from swe_eval.runs.grade import grade
    from swe_eval.runs.importing import import_run
    from swe_eval.runs.prepare import prepare
    from swe_eval.runs.results import analyze
    from swe_eval.runs.run import run
    from swe_eval.tasks.load import load_tasks

__all__ = [
    "InputError",
    "analyze",
    "clean",
    "export",
    "grade",
    "import_run",
    "load_tasks",
    "prepare",
    "read_report",
    "run",
    "validate",
]

# Imported on first use, so that --help does not wait for git, Docker and the rest.
_HOMES = {
    "analyze": "runs.results",
    "clean": "runs.clean",
    "export": "report.export",
    "grade": "runs.grade",
    "import_run": "runs.importing",
    "load_tasks": "tasks.load",
    "prepare": "runs.prepare",
    "read_report": "report.report",
    "run": "runs.run",
    "validate": "authoring.validate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'swe_eval' has no attribute '{name}'")
    return getattr(import_module(f"swe_eval.{_HOMES[name]}"), name)
