"""The search page, opened from disk in real Chromium."""

import shlex
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

import swe_eval
from support.conversations import Script
from support.in_process import invoke
from support.searched import make_run
from support.varied import SHOWN

# Each is read in another way by JavaScript's own regular expressions, or depends on lines.
PATTERNS = [
    r"caf\w\b",
    r"\bau\B",
    r"[^\W\d]é|\d$",
    r"a\-b \{x} \[y]",
    r"{x}|[]y]]",
    r"[(&&,-]2",
    r"(?i)été .!\Z",
    r"\Abold$",
    r"x\sy (?P<a>a)(?P=a)",
    r"^ha{,1}y$",
    r"above\sthe",
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("searched") / "run")


@pytest.fixture(scope="module")
def page(browser):
    with browser.new_context(offline=True) as context:
        opened, trouble = context.new_page(), []
        opened.on("pageerror", lambda error: trouble.append(error))
        opened.on("request", lambda r: r.url.startswith(("file:", "blob:")) or trouble.append(r))
        yield opened
    assert trouble == []


def write_pages(run, folder):
    """They are written under an awkward name and then moved, as when they are sent on."""
    swe_eval.write_report(run, "html", folder / "made/my #1.html")
    return (folder / "made").rename(folder / "sent") / "my #1_files"


@pytest.fixture(scope="module")
def address(run, tmp_path_factory):
    return (write_pages(run, tmp_path_factory.mktemp("pages")) / "search.html").as_uri()


def squeezed(lines):
    return [" ".join(line.split()) for line in lines if line.strip("─ ")]


def test_the_page_counts_as_the_command_that_it_shows_does(page, run, address):
    queries = [
        {"q": "needle"},
        {"q": "needle", "case": 1, "by": "call,output"},
        {"q": "needle?", "by": "reasoning"},
        {"q": "needle", "outcome": "unresolved", "id": "lo"},
        {"q": "-B {"},
        *({"q": pattern, "regex": 1, "case": 1} for pattern in PATTERNS),
    ]
    page.goto(address)
    for query in queries:
        page.evaluate("document.querySelector('#counts').hidden = true")
        page.goto(f"{address}#{urlencode(query)}")
        expect(page.locator("#counts")).to_be_visible()
        shown = page.locator("#total, #counts tbody tr, #speakers, #cautions p").all_inner_texts()
        arguments = shlex.split(page.inner_text("#command"))[3:]
        total, _, *rest = squeezed(invoke("search", run, "--count", *arguments).stdout.split("\n"))
        assert squeezed(shown) == [total, *rest], query
        assert total.startswith("No hit") == (query["q"] == PATTERNS[-1]), query


def test_a_hit_is_marked_stays_text_and_leads_to_its_step(page, address):
    page.goto(f"{address}#q=needle")
    expect(page.locator("#total")).to_have_text("9 hits in 3 of 3 attempts.")
    expect(page.locator(".hit code").last).to_have_text(f"{SHOWN} Needle")
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]
    page.get_by_role("button", name="Show all 7").click()
    expect(page.locator("mark")).to_have_text(["needle"] * 8 + ["Needle"])
    page.get_by_label("call", exact=True).check()
    expect(page.locator("#total")).to_have_text("2 hits in 1 of 3 attempts.")
    assert page.url == f"{address}#q=needle&by=call"
    page.get_by_role("link", name="sub-agent 1").click()
    expect(page.locator(".step:target")).to_contain_text("echo needle")
    page.go_back()
    expect(page.get_by_label("call", exact=True)).to_be_checked()
    page.locator("#up").click()
    page.locator("#search-steps input").fill("A needle!")
    page.keyboard.press("Enter")
    expect(page.locator("#total")).to_have_text("1 hit in 1 of 3 attempts.")


def test_a_bad_pattern_is_explained_and_an_endless_one_can_be_stopped(page, address):
    page.goto(f"{address}#q=f(&regex=1")
    expect(page.locator("#problem")).to_contain_text("Unterminated group")
    page.goto(f"{address}#{urlencode({'q': '(a+)+$', 'regex': 1})}")
    expect(page.locator("#progress")).to_contain_text("of 4 attempts")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#problem")).to_contain_text("so there are no counts")
    expect(page.locator("#counts")).to_be_hidden()


def test_the_policy_refuses_a_script_that_is_not_on_disk(page, address):
    page.goto(address)
    refused = """() => new Promise((resolve) => {
      addEventListener("securitypolicyviolation", (event) => resolve(event.blockedURI));
      const script = Object.assign(document.createElement("script"), { src: "data:,0" });
      script.onload = () => resolve("it ran");
      document.head.append(script);
    })"""
    assert page.evaluate(refused) == "data"


def test_a_piece_that_is_missing_or_damaged_is_never_counted_as_no_hit(page, tmp_path):
    # One id is the page's own name.
    names = ["gone", "garbled", "search.html"]
    run = make_run(tmp_path / "run", {n: ("resolved", Script().says("hi").stops()) for n in names})
    pages = write_pages(run, tmp_path)
    (pages / "gone/1.search.js").unlink()
    (pages / "garbled/1.search.js").write_text('addPiece("AAAA");')
    page.goto(f"{(pages / 'search+.html').as_uri()}#q=hi&by=model")
    expect(page.locator("#total")).to_have_text("1 hit in 1 of 1 attempt.")
    expect(page.locator("#cautions")).to_contain_text("damaged (garbled #1, gone #1)")
    page.locator(".hit").click()
    expect(page.locator("#step-1")).to_contain_text("hi")
