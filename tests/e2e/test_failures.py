"""Failures that only a real grading shows."""

from support import shop
from support.files import diff


def test_each_languages_grammar_judges_the_changed_files(bench):
    files = {
        "a.go": "package a\n\nfunc F() int { return 1 }\n",
        "b.js": "const b = <p>{x?.y}</p>;\n",
        "c.ts": "export const c: number = 1;\n",
        "fine.tsx": "export const d = <T,>(x: T) => <p>{x}</p>;\n",
        "flow.js": "export type E = {| e: number |};\n",
    }
    changes = {path: text + ("(\n" if path[1] == "." else "\n") for path, text in files.items()}
    changes["fine.tsx"] += "const e = <p>Tax & fees</p>;\n"  # valid, and beyond the grammar
    changes["flow.js"] += "export type F = {| f: 1 |};\n"
    attempt = bench.grade(diff(shop.FILES | files, changes), bench.task(files=files))
    assert [error.path for error in attempt.grade.syntax_errors] == ["a.go", "b.js", "c.ts"]
    assert (attempt.category, attempt.result.failure.basis) == ("syntax", "executed")
