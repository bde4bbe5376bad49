"""Filling in the templates. Each page stands alone, and all that goes into it is escaped."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from swe_eval.files import write_atomically
from swe_eval.report.diff_lines import diff_lines
from swe_eval.report.findings import MEANINGS
from swe_eval.report.rate_lines import doubts_about_successes
from swe_eval.report.story import MAX_CHARACTERS
from swe_eval.report.terminal import inert
from swe_eval.sandbox.output import capped
from swe_eval.wording import counted, dollars

_TEMPLATES = Path(__file__).with_name("templates")
OPEN_LINES, OPEN_CHARACTERS = 8, 1000


def write_page(path: Path, template: str, **values: Any) -> Path:
    write_atomically(path, _environment().get_template(template).render(values).encode())
    return path


def _folded(text: str) -> tuple[str, str]:
    """What is shown at once, and what is folded away."""
    text = (capped(text, MAX_CHARACTERS) if len(text) > MAX_CHARACTERS else text).strip("\n")
    lines = text.split("\n", OPEN_LINES + 3)
    head = "\n".join(lines[:OPEN_LINES] if len(lines) > OPEN_LINES + 3 else lines)[:OPEN_CHARACTERS]
    return head, text[len(head) :].removeprefix("\n")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: inert(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    style, script = ((_TEMPLATES / name).read_text("utf-8") for name in ("page.css", "page.js"))
    environment.globals |= {
        "style": Markup(style),
        "script": Markup(script),
        "script_digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "meanings": MEANINGS,
        "counted": counted,
        "doubts_about_successes": doubts_about_successes,
        "choosing": lambda filters: f"#{urlencode(filters)}",
    }
    environment.filters |= {
        "dollars": dollars,
        "folded": _folded,
        "diff_lines": diff_lines,
        "percent": lambda share, digits=1: f"{share:.{digits}%}",
        "thousands": "{:,}".format,
        "words": lambda name: name.replace("_", " "),
        "kind": lambda block: type(block).__name__,
    }
    return environment
