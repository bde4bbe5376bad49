"""What the user can say about mining."""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from swe_eval.sandbox.setup import SECRETS_VARIABLE, lent_secrets
from swe_eval.tasks.task import RunnerName, Seconds, Text, VariableName
from swe_eval.util.files import Positive, Settings
from swe_eval.util.redaction import redact_api_keys


def _without_secrets(text: str) -> str:
    has_login = re.search(r"://[^/@\s$]*:[^/@\s$]+@|https?://[^/@\s$]+@", text)
    is_lent = any(secret in text for secret in lent_secrets())
    if has_login or is_lent or redact_api_keys(text) != text:
        raise ValueError(
            "holds a secret, which would be written into every task. Export it, name it in "
            f"{SECRETS_VARIABLE}, and write $NAME here, in single quotes"
        )
    return text


Stored = Annotated[str, AfterValidator(_without_secrets)]


class MiningOptions(Settings):
    # Which commits.
    branch: Text = "HEAD"
    since: date | None = None
    limit: PositiveInt | None = None
    max_files: PositiveInt = 10
    min_lines: PositiveInt = 1
    max_lines: PositiveInt = 300
    # How they are tested.
    setup: list[Stored] | None = None
    shared_setup: list[Stored] = []
    env: dict[VariableName, Stored] = {}
    runner: RunnerName | None = None
    test_command: Stored | None = None
    test_results: Text | None = None
    all_tests: bool = False
    test_seconds: Seconds | None = None
    repeats: int = Field(3, ge=2)
    # What is written.
    issues: Path | None = None
    model: Text | None = None
    api_base: str | None = None
    price: str | None = None
    budget: Positive | None = None
    profiles: Path | None = None
    unmarked: bool = False
    visibility: Literal["public", "private"] = "private"
    workers: PositiveInt = 2

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.min_lines > self.max_lines:
            raise ValueError("--min-lines is above --max-lines. Raise --max-lines")
        if (self.runner == "junit" or self.test_results) and not self.test_command:
            raise ValueError('--test-command is missing. Give one that writes to "$JUNIT_XML"')
        if self.test_command and self.runner not in (None, "junit"):
            raise ValueError("--test-command goes with the runner 'junit'. Leave --runner out")
        if not self.model and (self.api_base or self.price or self.budget or self.profiles):
            raise ValueError("--api-base, --price, --budget and --profiles go with -m. Add it")
        return self
