"""The options of `run`, and the model, scaffold and stored settings that they come to."""

import logging
from pathlib import Path
from typing import Any, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from swe_eval.agent.assembly import Loaded, load_scaffold
from swe_eval.agent.resolving import with_defaults
from swe_eval.files import Positive
from swe_eval.models.price import Price
from swe_eval.models.profiles import Profile, find_profile
from swe_eval.redaction import redact
from swe_eval.runs.batch.options import BatchOptions
from swe_eval.runs.stored.folder import RunFolder
from swe_eval.runs.stored.records import REPLAY, ForkedFrom, RunConfig
from swe_eval.runs.stored.registration import differences
from swe_eval.tasks.task import ShowTests

log = logging.getLogger(__name__)


class RunOptions(BatchOptions):
    model: str
    scaffold: str | None = None
    api_base: str | None = None
    price: str | None = None
    attempts: PositiveInt
    show_tests: ShowTests
    forbid_test_use: bool
    profiles: Path | None = None
    max_context: PositiveInt | None = None
    budget: Positive | None = None
    outage_minutes: float = Field(240, ge=0, allow_inf_nan=False)
    stream: bool | None = None
    fork: Path | None = None
    at: NonNegativeInt | None = None
    attempt: PositiveInt | None = None
    hint: str | None = None

    @model_validator(mode="after")
    def _has_a_use_for_each(self) -> Self:
        if not self.fork and (self.at is not None or self.attempt or self.hint):
            raise ValueError("--at, --attempt and --hint go with --fork RUN. Add it")
        if self.forbid_test_use and self.show_tests == "none":
            raise ValueError(
                "--forbid-test-use needs tests to forbid. Add --show-tests half or all"
            )
        return self


def profile_for(
    model: str, profiles: Path | None, api_base: str | None, price: str | None
) -> Profile:
    """What the command line says replaces what the profile says."""
    if model.startswith(REPLAY):
        profile = Profile(model=f"{REPLAY}{Path(model.removeprefix(REPLAY))}")
    else:
        profile = find_profile(model, profiles)
    given = {"api_base": api_base, "price": Price.parse(price) if price else None}
    return profile.model_copy(update={name: value for name, value in given.items() if value})


def configure(
    options: RunOptions, profile: Profile, overrides: dict[str, Any], source: RunFolder | None
) -> tuple[Loaded, RunConfig]:
    if profile.reasoning_effort:
        overrides = {"model_parameters.reasoning_effort": profile.reasoning_effort} | overrides
    earlier, fork = source.config() if source else None, None
    stored = (earlier.scaffold if earlier else None) or {}
    if earlier and earlier.profile and earlier.model != profile.model:
        stored["model_parameters"].pop("reasoning_effort", None)  # which was its profile's
    name = options.scaffold or (earlier.scaffold_name if earlier else "default")
    loaded = load_scaffold(
        options.scaffold or stored or "default",
        overrides,
        under={key: stored[key] for key in ("limits", "model_parameters") if key in stored},
        shows_tests=options.show_tests != "none",
    )
    if source and earlier:
        fork = ForkedFrom(
            run=str(source.path.resolve()),
            attempt=options.attempt or 1,
            at=options.at,
            hint=options.hint,
            follows_a_hint=bool(
                earlier.fork and (earlier.fork.hint or earlier.fork.follows_a_hint)
            ),
        )
        for key, old, new in differences(with_defaults(stored), with_defaults(loaded.stored())):
            log.info("The fork changes %s%s.", key, "" if "_prompt" in key else f": {old} to {new}")
    is_named = not profile.model.startswith(REPLAY) and profile.model != options.model
    return loaded, RunConfig(
        command="run",
        model=profile.model,
        profile=options.model if is_named else None,
        api_base=redact(profile.api_base) if profile.api_base else None,
        price=profile.price,
        context_window=min(
            filter(None, (profile.context_window, options.max_context)), default=None
        ),
        scaffold=loaded.stored(),
        scaffold_name=name,
        scaffold_code=loaded.code,
        fork=fork,
        **options.model_dump(include={"show_tests", "forbid_test_use", "seed"}),
        **options.stored(),
    )
