"""Patches of the shop, and lines that are hard to diff."""

from hypothesis import strategies as st

from support import shop
from support.files import git, write_tree


def applied(bench, patch):
    """The shop after the user's own `git apply`."""
    folder = write_tree(bench.new_path("applied"), shop.FILES)
    (folder / "patch").write_bytes(patch)
    git(folder, "init")
    git(folder, "apply", "patch")
    return folder


LINES = st.lists(st.sampled_from([b"a", b"", b"\r", b"+++ b\r", b"++ x\r", b"\xe9", b" "]))
