"""A live model that is asked single questions, with no tools and no sandbox."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.models.base import ModelRequest, Stopped
from swe_eval.models.cost import CostTracker, MeteredModel
from swe_eval.models.endpoint import Endpoint
from swe_eval.models.live import LiveModel, RateLimiter
from swe_eval.models.profiles import Profile
from swe_eval.runner.run import profile_for
from swe_eval.store.records import REPLAY
from swe_eval.trajectory.events import ExtraRequest, Message, Reply, Start
from swe_eval.util.stopping import StopSignal

REQUEST_SECONDS = 600
RETRIES = 3


@dataclass(frozen=True)
class Adviser:
    name: str
    model: MeteredModel
    profile: Profile
    parameters: dict[str, Any]

    @classmethod
    def hire(
        cls,
        option: str,
        name: str,
        stop_signal: StopSignal,
        api_base: str | None,
        price: str | None,
        budget: float | None,
        profiles: Path | None,
        parameters: Mapping[str, Any] | None = None,
        outage_minutes: float = 0,
    ) -> Self:
        if name.startswith(REPLAY):
            raise InputError(f"{option}: a recording cannot answer. Name a model or a profile.")
        profile = profile_for(name, profiles, api_base, price)
        effort = {"reasoning_effort": profile.reasoning_effort} if profile.reasoning_effort else {}
        sent = {**effort, **(parameters or {})}
        endpoint = Endpoint(profile, sent, REQUEST_SECONDS, stop_signal.cancel)
        limiter = RateLimiter(stop_signal, profile.requests_per_minute, 60 * outage_minutes)
        live = LiveModel(endpoint, limiter, stop_signal, RETRIES)
        return cls(name, MeteredModel(live, CostTracker(stop_signal, budget)), profile, sent)

    @property
    def spent(self) -> float | None:
        return self.model.costs.total

    def ask(
        self,
        messages: list[Message],
        task_id: str,
        attempt: int = 1,
        charge: Callable[[ExtraRequest], None] = lambda _: None,
    ) -> Reply:
        """Ask one question. `charge` is told of each other request that was made on the way."""
        start = Start(task_id=task_id, attempt=attempt, system_prompt="", task_prompt="", tools=[])
        try:
            question = ModelRequest(
                start, 1, lambda: deepcopy(messages), [], 0, is_from_attempt=False, charge=charge
            )
            return self.model.reply(question)
        except Stopped as stopped:
            raise InfrastructureError(f"{self.name} gave no answer. {stopped}") from None
