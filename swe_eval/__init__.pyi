# The public API. Every later release keeps these names, and what they take and give.

from .agent.handles import Model as Model
from .agent.handles import Sandbox as Sandbox
from .authoring.disguising.disguise import disguise as disguise
from .authoring.mining.mine import mine as mine
from .authoring.validate import validate as validate
from .errors import ContextOverflow as ContextOverflow
from .errors import InfrastructureError as InfrastructureError
from .errors import InputError as InputError
from .errors import ToolError as ToolError
from .probes.probe import probe as probe
from .report.comparing.compare import compare as compare
from .report.comparing.leaderboard import leaderboard as leaderboard
from .report.export import export as export
from .report.memorization.evidence import read_probes as read_probes
from .report.report import Report as Report
from .report.report import read_report as read_report
from .report.writing import write_comparison as write_comparison
from .report.writing import write_report as write_report
from .runs.clean import clean as clean
from .runs.grade import grade as grade
from .runs.importing.import_run import import_run as import_run
from .runs.prepare import prepare as prepare
from .runs.revisiting.analyzing import analyze as analyze
from .runs.revisiting.executing import execute_again as execute_again
from .runs.revisiting.stored_tasks import tasks_from as tasks_from
from .runs.run import run as run
from .tasks.load import load_tasks as load_tasks
from .tasks.task import Task as Task

__version__: str
