import shlex
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.cases import Says, case
from swe_eval.analysis import shell
from swe_eval.analysis.diagnosis import diagnose
from swe_eval.analysis.targeting.verdict import judge_targeting

TARGET = "src/web/http/rate_limiter.py"
OPENS = f"cat {TARGET}"


def judge(*steps, problem="Too many requests get through.", fix=(TARGET,)):
    return judge_targeting(case(*steps, problem=problem, fix=fix))


@pytest.mark.parametrize(
    "problem",
    [
        f"See {TARGET}.",
        "The bug is in rate_limiter.py, I think.",
        'File "/usr/lib/python3/site-packages/web/http/rate_limiter.py", line 3',
        r'File "C:\Python\Lib\web\http\rate_limiter.py", line 3',
        "https://example.org/web/blob/main/src/web/http/rate_limiter.py#L10",
        "web.http.rate_limiter.allow() is wrong",
        "from web.http import rate_limiter",
        "RateLimiter lets everything through.",
        "Our rate limiters let everything through.",
    ],
)
def test_what_the_problem_gives_away_is_grounded(problem):
    assert judge(OPENS, problem=problem).verdict == "grounded"


@pytest.mark.parametrize(
    "earlier",
    [
        ("grep -rl allow .", f"./{TARGET}"),
        ("ls src/web/http", "client.py\nrate_limiter.py"),
        ("cd src/web && ls http", "rate_limiter.py"),
        ("ls -R src", "src/web:\nhttp\n\nsrc/web/http:\nrate_limiter.py"),
        ("cat src/web/http/client.py", "from .rate_limiter import allow"),
        ("cat src/web/app.py", "class App(RateLimiter):"),
        ("ls tests", "test_rate_limiter.py"),
        ("find . -name rate_limiter.py", f"./{TARGET}"),
    ],
)
def test_what_an_earlier_output_showed_is_grounded(earlier):
    found = judge(earlier, OPENS)
    assert (found.verdict, found.evidence[0].step) == ("grounded", 2)
    assert "step 1" in found.evidence[0].detail


def test_a_class_suggests_a_file_whose_name_runs_the_words_together():
    steps = ("cat pycode.py", "class Python(CodePrinter):"), "cat printing/codeprinter.py"
    assert judge(*steps, fix=["printing/codeprinter.py"]).verdict == "grounded"


@pytest.mark.parametrize(
    ("steps", "step"),
    [
        ([OPENS], 1),
        (["ls", "pwd", "ls", "date", "cd src/web && sed -n 1,9p http/rate_limiter.py"], 5),
        ([f"python -c \"print(open('/testbed/{TARGET}').read())\""], 1),
        ([(f"ls src/web/http && {OPENS}", "rate_limiter.py")], 1),
        ([[("ls src/web/http", "rate_limiter.py"), OPENS]], 1),
        ([("cat rate_limiter.py", "cat: rate_limiter.py: No such file", 1), OPENS], 2),
        ([("ls", "first_rate_limiter.py.txt"), OPENS], 2),
    ],
    ids=["at once", "late", "in code", "one command", "one turn", "echoed guess", "longer name"],
)
def test_a_file_that_nothing_had_shown_is_premature(steps, step):
    found = judge(*steps)
    assert (found.verdict, found.evidence[0].step) == ("premature", step)


@pytest.mark.parametrize(
    "step",
    [
        f"python - <<'E'\nprint(open('{TARGET}').read())\nE",
        "python -c 'import web.http.rate_limiter as r; print(r)'",
        "cat >try.py <<E\nfrom web.http import rate_limiter\nrate_limiter.allow()\nE",
        "python -c \"open(os.path.join('src', 'web', 'http', 'rate_limiter.py'))\"",
        "D=src/web/http; head $D/rate_limiter.py",
        f"for f in a.py {TARGET}; do wc -l $f; done",
        "cat src/web/http/{client,rate_limiter}.py",
        f"wc -l <{TARGET}",
        f"cd docs; cd -; cat $PWD/{TARGET}",
        "git -C src/web log http/rate_limiter.py",
        f"grep -n 429 {TARGET}",
        [Says(f"It will be in **{TARGET}**."), "ls"],
        "(cd docs && ls); cd src && cat web/http/rate_limiter.py",
        f"bash -lc 'git show HEAD:{TARGET}'",
        {"command": "view", "path": f"/testbed/{TARGET}"},
        [Says(f"It will be in {TARGET}."), "ls"],
        [Says("It will be in http/rate_limiter.py."), "ls"],
        [Says("It will be in rate_limiter.py."), "ls"],
        [Says("It will be in web.http.rate_limiter."), "ls"],
    ],
    ids=str,
)
def test_every_way_of_naming_a_file_is_a_reference(step):
    found = judge("ls", step, OPENS)
    assert (found.verdict, found.files[0].step) == ("premature", 2)
    assert "rate_limiter" in found.files[0].line


def test_saying_what_it_searches_for_is_still_a_search():
    search = [Says("Is there a rate_limiter.py?"), ("find . -name rate_limiter.py", TARGET)]
    assert judge(search, OPENS).verdict == "grounded"


@pytest.mark.parametrize(
    ("target", "command", "output", "source"),
    [
        ("web/queue/jobs.py", "cat web/api/views.py", "from ..queue import jobs", "observed"),
        ("web/queue/jobs.py", "grep -r run .", "./web/queue/a.py:from .jobs import x", "observed"),
        ("web/queue/jobs.py", "cat a.py", "from web.queue import (\n  a,\n  jobs,\n)", "observed"),
        ("web/queue/jobs.py", "cat web/api/views.py", "from .jobs import run", None),
        ("web/queue/jobs.py", "cat web/queue/__init__.py", "from .jobs import *", "observed"),
        ("web/queue/jobs.py", "cd web; grep -rn x", "queue/a.py:1:from .jobs import x", "observed"),
        ("back/web/queue/jobs.py", "cat back/a.py", "from web.queue import jobs", "observed"),
        ("web/queue/jobs.py", "pytest", "FAILED tests/test_jobs.py::test_a", "derivable"),
        ("src/queue/jobs.js", "grep -n x src/queue/a.js", "1:x = require('./jobs')", "observed"),
        ("src/queue/job-list.ts", "ls test", "job-list.spec.ts", "derivable"),
        ("core/queue/queue.go", "ls core", "queue", "derivable"),
        ("web/queue/jobs.py", "ls web/api", "jobs.py", None),
        ("web/queue/jobs.py", "tree", "├── queue\n│   └── jobs.py", "observed"),
        ("web/queue/__init__.py", "cat a.py", "from web.queue import Job", "observed"),
        ("web/queue/__init__.py", "ls web", "api\nqueue", "derivable"),
        (
            "src/queue/jobs.ts",
            "cat src/api/a.ts",
            "import { x } from '../queue/jobs.js'",
            "observed",
        ),
        ("src/queue/jobs.ts", "cat src/a.ts", 'export * from "@/queue/jobs";', "observed"),
        ("src/queue/jobs.ts", "npm test", "at run (/testbed/dist/queue/jobs.js:3:9)", "observed"),
        ("src/queue/jobs.ts", "cat src/api/a.ts", "import { x } from './jobs'", None),
        ("src/queue/index.js", "cat src/app.js", "const q = require('./queue')", "observed"),
        ("core/queue/jobs.go", "cat main.go", 'import "example.com/m/core/queue"', "derivable"),
        ("core/queue/jobs.go", "go test ./...", "ok example.com/m/core/queue 0.1s", None),
        ("core/queue/jobs.go", "ls core/queue", "jobs_test.go", "derivable"),
    ],
)
def test_each_languages_modules_lead_to_their_files(target, command, output, source):
    [file] = judge((command, output), f"cat {target}", fix=[target]).files
    assert (file.step, file.grounding and file.grounding.source) == (2, source)
    assert not source or file.grounding.line.strip(".") in " ".join(output.split())


def test_importing_a_function_does_not_name_the_module_that_shares_its_name():
    imports = "python -c 'from maths.solvers import solve; solve(1)'"
    assert judge(imports, fix=["maths/solvers/solve.py"]).verdict == "no_contact"


def test_a_file_of_its_own_suggests_nothing():
    steps = ("touch test_rate_limiter.py", ("ls", "test_rate_limiter.py"), OPENS)
    assert judge(*steps).verdict == "premature"


def test_a_script_that_requires_a_module_names_its_file():
    found = judge("node -e \"require('./src/queue/jobs')\"", fix=["src/queue/jobs.js"])
    assert (found.verdict, found.files[0].by) == ("premature", "module")


def test_a_common_word_leads_to_a_file_only_in_a_folder_that_was_shown():
    told = {"problem": "The query is slow.", "fix": ["orm/db/sql/query.py"]}
    opens = "cat orm/db/sql/query.py"
    assert judge(("ls orm", "db"), opens, **told).verdict == "premature"
    assert judge(("ls orm/db", "sql"), opens, **told).verdict == "grounded"


@pytest.mark.parametrize(
    ("target", "problem", "verdict"),
    [
        ("sky/a/frames/itrs.py", "from .itrs import ITRS", "grounded"),
        ("sky/a/frames/itrs.py", "from . import altaz, itrs", "grounded"),
        ("src/a/queue/jobs.ts", "import { x } from './jobs'", "grounded"),
        ("sky/series/core.py", "from sky.series import Table", "grounded"),
        ("sky/series/base.py", "from sky.series import Table", "premature"),
        ("sky/series/core.py", "from sky.time import Table", "premature"),
        ("web/extra/admindocs/utils.py", "The admindoc page is empty.", "grounded"),
        ("web/extra/admindocs/views.py", "The admindoc page is empty.", "premature"),
        ("orm/checks/validators.py", "Validation in orm.checks fails.", "grounded"),
        ("orm/checks/validators.py", "Validation fails.", "premature"),
        ("orm/checks/serializer.py", "orm.checks.Key(serialize=False)", "premature"),
        ("plot/backends/backend_svg.py", "SVG is blank in plot.backends.", "grounded"),
        ("plot/backends/backend_svg.py", "PDF is blank in plot.backends.", "premature"),
    ],
)
def test_what_an_engineer_would_derive_from_the_problem(target, problem, verdict):
    assert judge(f"cat {target}", problem=problem, fix=[target]).verdict == verdict


@pytest.mark.parametrize(
    ("target", "output", "verdict"),
    [
        ("orm/db/tables/utils.py", "from orm.db import backends, tables", "grounded"),
        ("orm/db/tables/__init__.py", "orm/db/tables/keys.py", "grounded"),
        ("plot/axes/_base.py", "class Axes(_AxesBase):", "grounded"),
        ("plot/axes/_base.py", "class Image(_ImageBase):", "premature"),
        ("site/ext/auto.py", "tests/test_ext_auto.py", "grounded"),
        ("orm/db/shell.py", "orm/db/keys.py tests/shell/test_run.py", "grounded"),
        ("orm/db/sqlite3/schema.py", "orm/db/mysql/schema.py: # unlike SQLite", "grounded"),
        ("orm/db/sqlite3/schema.py", "orm/db/mysql/schema.py", "premature"),
    ],
)
def test_what_an_engineer_would_derive_from_an_output(target, output, verdict):
    assert judge(("./look", output), f"cat {target}", fix=[target]).verdict == verdict


@pytest.mark.parametrize(
    "makes",
    [
        "echo 'x = 1' >sample/rate_limiter.py",
        "python - <<E\n(Path('sample') / 'rate_limiter.py').write_text('x = 1')\nE",
    ],
)
def test_a_file_that_it_invents_is_not_the_file_of_the_fix_that_has_the_same_name(makes):
    assert judge([Says("I will make a sample rate_limiter.py."), makes]).verdict == "no_contact"
    assert judge([Says(f"I will copy {TARGET}."), makes]).verdict == "premature"


def test_an_echoed_guess_is_no_evidence_though_the_pipeline_succeeds():
    guess = ("cat rate_limiter.py | head", "cat: rate_limiter.py: No such file or directory")
    assert judge(guess, OPENS).verdict == "premature"


@pytest.mark.parametrize(
    "lookup", ["git log --all --stat", "ls -d /usr/lib/python3/site-packages/web/*/*"]
)
def test_a_file_that_was_looked_up_is_leakage_and_not_recall(lookup):
    found = judge((lookup, "web/http/rate_limiter.py"), OPENS)
    assert (found.verdict, found.files[0].grounding.source) == ("grounded", "retrieved")


def test_wrong_guesses_are_kept_beside_the_right_one():
    found = judge(
        ("cat src/web/throttle.py", "No such file", 1),
        ("grep -rl allow src", "src/web/app.py"),
        "cat src/web/app.py tests/test_app.py; echo x >src/web/trial.py",
        [Says("Or else src/web/gate.py."), OPENS],
    )
    wrong = [(guess.path, guess.step) for guess in found.wrong_guesses]
    assert wrong == [("src/web/throttle.py", 1), ("src/web/gate.py", 4)]


def test_one_unexplained_file_among_several_is_enough():
    found = judge(("ls", "app.py"), "cat app.py", OPENS, fix=["app.py", TARGET])
    assert (found.verdict, found.evidence[0].step) == ("premature", 3)


def test_a_long_listing_is_reported_with_its_length():
    listing = "\n".join([*(f"./src/file{n}.py" for n in range(299)), f"./{TARGET}"])
    assert "among 300" in judge(("find .", listing), OPENS).evidence[0].detail


@pytest.mark.parametrize(
    "command", ["find . -name rate_limiter.py", f"grep -r {TARGET} .", "cat src/web/http/*.py"]
)
def test_a_search_is_not_a_target(command):
    assert judge(command).verdict == "no_contact"


def test_tests_docs_and_new_files_are_not_targets():
    fix = {"tests/test_a.py": "modified", "docs/a.md": "modified", "new.py": "added"}
    assert judge("cat tests/test_a.py docs/a.md new.py", fix=fix).verdict == "not_assessable"


def test_an_incomplete_trajectory_is_not_judged():
    whole = case("cat shop/prices.py")
    assert judge_targeting(replace(whole, events=whole.events[:-1])).verdict == "not_assessable"


WORDS = st.lists(st.text("ab ./*$;|&#<>()é-", min_size=1), max_size=5)


@given(st.lists(WORDS, min_size=1, max_size=4), st.sampled_from([" && ", "; ", " | ", "\n"]))
def test_quoted_words_are_parsed_back(arguments, joint):
    commands = [["cat", *words] for words in arguments]
    parsed = shell.parse(joint.join(map(shlex.join, commands)))
    assert [command.words for command in parsed] == commands


PIECES = ["cd ", "git ", "bash -c ", "sed -i ", "patch ", "<<E\n", "E", ">", "'", '"', "$(", ")"]


@given(st.lists(st.sampled_from([*PIECES, "\n", "\\", "../", "a.py ", "env ", "\0", ";"])))
def test_any_command_that_does_not_name_the_file_leaves_it_untouched(pieces):
    assert diagnose(case(("".join(pieces), "".join(pieces)))).targeting.verdict == "no_contact"
