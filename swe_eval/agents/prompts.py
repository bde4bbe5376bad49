"""Filling in a scaffold's templates, and naming the line of any mistake in them."""

import re
import traceback
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from swe_eval.agents.scaffold import FilePosition, Limits, Scaffold
from swe_eval.agents.text_actions import describe_usage
from swe_eval.errors import InputError, ScaffoldError
from swe_eval.util.formatting import suggestion

_compile = lru_cache(SandboxedEnvironment(undefined=StrictUndefined).from_string)


class Prompts:
    """A scaffold's templates, with the variables of one attempt."""

    def __init__(
        self,
        scaffold: Scaffold,
        places: Mapping[str, FilePosition],
        tools: Sequence[dict[str, Any]],
        problem_statement: str,
        shown_tests: Sequence[str] = (),
    ) -> None:
        self._scaffold = scaffold
        self._places = places
        self._variables = {
            "problem_statement": problem_statement,
            "shown_tests": shown_tests,
            "limits": scaffold.limits,
            "tools": [tool | {"usage": describe_usage(tool)} for tool in tools],
        }

    def render(self, *fields: str) -> str:
        """Fill in the templates in these fields of the scaffold, and join them."""
        return "\n\n".join(map(self._render, fields))

    def _render(self, field: str) -> str:
        try:
            return _compile(getattr(self._scaffold, field)).render(self._variables)
        except Exception as error:
            place = self._places[field]
            if place.line:
                place = FilePosition(place.file, place.line + _line_of(error) - 1)
            problem = error.message if isinstance(error, TemplateSyntaxError) else error
            problem = re.sub(r"'swe_eval\S*Limits object'", "limits", str(problem)).rstrip(".")
            last_quoted = problem.rpartition("'")[0].rpartition("'")[2]
            remedy = suggestion(last_quoted, [*self._variables, *Limits.model_fields]) or (
                f" A template may use {', '.join(self._variables)}; put other braces in "
                "{% raw %}...{% endraw %}."
            )
            raise ScaffoldError(f"{place}: {field}: {problem}.{remedy}") from None


def check_templates(
    scaffold: Scaffold,
    places: Mapping[str, FilePosition],
    tools: Sequence[dict[str, Any]],
    shows_tests: bool,
) -> None:
    """Render every template with a sample problem, and raise InputError for a mistake."""
    sample = "<the problem>"
    shown_tests = ["tests/test_sample.py"] if shows_tests else []
    prompts = Prompts(scaffold, places, tools, sample, shown_tests)
    try:
        prompts.render(*(name for name in Scaffold.model_fields if name.endswith("_prompt")))
    except ScaffoldError as error:
        raise InputError(error) from None
    if sample not in prompts.render("system_prompt", "task_prompt"):
        raise InputError(
            f"{places['task_prompt']}: task_prompt: never shows the problem. "
            "Add {{ problem_statement }}."
        )


def _line_of(error: Exception) -> int:
    """Find the line of a template at which an error arose."""
    if isinstance(error, TemplateSyntaxError):
        return error.lineno
    frames = traceback.extract_tb(error.__traceback__)
    return next((f.lineno or 1 for f in reversed(frames) if f.filename == "<template>"), 1)
