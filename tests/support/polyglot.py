"""The shop and its bug again, for each of the other runners."""

import json
from dataclasses import dataclass, field

import yaml

import swe_eval
from support import shop
from support.files import diff, write_tree

POLYGLOT_IMAGE = "swe-eval-polyglot"


@dataclass(frozen=True)
class Project:
    files: dict
    source: str  # the file with the bug
    hidden: dict
    spec: dict = field(default_factory=dict)

    @property
    def fix(self):
        fixed = self.files[self.source].replace("price - percent", "price - price * percent / 100")
        return {self.source: fixed}

    def plus(self, text, start=None):
        return {self.source: (start or self.files)[self.source] + text}

    def task(self, bench, *, hidden=None, **spec):
        folder = bench.new_path("task")
        write_tree(folder / "repo", self.files)
        spec = {"repo": "../repo", "image": bench.image} | self.spec | spec
        files = {"task.yaml": yaml.safe_dump(spec), "problem_statement.md": shop.STATEMENT}
        files |= {"gold.patch": diff(self.files, self.fix)}
        files |= {"test.patch": diff(self.files, self.hidden | (hidden or {}))}
        return swe_eval.load_tasks(write_tree(folder / "discount", files))[0]

    def grade(self, bench, changes, **details):
        return bench.grade(diff(self.files, changes), self.task(bench, **details))


GO_TESTS = """package prices

import "testing"

func TestDiscount(t *testing.T) {
	for name, price := range map[string]int{"large sum": 2000, "small": 400} {
		price := price
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if got := Discounted(price, 25); got != price*3/4 {
				t.Errorf("got %d", got)
			}
		})
	}
}

func TestTax(t *testing.T) {
	if WithTax(500) != 600 {
		t.Fatal("wrong tax")
	}
}
"""
GO = Project(
    files={
        "go.mod": "module example.test/shop\n\ngo 1.17\n",
        "prices/prices.go": "package prices\n\nfunc Discounted(price, percent int) int {\n"
        "\treturn price - percent\n}\n\nfunc WithTax(price int) int { return price * 120 / 100 }\n",
        "cart.go": 'package shop\n\nimport "example.test/shop/prices"\n\n'
        "func Total(a, b int) int { return prices.WithTax(a + b) }\n",
        "cart_test.go": 'package shop\n\nimport (\n\t"fmt"\n)\n\nfunc ExampleTotal() {\n'
        "\tfmt.Println(Total(200, 300))\n\t// Output: 600\n}\n",
    },
    source="prices/prices.go",
    hidden={"prices/prices_test.go": GO_TESTS},
    spec={
        "runner": "go",
        "fail_to_pass": ["prices/prices_test.go::TestDiscount/large_sum", "TestDiscount"],
        "pass_to_pass": ["prices/prices_test.go::TestTax", "cart_test.go::ExampleTotal"],
    },
)

SCRIPT_TESTS = """const { same } = require("./helper");
const { discounted, withTax } = require("../lib/prices");

describe("prices", () => {
  for (const price of [2000, 400]) {
    it(`takes 25% off ${price}`, () => CHECK(discounted(price, 25), price * 0.75));
  }
  it("adds tax", () => same(withTax(500), 600));
});
"""
PACKAGE = {"name": "shop", "version": "1.0.0", "scripts": {"test": "sh scripts/check.sh"}}
_SCRIPT_FILES = {
    "package.json": json.dumps(PACKAGE),
    "scripts/check.sh": 'mocha --reporter xunit --reporter-option output="$JUNIT_XML" "$@"\n',
    "lib/prices.js": "exports.discounted = (price, percent) => price - percent;\n"
    "exports.withTax = (price) => price * 1.2;\n",
    "test/helper.js": 'exports.same = (a, b) => require("assert").strictEqual(a, b);\n',
    "jest.config.js": 'module.exports = { setupFilesAfterEnv: ["./jest.setup.js"] };\n',
    "jest.setup.js": "jest.setTimeout(9000);\n",
}
_ASSERTS = f'const assert = require("assert");\n{SCRIPT_TESTS}'.replace("CHECK", "assert.equal")


def _script_project(tests, prefix="test/prices.test.js::prices > ", **spec):
    spec["fail_to_pass"] = [f"{prefix}takes 25% off {price}" for price in (2000, 400)]
    spec["pass_to_pass"] = [f"{prefix}adds tax"]
    return Project(_SCRIPT_FILES, "lib/prices.js", {"test/prices.test.js": tests}, spec)


JEST = _script_project(
    SCRIPT_TESTS.replace("CHECK", "expect").replace(", price *", ").toEqual(price *"), runner="jest"
)
NODE = _script_project(
    f'const {{ describe, it }} = require("node:test");\n{_ASSERTS}', runner="node"
)
MOCHA = _script_project(
    _ASSERTS, "prices::", runner="junit", test_command='sh scripts/check.sh "$@"'
)
PROJECTS = {"go": GO, "jest": JEST, "node": NODE, "junit": MOCHA}
