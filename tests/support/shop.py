"""A small project with one bug: a discount is taken as cents, not as a percentage."""

BUGGY = """def discounted(price, percent):
    return price - percent


def with_tax(price):
    return price * 120 // 100
"""
FIXED = BUGGY.replace("price - percent", "price - price * percent // 100")

OLD_TESTS = """from helpers import same

from shop.prices import discounted, with_tax


def test_tax():
    same(with_tax(500), 600)
"""
NEW_TESTS = f"""{OLD_TESTS}

def test_discount(price):
    assert discounted(price, 25) == 1500


def test_small_discount():
    same(discounted(400, 10), 360)
"""

FILES = {
    "shop/__init__.py": "",
    "shop/prices.py": BUGGY,
    "shop/cart.py": "from shop import prices\n\n\ndef total(items):\n"
    "    return prices.with_tax(sum(items))\n",
    "tests/conftest.py": "import pytest\n\n\n@pytest.fixture\ndef price():\n    return 2000\n",
    "tests/helpers.py": "def same(got, wanted):\n    assert got == wanted\n",
    "tests/test_prices.py": OLD_TESTS,
    "tests/test_cart.py": "from shop.cart import total\n\n\n"
    "def test_total():\n    assert total([200, 300]) == 600\n",
    "pyproject.toml": '[tool.shop]\ncurrency = "EUR"\n\n'
    '[tool.pytest.ini_options]\naddopts = "-q"\n',
    "tox.ini": "[tox]\nenvlist = py3\n",
    ".gitignore": "/generated/\n*.log\n",
    "data/windows.txt": b"one\r\ntwo\r\nthree\r\n",
    "data/latin1.txt": b"caf\xe9\nna\xefve\n",
    "data/spaced.txt": "first\nsecond\n\n\n",
}
FIX = {"shop/prices.py": FIXED}
FIX_COMMAND = "sed -i.bak 's|price - percent|price - price * percent // 100|' shop/prices.py"
FIX_COMMAND += " && rm shop/prices.py.bak"
HIDDEN = {"tests/test_prices.py": NEW_TESTS}
STATEMENT = "A 25% voucher takes only 25 cents off."

TARGETS = ["tests/test_prices.py::test_discount", "tests/test_prices.py::test_small_discount"]
OTHERS = ["tests/test_prices.py::test_tax", "tests/test_cart.py::test_total"]
SPEC = {
    # Importing _pytest takes a tenth of the time that pytest does, in each of many environments.
    "setup": ["python -c 'import _pytest' || pip install pytest"],
    "runner": "pytest",
    "fail_to_pass": TARGETS,
    "pass_to_pass": OTHERS,
}
# For local sandboxes. Each environment is a copy of this one, so it keeps only what pytest uses.
SHARED_SETUP = [
    """set -e
python -c 'import _pytest' && exit
pip install --no-compile pytest
cd "${VIRTUAL_ENV:?}"/lib/*/site-packages
rm -rf pip* setuptools* pkg_resources *distutils*
find pygments/lexers -name '[!_]*.py' ! -name diff.py ! -name python.py -delete
python -m compileall -q .
echo 'import gc; gc.set_threshold(50_000)' >fewer_collections.pth"""
]
