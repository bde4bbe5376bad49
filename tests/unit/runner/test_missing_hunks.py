"""The search for the gold patch's hunks that a patch lacks, with a function in place of tests."""

import random

from support.edits import tree_of
from swe_eval.analysis.failure.experiments import describe_missing_hunks
from swe_eval.analysis.proof import Proof
from swe_eval.patch.git_objects import open_trees
from swe_eval.runner.missing_hunks import MAX_RUNS, find_missing_hunks, shrink
from swe_eval.tasks.gold import GoldTree

OLD = """import os


class Cart:
    def total(self):
        amount = sum(self.items)
        log(amount)
        return amount

    def clear(self):
        self.items = []
"""
GOLD = (
    OLD.replace("import os", "import math\nimport os")
    .replace("return amount", "return math.ceil(amount)")
    .replace("= []", "= []\n        self.dirty = True")
)


def narrow(own, wants, gold=None, old=OLD):
    """`wants` judges the text of cart.py and of any other file, joined."""
    runs = []
    with open_trees() as trees:
        start = tree_of(trees, {"cart.py": old})
        fixed = tree_of(trees, gold or {"cart.py": GOLD, "CHANGES.md": "Rounds up.\n"}, start)

        def passes(tree):
            runs.append(tree)
            return wants(
                b"".join(trees.contents(list(trees.entries(tree).values()))).decode("latin-1")
            )

        reference = GoldTree(fixed, {}, {}, fixed)
        found = find_missing_hunks(trees, start, reference, tree_of(trees, own, start), passes)
    assert len(runs) == len(set(runs)) <= MAX_RUNS
    return found


def sentence(found):
    proof = Proof(base="", steps=0, missing_hunks=found.hunks, needs_each_hunk=found.needs_each)
    return describe_missing_hunks(proof)


def rounds_up(text):
    return "import math" in text and "math.ceil" in text and "floor" not in text


def test_only_the_needed_hunks_are_named_and_the_code_leads_the_import():
    assert sentence(narrow({"notes.txt": "x"}, rounds_up)) == (
        "Executed with 2 hunks of the gold patch put into its patch, the tests pass. It lacks "
        "`return math.ceil(amount)` in place of `return amount` in Cart.total (cart.py:9); "
        "`import math` at cart.py:1."
    )


def test_a_hunk_replaces_the_agents_change_to_its_lines_and_keeps_the_rest():
    own = GOLD.replace("ceil", "floor").replace("sum(", "fsum(")
    [hunk] = narrow({"cart.py": own}, lambda text: rounds_up(text) and "fsum" in text).hunks
    assert (hunk.function, hunk.line, hunk.replaces_own) == ("Cart.total", 9, True)


def test_a_change_elsewhere_in_the_same_function_makes_way_if_it_has_to():
    own = OLD.replace("import os", "import math\nimport os").replace("sum(", "floor(")
    found = narrow({"cart.py": own}, rounds_up)
    assert "`return math.ceil(amount)` in place of its own change in Cart.total" in sentence(found)


def test_harm_done_away_from_the_fix_is_said_to_be_the_agents_own():
    found = narrow({"other.py": "floor"}, rounds_up)
    assert found.hunks == [] and "one of its other changes is in the way" in sentence(found)


def test_a_deleted_file_and_a_binary_one_are_taken_whole():
    gold = {"cart.py": GOLD, "logo.png": b"\0logo"}
    found = narrow({"cart.py": None}, lambda text: rounds_up(text) and "logo" in text, gold)
    assert [(hunk.path, hunk.replaces_own) for hunk in found.hunks] == [
        ("cart.py", True),
        ("logo.png", False),
    ]


def test_a_search_that_runs_out_of_test_runs_says_so():
    old = "".join(f"a{n} = 1\nb{n} = 1\n" for n in range(30))
    new = old.replace("= 1\nb", "= 2\nb")
    found = narrow({"x": "x"}, lambda text: new in text, {"cart.py": new}, old)
    assert len(found.hunks) == 30 and sentence(found).endswith("and 27 more. Fewer may do.")


def test_shrinking_finds_exactly_what_is_needed():
    rng = random.Random(0)
    for _ in range(200):
        every = list(range(rng.randrange(1, 30)))
        needed = set(rng.sample(every, rng.randrange(1, min(len(every), 4) + 1)))
        assert shrink(every, needed.issubset) == (sorted(needed), True)


def test_a_proof_from_before_hunks_is_told_from_one_that_found_none():
    old = Proof.model_validate_json('{"base": "x", "steps": 1}')
    assert old.predates_hunks and describe_missing_hunks(old) is None
    assert not Proof.model_validate_json(old.model_dump_json()).predates_hunks
