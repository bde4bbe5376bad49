# The public API. Every later release keeps these names, and what they take and give.

from .agents.handles import Model as Model
from .agents.handles import Sandbox as Sandbox
from .authoring.disguise.disguise import disguise as disguise
from .authoring.mine.mine import mine as mine
from .authoring.validate import validate as validate
from .errors import ContextOverflow as ContextOverflow
from .errors import InfrastructureError as InfrastructureError
from .errors import InputError as InputError
from .errors import ToolError as ToolError
from .probes.probe import probe as probe
from .report.compare.compare import compare as compare
from .report.compare.leaderboard import leaderboard as leaderboard
from .report.export import export as export
from .report.memorization.evidence import read_probes as read_probes
from .report.report import Report as Report
from .report.report import read_report as read_report
from .report.writing import write_comparison as write_comparison
from .report.writing import write_report as write_report
from .runner.analyze import analyze as analyze
from .runner.cache import clean as clean
from .runner.cache import prepare as prepare
from .runner.grade import grade as grade
from .runner.import_run import import_run as import_run
from .runner.reopen import tasks_from as tasks_from
from .runner.replay import execute_again as execute_again
from .runner.run import run as run
from .tasks.load import load_tasks as load_tasks
from .tasks.task import Task as Task

__version__: str
