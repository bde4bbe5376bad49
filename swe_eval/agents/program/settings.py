"""The `program` section of a scaffold."""

import json
import re
from string import Template
from typing import Literal, Self

from pydantic import field_validator, model_validator

from swe_eval.util.files import Positive, Settings
from swe_eval.util.redaction import redact_api_keys

# What swe-eval fills in, for the command and the variables.
PLACEHOLDERS = ("PROGRAM", "AGENT_HOME", "GATEWAY_URL", "GATEWAY_KEY", "MODEL", "CONTEXT_WINDOW")
_CREDENTIAL = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_SHORTEST_KEY = 12


class ProgramSettings(Settings):
    """A program that is an agent: its files, how it is started, and how it asks its model."""

    files: str  # a file or a folder of this machine, or NAME==VERSION:PATH in a Python package
    executable: str = ""  # within `files`, if that is a folder
    protocol: Literal["anthropic-messages", "openai-responses", "openai-chat"]
    command: str
    variables: dict[str, str] = {}
    version_command: str = '"$PROGRAM" --version'
    silence_seconds: Positive = 900  # longer than any command that Claude Code waits for

    @field_validator("variables", mode="before")
    @classmethod
    def _write_values_as_text(cls, variables: object) -> object:
        if not isinstance(variables, dict):
            return variables or {}
        return {k: json.dumps(v) if isinstance(v, int | float) else v for k, v in variables.items()}

    @field_validator("variables")
    @classmethod
    def _check_variables(cls, variables: dict[str, str]) -> dict[str, str]:
        for name, value in variables.items():
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise ValueError(f"'{name}' is no variable's name. Use letters, digits and '_'")
            used = Template(value).get_identifiers()
            if unknown := [word for word in used if word not in PLACEHOLDERS]:
                raise ValueError(
                    f"{name} uses ${unknown[0]}, and nothing is taken from this machine's "
                    f"environment. Use ${', $'.join(PLACEHOLDERS)}, or write $$ for a dollar sign"
                )
            if _CREDENTIAL.search(name) and not used and len(value) >= _SHORTEST_KEY:
                raise ValueError(f"{name} would take a key into the sandbox. Write $GATEWAY_KEY")
        return variables

    @model_validator(mode="after")
    def _refuse_keys(self) -> Self:
        text = "\n".join([self.command, self.version_command, *self.variables.values()])
        if redact_api_keys(text) != text:
            raise ValueError("holds a key, which would reach the sandbox. Write $GATEWAY_KEY")
        return self
