"""The manual: its links, its reference, and examples run as written, with scripted agents."""

import os
import re
import runpy
import shlex
import subprocess
from pathlib import Path

import pytest

import swe_eval
from support.bench import command_line
from support.files import PROJECT

# As the pages say to do where there is no registry.
SHELL = f"""set -e
swe-eval() {{
  case $1 in run) set -- "$@" --sandbox local --unsafe ;; replay) set -- "$@" --unsafe ;; esac
  {shlex.join(command_line())} "$@"
}}
"""
EXPECTED = {
    "scaffolds": ["careful.yaml", "steps: 40", "Scaffold   careful"],
    "plugins": ["Scaffold   oneshot.py:OneShot", "Scaffold   shipped/examples/mini"],
    "iterating": [
        "--- step 1",
        "[bash, submit] \u2192 [bash, submit, mine.py:find_definition]",
        "tasks are too few to",
        "Dropped the output of steps 1 to",
        "The patch is the same",
        "ledger/sharing/allocation.py | ",
        "with the hint: Mind negative amounts.",
    ],
}


@pytest.mark.parametrize("page", EXPECTED)
def test_a_pages_examples_run(page, tmp_path):
    # Two of the shipped tasks are enough, and a folder of that name stands in for them all.
    (tmp_path / "shipped").mkdir()
    for name in ("tasks/ledger-split", "tasks/rota-cover", "tasks/repos", "scaffolds/examples"):
        (tmp_path / "shipped" / Path(name).name).symlink_to(PROJECT / name)
    text, script = (PROJECT / f"docs/{page}.md").read_text(), SHELL
    for language, block in re.findall(r"^```(sh|yaml|python)\n(.*?)^```$", text, re.M | re.S):
        if language == "sh":
            script += block
        else:
            (tmp_path / block.split()[1]).write_text(block)
    variables = {"MODEL": f"replay:{PROJECT}/trajectories/scripted"}
    variables["MSWEA_GLOBAL_CONFIG_DIR"] = str(tmp_path)
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert [line for line in EXPECTED[page] if line not in done.stdout + done.stderr] == []


def test_the_reference_has_every_option_and_every_name_of_the_api():
    written = runpy.run_path(PROJECT / "scripts/command_reference.py")["page"]()
    assert (PROJECT / "docs/commands.md").read_text() == written, "Run 'make docs'."
    named = set(re.findall(r"`(\w+)", (PROJECT / "docs/api.md").read_text()))
    assert set(swe_eval.__all__) - named == set()


def test_every_link_leads_somewhere_and_the_readme_has_every_page():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}

    pages, broken = list(PROJECT.glob("docs/*.md")), []
    for page in (PROJECT / "README.md", *pages):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
    readme = (PROJECT / "README.md").read_text()
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []
