"""`analyze --judge`: asking a model about each failure, once."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

import orjson

from swe_eval.analysis.opinion import Opinion, question_about, read_answer
from swe_eval.brake import Brake
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.models.endpoint import Endpoint
from swe_eval.models.gate import Gate
from swe_eval.models.live import LiveModel
from swe_eval.models.model import Model, Question, Stopped
from swe_eval.runs.configuration import REPLAY, profile_for
from swe_eval.runs.folder import AttemptFolder, RunFolder
from swe_eval.runs.records import TaskRecord
from swe_eval.runs.results import case_of
from swe_eval.runs.spending import MeteredModel, Spending
from swe_eval.trajectory.events import Start

log = logging.getLogger(__name__)

REQUEST_SECONDS = 600
RETRIES = 3


@dataclass(frozen=True)
class Judge:
    run: RunFolder
    name: str
    model: Model

    @classmethod
    def hire(
        cls,
        run: RunFolder,
        brake: Brake,
        name: str,
        api_base: str | None,
        price: str | None,
        budget: float | None,
        profiles: Path | None,
    ) -> "Judge":
        if name.startswith(REPLAY):
            raise InputError("--judge: a recording cannot judge. Name a model or a profile.")
        profile = profile_for(name, profiles, api_base, price)
        effort = {"reasoning_effort": profile.reasoning_effort} if profile.reasoning_effort else {}
        endpoint = Endpoint(profile, effort, REQUEST_SECONDS, brake.cancel)
        live = LiveModel(endpoint, Gate(brake, profile.requests_per_minute, 0), brake, RETRIES)
        return cls(run, name, MeteredModel(live, Spending(brake, budget)))

    def give_opinion(self, task: TaskRecord, attempt: AttemptFolder) -> None:
        messages, stored = question_about(case_of(self.run, task, attempt)), attempt.opinions()
        asked = orjson.dumps(messages)
        digest = hashlib.sha256(asked).hexdigest()[:16]
        if any(o.category and (o.model, o.question) == (self.name, digest) for o in stored):
            return
        start = Start(
            task_id=task.id, attempt=attempt.number, system_prompt="", task_prompt="", tools=[]
        )
        try:
            reply = self.model.reply(Question(start, 1, lambda: orjson.loads(asked), [], 0))
        except Stopped as stopped:
            raise InfrastructureError(f"The judge gave no answer. {stopped}") from None
        category, reason = read_answer(reply.text)
        answer = {"category": category, "reason": reason, "cost_usd": reply.cost_usd}
        opinion = Opinion.model_validate({"model": self.name, "question": digest} | answer)
        attempt.save_opinions([*stored, opinion])
        if not category:
            raise InfrastructureError(f"The judge named no category: {reason[:200]!r}")
        log.info("%s #%d: the judge says %s.", task.id, attempt.number, category)
