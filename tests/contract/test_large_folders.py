"""A large folder that setup made, such as node_modules, gives the same patch as a small one."""

import pytest

from support.files import diff, write_tree
from support.official import AS_ON_ALPINE
from support.workspace import bare_task, output_of
from swe_eval.patch.diff import changes_in
from swe_eval.sandbox import changes
from swe_eval.sandbox.capture import take_patch
from swe_eval.sandbox.changes import TreeWatch
from swe_eval.sandbox.workspace import watch_tree

FILES = {".gitignore": "deps/\ncache/\nbuilt/\nlifted/\n", "web/app.js": "1\n"}
GOLD = diff(FILES, {"built/gold.js": "1\n"})
SETUP = """
for top in web/deps cache built lifted 'web/[x]/deps' target; do
  mkdir -p "$top"/{a,b}/lib; for f in {a,b}/lib/{1,2,3,4}.js; do echo 1 >"$top/$f"; done
done
touch target/CACHEDIR.TAG
"""
WORK = """
mv cache/a cache/was_a; mv cache/b cache/a; mv cache/was_a cache/b
echo 2 >web/app.js; echo 2 >built/gold.js; echo 2 >target/a/lib/new.o; echo 2 >lifted/a/new.js
sed -i /lifted/d .gitignore; echo 2 >lifted/a/lib/1.js; echo 2 >'web/[x]/deps/a/new.js'
cd web/deps; mv b moved; cd a/lib
cp -p 1.js /tmp/was.$$; echo 2 >1.js; touch -r /tmp/was.$$ 1.js; rm /tmp/was.$$
chmod +x 2.js; rm 3.js; cat 4.js
echo 2 >new.js; touch -d 2001-01-01 new.js; echo 2 >staged.js; git add -f staged.js
mkdir __pycache__; echo 2 >__pycache__/x.pyc
"""
MANY_IN_GIT = "touch .git/{1..8}"
TAKEN = {".gitignore", "web/app.js", "built/gold.js", "lifted/a/new.js", "web/deps/a/lib/staged.js"}
EDITED = {"web/deps/a/lib/1.js", "web/deps/a/lib/2.js", "lifted/a/lib/1.js"}
EDITED |= {f"cache/{swapped}/lib/{n}.js" for swapped in "ab" for n in (1, 2, 3, 4)}
NEW = {"web/deps/a/lib/new.js", "web/[x]/deps/a/new.js"}
NEW |= {f"web/deps/moved/lib/{n}.js" for n in (1, 2, 3, 4)}


@pytest.fixture(autouse=True)
def few_files_are_many(monkeypatch):
    monkeypatch.setattr(changes, "LARGE_FOLDER_FILES", 8)


def require_same_work(bench, *commands_first):
    repo = write_tree(bench.new_path("repo"), FILES)
    environment = bench.environment(bare_task(bench, repo, gold=GOLD, setup=[SETUP]))
    start = environment.snapshot
    with environment.sandbox(network=False) as sandbox, environment.trees() as trees:
        for command in commands_first:
            output_of(sandbox, command)
        plain, scan, scanned = TreeWatch(sandbox), sandbox.scan, []
        sandbox.scan = lambda *skipped: scanned.append(scan(*skipped)) or scanned[-1]
        watch = watch_tree(environment, sandbox, trees, start)
        if bench.sandbox != "local":  # whose tree is no overlay
            tops = {path.split("/")[0] for path in scanned[0]}
            assert tops <= {".git", ".gitignore", "web", "built"}
            assert not any("deps" in path for path in scanned[0])
        assert take_patch(sandbox, trees, start, start, watch, GOLD) == (b"", {}, b"")

        output_of(sandbox, WORK)
        taken = take_patch(sandbox, trees, start, start, watch, GOLD)
        assert taken == take_patch(sandbox, trees, start, start, plain, GOLD)
    assert set(changes_in(taken.patch)) == TAKEN
    assert taken.left_out == dict.fromkeys(EDITED | NEW, "ignored")
    assert set(changes_in(taken.left_out_patch)) == NEW


def test_all_work_in_it_is_found_with_no_scan_of_it_at_the_start(each_bench):
    require_same_work(each_bench)


def test_so_it_is_under_busybox(docker_bench):
    require_same_work(docker_bench, AS_ON_ALPINE)


def test_history_that_is_rewritten_before_the_agent_begins_is_not_its_work(docker_bench):
    repo = write_tree(docker_bench.new_path("repo"), FILES)
    environment = docker_bench.environment(bare_task(docker_bench, repo, setup=[MANY_IN_GIT]))
    with environment.sandbox(network=False) as sandbox, environment.trees() as trees:
        output_of(sandbox, "git -c user.name=a -c user.email= commit -qm Again --allow-empty")
        watch = watch_tree(environment, sandbox, trees, environment.snapshot)
        assert watch.changes().written == {}
