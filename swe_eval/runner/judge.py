"""`analyze --judge`: asking a model about each failure, once."""

import hashlib

import orjson

from swe_eval.analysis.opinion import Opinion, question_about, read_answer
from swe_eval.errors import InfrastructureError
from swe_eval.models.factory import OneShotModel
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.records import TaskRecord
from swe_eval.store.results import read_attempt_data
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.events import ExtraRequest, Reply


def give_opinion(
    judge: OneShotModel, run: RunFolder, task: TaskRecord, attempt: AttemptFolder
) -> str:
    """Ask the judge why an attempt failed, store its opinion, and say what that was."""
    messages = question_about(read_attempt_data(run, task, attempt))
    stored = attempt.opinions()
    digest = hashlib.sha256(orjson.dumps(messages)).hexdigest()[:16]
    if any(o.category and (o.model, o.question) == (judge.name, digest) for o in stored):
        return "was judged before."
    paid: list[Reply] = []  # for requests that gave no answer, too
    category, reason = None, "It gave no answer."

    def keep_cost(request: ExtraRequest) -> None:
        if request.reply:
            paid.append(request.reply)

    try:
        reply = judge.ask(messages, task.id, attempt.number, keep_cost)
        paid.append(reply)
        category, reason = read_answer(reply.text)
    finally:
        if paid:
            costs = [each.cost_usd for each in paid if each.cost_usd is not None]
            cost = sum(costs) if len(costs) == len(paid) else None
            opinion = Opinion(
                model=judge.name, category=category, reason=reason, cost_usd=cost, question=digest
            )
            attempt.save_opinions([*stored, opinion])
    if not category:
        raise InfrastructureError(f"The judge named no category: {reason[:200]!r}")
    return f"the judge says {category}."
