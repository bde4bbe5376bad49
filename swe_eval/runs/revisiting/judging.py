"""`analyze --judge`: asking a model about each failure, once."""

import hashlib
import logging

import orjson

from swe_eval.analysis.opinion import Opinion, question_about, read_answer
from swe_eval.errors import InfrastructureError
from swe_eval.runs.adviser import Adviser
from swe_eval.runs.stored.folder import AttemptFolder, RunFolder
from swe_eval.runs.stored.records import TaskRecord
from swe_eval.runs.stored.results import case_of

log = logging.getLogger(__name__)


def give_opinion(judge: Adviser, run: RunFolder, task: TaskRecord, attempt: AttemptFolder) -> None:
    messages, stored = question_about(case_of(run, task, attempt)), attempt.opinions()
    digest = hashlib.sha256(orjson.dumps(messages)).hexdigest()[:16]
    if any(o.category and (o.model, o.question) == (judge.name, digest) for o in stored):
        return
    reply = judge.ask(messages, task.id, attempt.number)
    category, reason = read_answer(reply.text)
    answer = {"category": category, "reason": reason, "cost_usd": reply.cost_usd}
    opinion = Opinion.model_validate({"model": judge.name, "question": digest} | answer)
    attempt.save_opinions([*stored, opinion])
    if not category:
        raise InfrastructureError(f"The judge named no category: {reason[:200]!r}")
    log.info("%s #%d: the judge says %s.", task.id, attempt.number, category)
