"""Making a live model from its name: for an agent, or to ask single questions of."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.models.base import ModelRequest, Stopped
from swe_eval.models.cost import Budget, CostTracker, MeteredModel
from swe_eval.models.endpoint import Endpoint
from swe_eval.models.live import LiveModel, RateLimiter
from swe_eval.models.profiles import REPLAY, Price, Profile, find_profile
from swe_eval.options import ModelOptions
from swe_eval.trajectory.events import ExtraRequest, Message, Reply, Start
from swe_eval.util.option_names import option
from swe_eval.util.stopping import StopSignal

# For single questions. An agent's are in its scaffold.
REQUEST_SECONDS = 600
RETRIES = 3


def resolve_profile(name: str, options: ModelOptions) -> Profile:
    """Find the model's profile, and replace its address and price with any that were given."""
    if name.startswith(REPLAY):
        profile = Profile(model=f"{REPLAY}{Path(name.removeprefix(REPLAY))}")
    else:
        profile = find_profile(name, options.profiles)
    if options.api_base:
        profile = profile.model_copy(update={"api_base": options.api_base})
    if options.price:
        profile = profile.model_copy(update={"price": Price.parse(options.price)})
    return profile


def create_limiters(
    profiles: Sequence[Profile], stop_signal: StopSignal, outage_minutes: float
) -> list[RateLimiter]:
    """Give each profile its limiter. Those that ask one model with one login share it.

    Each has a branch of `stop_signal`, so that one provider's trouble stops no other's runs.
    """
    logins = [(p.model, p.api_base, p.api_key_env, *sorted(p.headers.items())) for p in profiles]
    limiters = {}
    for login in set(logins):
        sharing = [p for p, own in zip(profiles, logins, strict=True) if own == login]
        per_minute = min(filter(None, (p.requests_per_minute for p in sharing)), default=None)
        prefix = f"{sharing[0].model}: " if len(sharing) < len(profiles) else ""
        limiters[login] = RateLimiter(stop_signal.branch(), per_minute, 60 * outage_minutes, prefix)
    return [limiters[login] for login in logins]


def create_model(
    profile: Profile,
    parameters: Mapping[str, Any],
    costs: CostTracker,
    limiter: RateLimiter,
    stop_signal: StopSignal,
    *,
    request_seconds: float = REQUEST_SECONDS,
    retries: int = RETRIES,
    prompt_caching: bool = False,
) -> tuple[MeteredModel, Endpoint]:
    """Build a live model whose requests are retried, kept to the rate limit and charged to `costs`.

    Also gives its endpoint, which knows the price and the window. Raises InputError for lack of a
    key.
    """
    endpoint = Endpoint(profile, parameters, request_seconds, stop_signal.cancel, prompt_caching)
    return MeteredModel(LiveModel(endpoint, limiter, stop_signal, retries), costs), endpoint


@dataclass(frozen=True)
class OneShotModel:
    """A live model that is asked single questions, with no tools and no sandbox."""

    name: str
    model: MeteredModel
    profile: Profile
    parameters: dict[str, Any]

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
        """Ask one question. `charge` is told of each other request that was made on the way.

        Raises InfrastructureError if no reply comes, with the model's `Stopped` as its cause.
        """
        start = Start(task_id=task_id, attempt=attempt, system_prompt="", task_prompt="", tools=[])
        request = ModelRequest(
            start, 1, lambda: deepcopy(messages), [], 0, is_from_attempt=False, charge=charge
        )
        try:
            return self.model.reply(request)
        except Stopped as stopped:
            raise InfrastructureError(f"{self.name} gave no answer. {stopped}") from stopped


def create_one_shot_model(
    name: str,
    options: ModelOptions,
    stop_signal: StopSignal,
    *,
    given_as: str = "model",
    parameters: Mapping[str, Any] | None = None,
    outage_minutes: float = 0,
) -> OneShotModel:
    """Build the live model `name`, which was given as the option `given_as`."""
    if name.startswith(REPLAY):
        raise InputError(
            f"{option(given_as)}: a recording cannot answer. Name a model or a profile."
        )
    profile = resolve_profile(name, options)
    effort = {"reasoning_effort": profile.reasoning_effort} if profile.reasoning_effort else {}
    sent = {**effort, **(parameters or {})}
    costs = CostTracker(stop_signal, Budget(stop_signal, options.budget))
    limiter = RateLimiter(stop_signal, profile.requests_per_minute, 60 * outage_minutes)
    model, _ = create_model(profile, sent, costs, limiter, stop_signal)
    return OneShotModel(name, model, profile, sent)
