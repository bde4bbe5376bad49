"""Short tasks in one repository. Nothing in a problem suggests its file, or the fix's own words."""

import random
from dataclasses import dataclass
from itertools import permutations, product
from pathlib import Path

import yaml

PACKAGE = "depot"
_GOODS = """bread rice tea salt coal wool milk oil soap wine corn fish iron wood paper glass cloth
sugar honey cheese butter coffee pepper cotton silk rope paint sand brick steel flour wax ink tin
lead gas fruit meat nuts seed"""
_CHARGES = """fee tax price cost toll bonus fine rent margin deposit premium credit duty wage refund
profit"""
_ANYTHING = """anchor apple arrow autumn badge banner barrel basket beacon bell bench berry blade
blanket bottle branch bridge brook bucket button cabin camel candle canyon carpet castle cave cedar
chair cherry cliff clock cloud clover coast comet coral crane creek crown daisy desert dragon drum
eagle engine falcon feather fence fern field flame flute forest fountain frost garden gate ghost
giant globe grape grove hammer harbor hawk helmet hill horse island jacket jungle kettle ladder lake
lamp lantern leaf lemon lion maple marble meadow mirror monkey moon moss mountain needle nest ocean
olive orange orchard palace pearl pebble pencil piano pillow pine planet pond rabbit raven reef
ribbon river rocket rose saddle shadow shell shield snake snow spider spring star stone storm stream
summer swan sword temple thunder tiger timber tower trail tree tunnel turtle valley violet wagon
water whale wheel willow window winter wizard wolf"""
_PROBLEMS = (
    "{function} is wrong: it multiplies by {old}, and should multiply by {new}.",
    "We charge too oddly. {function} uses {old} per unit, but the rate is {new}.",
    "Customers complain that {function} gives {old} for one item instead of {new}.",
    "Since Monday {function} returns {old} times the amount. It must be {new} times.",
    "The invoice is off, because {function} has the factor {old} rather than {new}.",
    "Please update {function}, whose old rate of {old} was replaced by {new}.",
)


@dataclass(frozen=True)
class Bug:
    id: str
    function: str
    module: str
    old: int
    new: int
    problem: str
    name: str  # that the fix gives its constant
    comment: str

    @property
    def path(self) -> str:
        return f"{PACKAGE}/{self.module}.py"

    @property
    def source(self) -> str:
        return f"def {self.function}(n):\n    return n * {self.old}\n"

    @property
    def fixed_lines(self) -> list[str]:
        return [f"    {self.name} = {self.new}  # {self.comment}", f"    return n * {self.name}"]

    @property
    def patch(self) -> str:
        first, second = self.source.splitlines()
        lines = [f"--- a/{self.path}", f"+++ b/{self.path}", "@@ -1,2 +1,3 @@", f" {first}"]
        return "\n".join([*lines, f"-{second}", *(f"+{x}" for x in self.fixed_lines), ""])


def draw_bugs(count: int, seed: int) -> list[Bug]:
    chance, anything = random.Random(seed), _ANYTHING.split()
    functions = chance.sample([*product(_GOODS.split(), _CHARGES.split())], count)
    pairs = chance.sample([*permutations(anything, 2)], 2 * count)
    bugs = []
    for parts, module, label in zip(functions, pairs[:count], pairs[count:], strict=True):
        function, (old, new) = "_".join(parts), chance.sample(range(2, 10), 2)
        name, *comment = chance.sample([w for w in anything if w not in module + label], 4)
        problem = chance.choice(_PROBLEMS).format(function=function, old=old, new=new)
        known = ("-".join([PACKAGE, *label]), function, "_".join(module), old, new)
        bugs.append(Bug(*known, problem, name, " ".join(comment)))
    return bugs


def write_tasks(folder: Path, bugs: list[Bug]) -> None:
    package = folder / "repos" / PACKAGE / PACKAGE
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    for bug in bugs:
        (package / f"{bug.module}.py").write_text(bug.source)
        test = [
            f"from {PACKAGE}.{bug.module} import {bug.function}",
            "def test_rate():",
            f"    assert {bug.function}(11) == {11 * bug.new}",
        ]
        hidden = [
            "--- /dev/null",
            "+++ b/test_rate.py",
            "@@ -0,0 +1,3 @@",
            *(f"+{x}" for x in test),
        ]
        spec = {"repo": f"../repos/{PACKAGE}", "image": "python:3.12-slim", "runner": "pytest"}
        spec |= {
            "shared_setup": ["pip install pytest"],
            "fail_to_pass": ["test_rate.py::test_rate"],
        }
        files = {"task.yaml": yaml.safe_dump(spec), "problem_statement.md": bug.problem}
        files |= {"gold.patch": bug.patch, "test.patch": "\n".join([*hidden, ""])}
        (folder / bug.id).mkdir()
        for name, text in files.items():
            (folder / bug.id / name).write_text(text)
