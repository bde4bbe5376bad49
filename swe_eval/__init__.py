"""Evaluate LLM agents on bug fixing. The names in __all__ are the API; the modules are private."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from swe_eval.errors import ContextOverflow, InputError, ToolError

if TYPE_CHECKING:
    from swe_eval.agent.handles import Model, Sandbox
    from swe_eval.authoring.disguising.disguise import disguise
    from swe_eval.authoring.mining.mine import mine
    from swe_eval.authoring.validate import validate
    from swe_eval.probes.probe import probe
    from swe_eval.report.comparing.compare import compare
    from swe_eval.report.comparing.leaderboard import leaderboard
    from swe_eval.report.export import export
    from swe_eval.report.memorization.evidence import read_probes
    from swe_eval.report.report import read_report
    from swe_eval.report.writing import write_comparison, write_report
    from swe_eval.runs.again import execute_again
    from swe_eval.runs.analyzing import analyze
    from swe_eval.runs.clean import clean
    from swe_eval.runs.grade import grade
    from swe_eval.runs.importing import import_run
    from swe_eval.runs.prepare import prepare
    from swe_eval.runs.recall import tasks_from
    from swe_eval.runs.run import run
    from swe_eval.tasks.load import load_tasks

__all__ = [
    "ContextOverflow",
    "InputError",
    "Model",
    "Sandbox",
    "ToolError",
    "analyze",
    "clean",
    "compare",
    "disguise",
    "execute_again",
    "export",
    "grade",
    "import_run",
    "leaderboard",
    "load_tasks",
    "mine",
    "prepare",
    "probe",
    "read_probes",
    "read_report",
    "run",
    "tasks_from",
    "validate",
    "write_comparison",
    "write_report",
]

# Imported on first use, so that --help does not wait for git, Docker and the rest.
_HOMES = {
    "Model": "agent.handles",
    "Sandbox": "agent.handles",
    "analyze": "runs.analyzing",
    "clean": "runs.clean",
    "compare": "report.comparing.compare",
    "leaderboard": "report.comparing.leaderboard",
    "disguise": "authoring.disguising.disguise",
    "execute_again": "runs.again",
    "export": "report.export",
    "grade": "runs.grade",
    "import_run": "runs.importing",
    "load_tasks": "tasks.load",
    "mine": "authoring.mining.mine",
    "prepare": "runs.prepare",
    "probe": "probes.probe",
    "read_probes": "report.memorization.evidence",
    "read_report": "report.report",
    "run": "runs.run",
    "tasks_from": "runs.recall",
    "validate": "authoring.validate",
    "write_comparison": "report.writing",
    "write_report": "report.writing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'swe_eval' has no attribute '{name}'")
    return getattr(import_module(f"swe_eval.{_HOMES[name]}"), name)
