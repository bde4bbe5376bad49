# The public API. Every later release keeps these names, and what they take and give.

from .agents.handles import Model as Model
from .agents.handles import Sandbox as Sandbox
from .api import analyze as analyze
from .api import audit as audit
from .api import disguise as disguise
from .api import execute_again as execute_again
from .api import export_tasks as export_tasks
from .api import grade as grade
from .api import mine as mine
from .api import prepare as prepare
from .api import probe as probe
from .api import run as run
from .api import run_matrix as run_matrix
from .api import validate as validate
from .errors import ContextOverflow as ContextOverflow
from .errors import InfrastructureError as InfrastructureError
from .errors import InputError as InputError
from .errors import PullLimited as PullLimited
from .errors import ToolError as ToolError
from .report.compare.compare import compare as compare
from .report.compare.leaderboard import leaderboard as leaderboard
from .report.compare.writing import write_comparison as write_comparison
from .report.export import export as export
from .report.memorization.evidence import read_probes as read_probes
from .report.report import Report as Report
from .report.report import read_report as read_report
from .report.search.search import search as search
from .report.writing import write_report as write_report
from .runner.cache import clean as clean
from .runner.import_run import import_run as import_run
from .runner.stored_tasks import tasks_from as tasks_from
from .store.note_taking import add_note as add_note
from .store.note_taking import read_notes as read_notes
from .store.note_taking import remove_note as remove_note
from .store.note_taking import withdraw_correction as withdraw_correction
from .tasks.load import load_tasks as load_tasks
from .tasks.task import Task as Task
from .util.progress import Observer as Observer
from .util.progress import Progress as Progress

__version__: str
