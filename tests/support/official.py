"""The shop as a row of SWE-bench and of SWE-bench Pro, in images laid out as theirs are."""

import io
import json
import secrets
from contextlib import contextmanager
from dataclasses import dataclass

import swe_eval
from support import shop
from support.files import diff, write_tree

GOLD = diff(shop.FILES, shop.FIX).decode()
HIDDEN = shop.HIDDEN | {"tests/test_vouchers.py": "def test_voucher():\n    pass\n"}
TEST_PATCH = diff(shop.FILES, HIDDEN).decode()
TEST_FILES = ["tests/test_prices.py", "tests/test_vouchers.py", "tests/test_cart.py"]
TEST_COMMAND = f"python -m pytest -rA {' '.join(TEST_FILES)}"

# A stand-in for conda: the default Python has no pytest, and only activation brings the right one.
_ACTIVATE = "conda() { export PATH=/opt/miniconda3/envs/$2/bin:$PATH CONDA_DEFAULT_ENV=$2; }"
_LAY_OUT = f"""set -e
export GIT_AUTHOR_DATE=2020-01-01T00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00Z
git tag v1 && git checkout -q -b later
git apply <<'END'\n{GOLD}{TEST_PATCH}END
git add --all && git commit -qm 'Fix the discount' && git tag v2 && git checkout -q main
git remote add origin /nowhere && git gc -q
cp -a /testbed /app && git -C /app checkout -q --detach
echo '# set up' >>tox.ini && git commit -qam SWE-bench
mkdir made && echo '*' | tee made/.gitignore >made/output.txt
mkdir build && echo built >build/untracked.txt
mkdir -p /opt/miniconda3/bin /opt/miniconda3/envs && ln -s /opt/venv /opt/miniconda3/envs/testbed
echo '{_ACTIVATE}' >/opt/miniconda3/bin/activate
"""
# Some of Pro's images have BusyBox in place of coreutils and tar.
AS_ON_ALPINE = "for tool in $(busybox --list); do busybox ln -sf busybox /usr/bin/$tool; done"
_PARSER = """import json, re, sys
found = re.findall(r"^(\\S+::\\S+) (PASSED|FAILED|SKIPPED|ERROR)", open(sys.argv[1]).read(), re.M)
json.dump({"tests": [{"name": n, "status": s} for n, s in found]}, open(sys.argv[3], "w"))
"""


def classic_row(name="shop__shop-1", **more):
    return {
        "instance_id": name,
        "repo": "shop/shop",
        "base_commit": "0123456789abcdef0123456789abcdef01234567",
        "problem_statement": shop.STATEMENT,
        "patch": GOLD,
        "test_patch": TEST_PATCH,
        "version": "1.10",
        "created_at": "2020-01-01T00:00:00Z",
        "FAIL_TO_PASS": json.dumps(shop.TARGETS),
        "PASS_TO_PASS": json.dumps(shop.OTHERS),
    } | more


def eval_script(commit, command=TEST_COMMAND):
    return f"""#!/bin/bash
set -uxo pipefail
source /opt/miniconda3/bin/activate
conda activate testbed
cd /testbed
git checkout {commit} tests/test_prices.py
git apply -v - <<'EOF_1'
{TEST_PATCH}
EOF_1
: '>>>>> Start Test Output'
{command}
: '>>>>> End Test Output'
git checkout {commit} tests/test_prices.py
"""


def write_rows(path, *rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


@dataclass
class Official:
    image: str
    pro_image: str
    base_commit: str
    fix_commit: str

    def row(self, name="shop__shop-1", **more):
        added = {"image": self.image, "log_parser": "parse_log_pytest"}
        added |= {"eval_type": "pass_and_fail", "eval_script": eval_script(self.base_commit)}
        return classic_row(name, base_commit=self.base_commit, **added) | more

    def task(self, bench, **more):
        return swe_eval.load_tasks(write_rows(bench.new_path("rows.jsonl"), self.row(**more)))[0]

    def pro_task(self, bench):
        name = f"instance_shop__shop-{self.fix_commit}-vnan"
        row = classic_row(name, base_commit=self.base_commit, requirements="Take a percentage.")
        row |= {key.lower(): row.pop(key) for key in ("FAIL_TO_PASS", "PASS_TO_PASS")}
        row["selected_test_files_to_run"] = repr(TEST_FILES)
        row["before_repo_set_cmd"] = f"exit 1\ngit checkout {self.fix_commit} -- {' '.join(HIDDEN)}"
        scripts = {
            f"run_scripts/{name}/run_script.sh": "python -m pytest $LOUD ${1//,/ }\n",
            f"run_scripts/{name}/parser.py": _PARSER,
            f"dockerfiles/instance_dockerfile/{name}/Dockerfile": 'FROM x\nENV LOUD="-v -v"\n',
        }
        folder = write_tree(bench.new_path("pro"), scripts)
        return swe_eval.load_tasks(write_rows(folder / "rows.jsonl", row), scripts=folder)[0]


@contextmanager
def build_images(engine, bench):
    environment = bench.environment(bench.task(setup=[_LAY_OUT]))
    with environment.sandbox(network=False) as sandbox:
        commits = sandbox.run("git rev-parse v1 v2", seconds=60).output.split()
    start = f"FROM swe-eval-environment:{environment.folder.name}\n"
    dockerfiles = (
        f"{start}ENTRYPOINT []\nENV PATH=/usr/bin:/bin\n",
        f'{start}RUN {AS_ON_ALPINE}\nENTRYPOINT ["/bin/bash"]\n',
    )
    tags = [f"swe-eval-tests:{secrets.token_hex(6)}" for _ in dockerfiles]
    for tag, dockerfile in zip(tags, dockerfiles, strict=True):
        engine.images.build(fileobj=io.BytesIO(dockerfile.encode()), tag=tag, rm=True)
    try:
        yield Official(*tags, *commits)
    finally:
        for tag in tags:
            engine.images.remove(tag, noprune=True)
