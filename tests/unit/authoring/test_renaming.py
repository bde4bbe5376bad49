"""Renaming modules and identifiers in a tree."""

import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.files import write_tree
from swe_eval.authoring.disguise.project import PythonProject
from swe_eval.authoring.disguise.renaming import Chooser
from swe_eval.authoring.disguise.rewriting import Renaming, Rewriter

PACKAGE = {
    "src/shop/__init__.py": "from . import prices\nfrom .rules import *\n__all__ = ['prices']\n",
    "src/shop/prices.py": "RATE = 7\n",
    "src/shop/rules/__init__.py": "from .split import split\nfrom .. import prices\n",
    "src/shop/rules/split.py": "from ..prices import RATE\ndef split():\n    return RATE\n",
}
RENAMING = Renaming({"prices": "costs", "split": "divide"}, {})
# Each sets `found` to 7.
USES = [
    "import shop.prices\nfound = shop.prices.RATE",
    "import shop.prices as prices\nfound = prices.RATE",
    "import shop as s\nfound = s.rules.prices.RATE",
    "from shop import (\n    prices,\n)\nfound = int(f'{prices.RATE}')",
    "from shop import *\nfound = prices.RATE",
    "from shop.rules import prices as p, split\nfound = p.RATE * split() // 7",
    "from shop.rules.split import split\nfound = split()",
    "import shop\nfound = shop.rules.split()",
    "import importlib\nfound = importlib.import_module('shop.prices').RATE",
    "from unittest import mock\nimport shop\nwith mock.patch('shop.rules.split.RATE', 1):\n"
    "    found = 6 + shop.split()",
    "from shop import prices\ndef f(prices, rate=prices.RATE):\n    return prices + rate\n"
    "found = f(prices=0)",
    "from shop import prices\nclass A:\n    first = prices.RATE\n    prices = prices.RATE - 7\n"
    "    last = prices\n    def m(self):\n        return prices.RATE + self.prices\n"
    "found = A().m() + A.last",
    "from shop import prices\nfound = [prices for prices in [prices.RATE]][0]",
    "from shop import prices\nfound = (lambda *prices: sum(prices))(prices.RATE)",
    "def f():\n    global prices\n    from shop import prices\nf()\nfound = prices.RATE",
    "try:\n    from shop import prices\nexcept OSError:\n    prices = None\nfound = prices.RATE",
    "from shop import prices\nmatch 7:\n    case prices.RATE:\n        found = 7",
    "import os.path\nfound = len(os.path.split('a/b')) + dict(prices=5)['prices']",
    "import shop\nfound = getattr(shop, 'prices').RATE",
    "exec('import shop\\nshop.prices.RATE\\nfound = 7')",
    "from shop import prices\né = 'é'; found = prices.RATE  # naïve",
]


def encoded(files):
    return {path: text.encode() for path, text in files.items()}


def renamed(files, renaming):
    rewriter = Rewriter(PythonProject(encoded(files)), renaming)
    return {rewriter.path(p): rewriter.content(p, text) for p, text in encoded(files).items()}


def test_each_way_of_using_a_module_works_as_before(tmp_path):
    users = {f"src/user{n}.py": f"{use}\nassert found == 7\n" for n, use in enumerate(USES)}
    users["src/crlf.py"] = users["src/user3.py"].replace("\n", "\r\n")
    twin = renamed(PACKAGE | users, RENAMING)
    assert {"src/shop/costs.py", "src/shop/rules/divide.py"} <= twin.keys()
    script = "".join(f"import {path[4:-3]}\n" for path in users)
    for name, files in (("original", PACKAGE | users), ("twin", twin)):
        folder = write_tree(tmp_path / name, files) / "src"
        done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()


@given(st.lists(st.sampled_from(USES), max_size=3), st.text(max_size=20), st.integers(0, 200))
def test_renaming_back_gives_the_same_bytes_even_where_the_code_is_broken(uses, noise, at):
    text = "\n".join(f"def f():\n{use}".replace("\n", "\n    ") for use in uses)
    text = text[:at] + noise + text[at:]
    twin = renamed(PACKAGE | {"src/user.py": text}, RENAMING)["src/user.py"]
    assert twin.replace(b"costs", b"prices").replace(b"divide", b"split") == text.encode()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('File "/venv/site-packages/shop/prices.py", line 3', "shop/costs.py"),
        (r"C:\code\shop\rules\split.py", r"rules\divide.py"),
        ("See prices.py, or the `prices` module.", "See costs.py, or the `costs` module."),
        (">>> from shop import prices\n>>> prices.RATE", "import costs\n>>> costs.RATE"),
        (".. automodule:: shop.rules.split", "shop.rules.divide"),
        (r"match='shop\.prices\.RATE'", r"shop\.costs\.RATE"),
        ("from shop.rules.split import split", "from shop.rules.divide import split"),
        ("from shop import (\n    rules,\n    prices,\n)", "    costs,"),
        ("from shop import rules,prices", "rules,costs"),
        ("split = Split()\nsplit.split()", None),
        ("import os, prices\nprices.RATE", None),
        ("shop.rules.split() is wrong, and so are the prices.", None),
        ("/usr/lib/other/prices.py has order.prices and prices.append", None),
    ],
)
def test_text_changes_where_it_means_the_module(text, expected):
    found = Rewriter(PythonProject(encoded(PACKAGE)), RENAMING).text(text)
    assert expected in found if expected else found == text


def chosen(files, *targets, decoys=20, problem=""):
    project = PythonProject(encoded(files))
    return Chooser(project, project, targets, problem).choose(
        random.Random(0), decoys, identifiers=True
    )


def test_only_identifiers_that_are_surely_the_projects_own_are_renamed():
    names = ["parse_amount", "get_handler", "render_page", "create_connection", "check"]
    names += ["max_workers", "user_name", "handle_error"]
    files = {
        "shop/__init__.py": "",
        "shop/prices.py": "".join(f"def {name}(): pass\n" for name in names),
        "shop/cart.py": "from socket import create_connection\nlog.get_handler()\n"
        "getattr(prices, 'render_' + kind)\nPool(max_workers=reply['user_name'])\n"
        "class Own(Server):\n    def handle_error(self): pass\n",
        "tests/test_prices.py": "def test_parse_amount_twice(): prices.parse_amount()\n",
    }
    renaming = chosen(files, "shop/prices.py")
    assert list(renaming.identifiers) == ["parse_amount"]
    assert renaming.modules.keys() == {"prices", "cart", "test_prices"}
    assert not any(b"parse_amount" in text for text in renamed(files, renaming).values())


def test_a_fix_in_the_top_package_renames_the_package_and_its_packaging():
    files = {
        "shop/__init__.py": "def total(): pass\n",
        "pyproject.toml": 'packages = ["shop"]\n',
        "docs/conf.py": 'read(root / "shop/__init__.py")\n',
        "MANIFEST.in": "include shop/*.json\n",
        "tests/test_all.py": "import shop\nshop.total()\n",
    }
    renaming = chosen(files, "shop/__init__.py")
    assert "shop" not in repr(renamed(files, renaming))
    prose = "When I shop, `import shop` fails."
    assert Rewriter(PythonProject(encoded(files)), renaming).text(prose).count("shop") == 1


def test_a_name_that_is_also_a_variables_stays_in_strings():
    uses = "def show(line_item):\n    return '{line_item}'.format(**locals())\n"
    files = {"shop/__init__.py": "", "shop/line_item.py": "", "shop/cart.py": uses}
    assert uses.encode() in renamed(files, chosen(files, "shop/line_item.py")).values()


def test_modules_that_a_framework_finds_by_name_keep_theirs_and_a_package_has_company():
    names = ["models", "admin", "rules/__init__", "orders/__init__", "templatetags/money", "cart"]
    files = {f"shop/{name}.py": "from django import db\n" for name in ["__init__", *names]}
    assert chosen(files, "shop/cart.py").modules.keys() == {"cart"}
    assert chosen(files, "shop/rules/__init__.py").modules.keys() == {"rules", "orders", "cart"}


def test_a_new_name_neither_holds_the_old_nor_is_suggested_by_the_problem():
    files = {f"shop/{name}.py": "" for name in ("__init__", "prices", "wigner", "rounding", "io")}
    modules = chosen(files, "shop/prices.py", problem="The costs and charges are wrong.").modules
    assert len(modules) == 4 and not any(old in new for old, new in modules.items())
    assert modules["prices"] not in ("costs", "charges") and modules["rounding"].startswith(
        "round_"
    )


def test_a_new_name_is_never_one_that_the_project_has():
    files = {"shop/__init__.py": "", "shop/prices.py": "costs = 1\n", "shop/charges.py": ""}
    new = chosen(files, "shop/prices.py", decoys=0).modules["prices"]
    assert new.startswith(("costs_", "charges_"))
