"""Drawing documents, and filling in the other templates, as pages that need no other file."""

import base64
import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from swe_eval.report import document as blocks
from swe_eval.report.diffs import diff_lines
from swe_eval.report.findings import BLAME_MEANINGS, MEANINGS
from swe_eval.report.html.cost_chart import lay_out_cost_chart
from swe_eval.report.html.step_data import cut_to_fit, encode_steps
from swe_eval.report.soundness import VERDICT_MEANINGS, describe_audit, findings_to_show
from swe_eval.report.terminal import escape_controls
from swe_eval.util.formatting import dollars, pluralize

_TEMPLATES = Path(__file__).with_name("templates")


def render_html(document: blocks.Document) -> str:
    return render_template("document.html", document=document)


def render_template(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_escape_plain_text,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {
        "inline": _inline,
        "script_digest": _script_digest,
        "meanings": MEANINGS | BLAME_MEANINGS | VERDICT_MEANINGS,
        "pluralize": pluralize,
        "lay_out_cost_chart": lay_out_cost_chart,
        "filter_link": _filter_link,
    }
    environment.filters |= {
        "dollars": dollars,
        "cut_to_fit": cut_to_fit,
        "encode_steps": encode_steps,
        "diff_lines": diff_lines,
        "describe_audit": describe_audit,
        "findings_to_show": findings_to_show,
        "percent": lambda share, digits=1: f"{share:.{digits}%}",
        "thousands": "{:,}".format,
        "words": lambda name: name.replace("blame_", "blame: ").replace("_", " "),
    }
    environment.tests |= {
        "heading": lambda block: isinstance(block, blocks.Heading),
        "paragraph": lambda block: isinstance(block, blocks.Paragraph),
        "notes": lambda block: isinstance(block, blocks.Notes),
        "links": lambda block: isinstance(block, blocks.Links),
        "facts": lambda block: isinstance(block, blocks.Facts),
        "diff": lambda block: isinstance(block, blocks.Diff),
        "folded": lambda block: isinstance(block, blocks.Folded),
        "grid": lambda block: isinstance(block, blocks.Grid),
        "cost_chart": lambda block: isinstance(block, blocks.CostChart),
        "rate_chart": lambda block: isinstance(block, blocks.RateChart),
    }
    return environment


@cache
def _inline(*names: str) -> Markup:
    """Join style sheets or scripts of ours, to be put into a page."""
    return Markup("\n".join((_TEMPLATES / name).read_text("utf-8") for name in names))


@cache
def _script_digest(*names: str) -> str:
    """Give the digest by which a page's content security policy allows these scripts alone."""
    return base64.b64encode(hashlib.sha256(_inline(*names).encode()).digest()).decode()


def _escape_plain_text(value: object) -> object:
    """Escape the controls in a string. `Markup`, a kind of string, has been through this."""
    return escape_controls(value) if type(value) is str else value


def _filter_link(filters: Mapping[str, str]) -> str:
    """Give the address at which attempt_list.js lists only the attempts that fit `filters`."""
    return f"#{urlencode(filters)}"
