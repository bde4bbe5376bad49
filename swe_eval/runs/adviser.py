"""A live model that is asked single questions, with no tools and no sandbox."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from swe_eval.brake import Brake
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.models.endpoint import Endpoint
from swe_eval.models.gate import Gate
from swe_eval.models.live import LiveModel
from swe_eval.models.model import Question, Stopped
from swe_eval.runs.configuration import REPLAY, profile_for
from swe_eval.runs.spending import MeteredModel, Spending
from swe_eval.trajectory.events import Message, Reply, Start

REQUEST_SECONDS = 600
RETRIES = 3


@dataclass(frozen=True)
class Adviser:
    name: str
    model: MeteredModel

    @classmethod
    def hire(
        cls,
        option: str,
        name: str,
        brake: Brake,
        api_base: str | None,
        price: str | None,
        budget: float | None,
        profiles: Path | None,
    ) -> Self:
        if name.startswith(REPLAY):
            raise InputError(f"{option}: a recording cannot answer. Name a model or a profile.")
        profile = profile_for(name, profiles, api_base, price)
        effort = {"reasoning_effort": profile.reasoning_effort} if profile.reasoning_effort else {}
        endpoint = Endpoint(profile, effort, REQUEST_SECONDS, brake.cancel)
        live = LiveModel(endpoint, Gate(brake, profile.requests_per_minute, 0), brake, RETRIES)
        return cls(name, MeteredModel(live, Spending(brake, budget)))

    @property
    def spent(self) -> float | None:
        return self.model.spending.total

    def ask(self, messages: list[Message], task_id: str, attempt: int = 1) -> Reply:
        start = Start(task_id=task_id, attempt=attempt, system_prompt="", task_prompt="", tools=[])
        try:
            return self.model.reply(Question(start, 1, lambda: deepcopy(messages), [], 0))
        except Stopped as stopped:
            raise InfrastructureError(f"{self.name} gave no answer. {stopped}") from None
