import shlex

from swe_eval import Sandbox


def find_definition(sandbox: Sandbox, name: str) -> str:
    """Find where a function or class is defined."""
    pattern = shlex.quote(rf"(def|class) {name}\b")
    found = sandbox.run(f"grep -rnE --include='*.py' {pattern} .")
    return found.output or f"Nothing defines {name}."
