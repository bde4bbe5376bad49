"""Trees made from files' texts, and the edits between them."""

from swe_eval.patch.edits import edits_between, with_contents
from swe_eval.patch.git_objects import EMPTY_TREE, open_trees


def tree_of(trees, files, start=EMPTY_TREE):
    encoded = {p: text.encode() if isinstance(text, str) else text for p, text in files.items()}
    return with_contents(trees, start, encoded)


def edits_of(old, new):
    """The edits that turn the files `old` into those with the changes `new`."""
    with open_trees() as trees:
        start = tree_of(trees, old)
        return list(edits_between(trees, start, tree_of(trees, new, start)).values())
