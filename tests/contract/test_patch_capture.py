"""Taking a patch from the agent's tree, and applying it to a fresh one."""

import io
import os
import shlex
import tarfile

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from support import shop
from support.files import Executable, Link
from support.patches import LINES, applied
from swe_eval.sandbox.capture import install, take_patch
from swe_eval.sandbox.changes import TreeWatch


def test_committed_staged_and_untracked_work_is_all_taken(each_bench):
    attempt = each_bench.run(
        f"{shop.FIX_COMMAND} && git commit -qam Fix",
        "echo '# staged' >>shop/cart.py && git add shop; echo 'NEW = 1' >shop/new.py",
    )
    changes = {"shop/prices.py": "modified", "shop/cart.py": "modified", "shop/new.py": "added"}
    assert (attempt.grade.changes, attempt.outcome) == (changes, "resolved"), attempt


def test_bytes_modes_names_and_blank_context_survive(each_bench):
    attempt = each_bench.run(
        shop.FIX_COMMAND,
        r"printf 'one\r\nTWO\r\nthree\r\n' >data/windows.txt",
        r"printf 'caf\xe9!\nna\xefve\n' >data/latin1.txt",
        r"printf 'FIRST\nsecond\n\n\n' >data/spaced.txt; printf 'no newline' >'data/é a.txt'",
        "chmod +x shop/cart.py; mv tox.ini a.ini",
    )
    assert attempt.outcome == "resolved", attempt
    tree = applied(each_bench, attempt.patch)
    assert (tree / "data/windows.txt").read_bytes() == b"one\r\nTWO\r\nthree\r\n"
    assert (tree / "data/latin1.txt").read_bytes() == b"caf\xe9!\nna\xefve\n"
    assert (tree / "data/spaced.txt").read_text() == "FIRST\nsecond\n\n\n"
    assert (tree / "data/é a.txt").read_text() == "no newline"
    assert os.access(tree / "shop/cart.py", os.X_OK)
    assert (tree / "a.ini").exists() and not (tree / "tox.ini").exists()


ODD_NAMES = [
    "a",
    "a b",
    "é",
    "-rf",
    "$(x)",
    "*",
    "q'\"",
    "new\nline",
    "tab\t",
    "\\",
    "\udcff",
    ":!",
]
NAMES = st.sampled_from([*ODD_NAMES, "data", "windows.txt", "tox.ini", ".hidden", "n" * 120])
PATHS = st.lists(NAMES, min_size=1, max_size=3).map("/".join) | st.sampled_from(list(shop.FILES))
BYTES = st.binary(max_size=60) | LINES.map(b"\n".join)
CONTENTS = BYTES | BYTES.map(Executable) | (NAMES | st.just("../..")).map(Link)
EDITS = st.one_of(
    st.tuples(st.just("write"), PATHS, CONTENTS),
    st.tuples(st.just("mv"), PATHS, PATHS),
    st.tuples(st.sampled_from(["rm -rf", "chmod +x"]), PATHS),
)


def as_command(kind, *operands):
    # Links are not followed, so that every edit stays inside the tree.
    paths = operands[: 1 if kind == "write" else 2]
    parents = {path[:end] for path in paths for end, c in enumerate(f"{path}/") if c == "/"}
    clear = "".join(f"[ -L {shlex.quote(p)} ] && rm -- {shlex.quote(p)}; " for p in sorted(parents))
    if kind != "write":
        return f"{clear}{kind} -- {shlex.join(operands)}"
    path, content = shlex.quote(f"./{operands[0]}"), operands[1]
    clear += f"mkdir -p {path} && rm -rf {path} && "
    if isinstance(content, Link):
        return f"{clear}ln -s -- {shlex.quote(content.target)} {path}"
    data = content.content if isinstance(content, Executable) else content
    escaped = "".join(f"\\x{byte:02x}" for byte in data)
    mode = 755 if isinstance(content, Executable) else 644
    return f"{clear}printf '{escaped}' >{path} && chmod {mode} {path}"


def files_of(sandbox):
    """By tar, and not by the code under test."""
    # Status 1 is "changed as we read it", which fuse-overlayfs says of folders for no reason.
    archive = io.BytesIO(sandbox.chore(f"tar -c -C {sandbox.root} --exclude=./.git .; (($? < 2))"))
    with tarfile.open(fileobj=archive) as tar:
        return {
            m.name: m.linkname if m.issym() else (m.mode & 0o100, tar.extractfile(m).read())
            for m in tar
            if not m.isdir()
        }


@settings(
    max_examples=12,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(edits=st.lists(EDITS, min_size=8, max_size=25))
def test_any_change_survives_being_taken_and_applied(isolated_bench, edits):
    environment = isolated_bench.environment()
    start = environment.snapshot
    with environment.sandbox(network=False) as sandbox, environment.trees() as trees:
        watch = TreeWatch(sandbox)
        for edit in edits:
            sandbox.run(as_command(*edit), seconds=30)
        wanted = files_of(sandbox)
        patch, left_out, _ = take_patch(sandbox, trees, start, start, watch)
    with environment.sandbox(network=False) as sandbox, environment.trees() as trees:
        install(sandbox, trees, start, trees.apply(start, patch))
        assert (files_of(sandbox), left_out) == (wanted, {})
