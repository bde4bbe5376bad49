"""Each renderer draws every kind of block, and keeps its text from acting as markup."""

import html
import io
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from support.varied import HOSTILE, SHOWN
from swe_eval.analysis.statistics import share_rate
from swe_eval.report.document import (
    Block,
    Cell,
    CostChart,
    CostPoint,
    Diff,
    Document,
    Facts,
    Folded,
    Grid,
    GridGroup,
    Heading,
    LabelledText,
    Links,
    Notes,
    Paragraph,
    RateChart,
    Table,
    make_table,
)
from swe_eval.report.html.render import render_html
from swe_eval.report.markdown import render_markdown
from swe_eval.report.terminal import open_console, print_blocks

PAGE_ONLY = (RateChart, CostChart, Links)
EXAMPLES = {
    Heading: Heading(HOSTILE),
    Paragraph: Paragraph(HOSTILE, "warning"),
    Notes: Notes("title", [HOSTILE]),
    Links: Links(HOSTILE, [Cell(HOSTILE, link=HOSTILE)]),
    Facts: Facts("subject", [LabelledText("label", HOSTILE)]),
    Diff: Diff("title", [f"+{HOSTILE}"]),
    Table: make_table(["header"], [[HOSTILE]]),
    RateChart: RateChart([(HOSTILE, share_rate([1, 0]))]),
    CostChart: CostChart([CostPoint(HOSTILE, share_rate([1, 0]), 0.5)]),
    Folded: Folded(HOSTILE, [Paragraph("inside")], in_terminal=HOSTILE),
    Grid: Grid(
        [GridGroup(HOSTILE, HOSTILE, make_table([HOSTILE] * 3, [[HOSTILE] * 3]), is_open=False)],
        runs=1,
        legend=[(Cell(HOSTILE), HOSTILE)],
    ),
}


def printed(*blocks):
    file = io.StringIO()
    print_blocks(open_console(file), blocks)
    return file.getvalue()


@pytest.mark.parametrize("kind", get_args(Block))
def test_a_page_shows_the_text_of_each_block_as_text(kind):
    page = render_html(Document("T", [EXAMPLES[kind]]))
    assert SHOWN in html.unescape(page) and "<img" not in page and "\x1b" not in page


@pytest.mark.parametrize("kind", [kind for kind in get_args(Block) if kind not in PAGE_ONLY])
def test_a_terminal_and_markdown_show_the_text_of_each_block_as_text(kind):
    assert printed(EXAMPLES[kind]) == "" if kind is Grid else SHOWN in printed(EXAMPLES[kind])
    page = MarkdownIt().enable("table").render(render_markdown(Document("T", [EXAMPLES[kind]])))
    assert SHOWN in html.unescape(page) and "<img" not in page


@pytest.mark.parametrize("kind", PAGE_ONLY)
def test_only_a_page_draws_a_chart_or_links(kind):
    assert printed(EXAMPLES[kind]) == ""
    assert render_markdown(Document("T", [EXAMPLES[kind]])) == "# T\n"


def test_what_is_folded_is_in_a_page_and_in_markdown_and_not_in_a_terminal():
    document = Document("T", [Folded("More", [Diff("prompt", ["+Be brief."])], "1 line changed")])
    assert printed(*document.blocks) == "1 line changed\n"
    for page in (render_html(document), MarkdownIt().render(render_markdown(document))):
        folded = page[page.index("<summary>More</summary>") : page.index("</details>")]
        assert "+Be brief." in folded and "<code" in folded


def test_a_diff_cannot_close_its_fence_in_markdown():
    tokens = MarkdownIt().parse(render_markdown(Document("T", [Diff("d", ["+a\n````", "+b"])])))
    assert [token.content for token in tokens if token.type == "fence"] == ["+a\n````\n+b\n"]


@given(
    st.lists(st.sampled_from([*"\\`*_[]<>|&~#!()a1 ", "__", "&lt;", "http://a.b", HOSTILE[:40]]))
)
def test_any_text_in_markdown_reads_as_it_was_typed(pieces):
    text = " ".join(f"x{''.join(pieces)}".split())
    tokens = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .parse(render_markdown(Document("T", [Paragraph(text), make_table(["h"], [[text]])])))
    )
    found = [[(c.type, c.content) for c in token.children] for token in tokens if token.children]
    assert found[1] == found[3] == [("text", text)]
