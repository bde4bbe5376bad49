"""A candidate as a task whose test lists are not known yet."""

import posixpath
import re
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

from swe_eval.authoring.mining.drops import Dropped, Reason
from swe_eval.authoring.mining.history import Candidate
from swe_eval.authoring.mining.options import Options
from swe_eval.authoring.mining.other_projects import propose_go, propose_script
from swe_eval.authoring.mining.project import Project, Proposal
from swe_eval.authoring.mining.python_project import propose_python
from swe_eval.authoring.mining.repository import Repository
from swe_eval.files import FORMAT_VERSION
from swe_eval.grading.runners import RUNNERS
from swe_eval.sandbox.trees import SYMLINK
from swe_eval.tasks.paths import is_script, is_test, storable
from swe_eval.tasks.task import Task, TaskSpec

_DECLARES_TESTS = re.compile(rb"(?<![.\w])(test|it|describe|suite)(\.\w+)*\s*[(`]")
_USUAL_IMAGE = "debian:12"


def draft_task(
    candidate: Candidate, repository: Repository, options: Options, image: str | None, folder: Path
) -> Task:
    """Until they are known, one made-up target stands for each file of tests."""
    trees = repository.trees()
    before, after = (
        Project(trees, commit, candidate.written) for commit in (candidate.parent, candidate.commit)
    )
    proposal = _overridden(_propose(before, after, candidate, options), before, options)
    if not (files := _test_files(after, candidate, proposal.runner, options.all_tests)):
        raise Dropped(Reason.NO_RUNNER, f"{proposal.runner} has no file to run")
    fields = asdict(proposal) | options.model_dump(include={"test_results", "test_seconds"})
    fields |= {"format": FORMAT_VERSION, "repo": repository.as_seen_from(folder)}
    fields |= {"base_commit": candidate.parent, "image": image or proposal.image}
    fields |= {"created_at": candidate.written, "visibility": options.visibility}
    fields |= {"fail_to_pass": [f"{path}::test" for path in files]}
    if proposal.runner == "junit":  # whose ids may name no file
        fields["test_args"] = files
    spec = TaskSpec.model_validate({key: value for key, value in fields.items() if value})
    return Task(folder, spec, "", candidate.gold_patch, candidate.test_patch)


def _propose(before: Project, after: Project, candidate: Candidate, options: Options) -> Proposal:
    runner = options.runner
    kinds = (_language(candidate.tests), _language(candidate.code), _language(list(after.files)))
    language = {"pytest": ".py", "go": ".go", "jest": ".js", "node": ".js"}.get(
        runner or "", next(filter(None, kinds), None)
    )
    if language == ".py":
        return propose_python(before)
    if language == ".go":
        return propose_go(before)
    if language == ".js":
        scripts = _test_files(after, candidate, "node", everything=False)
        tests = "".join(map(after.text, scripts[:20]))
        if proposal := propose_script(before, tests, "junit" if options.test_command else runner):
            return proposal
    if options.test_command:
        return Proposal(_USUAL_IMAGE, "junit")
    raise Dropped(Reason.NO_RUNNER)


def _language(paths: list[str]) -> str | None:
    """The commonest, if that is one that we know."""
    suffixes = (".js" if is_script(path) else posixpath.splitext(path)[1] for path in paths)
    counts = Counter(s for s in suffixes if re.fullmatch(r"\.(py|go|js|java|kt|rb|php|cs|rs)", s))
    return max(counts, key=counts.__getitem__, default=None)


def _overridden(proposal: Proposal, project: Project, options: Options) -> Proposal:
    if options.setup is not None:
        setup = [command for command in options.setup if command.strip()]
        proposal = replace(proposal, shared_setup=[], setup=setup)
    if options.test_command:
        proposal = replace(proposal, runner="junit", test_command=options.test_command)
    shared = [*filter(str.strip, options.shared_setup), *proposal.shared_setup]
    named = re.findall(r"[\w./-]+", " ".join(options.shared_setup))
    files = [
        *proposal.shared_files,
        *(p for p in map(posixpath.normpath, named) if p in project.files),
    ]
    files = list(dict.fromkeys(files)) if shared else []
    return replace(
        proposal, shared_setup=shared, shared_files=files, env=proposal.env | options.env
    )


def _test_files(project: Project, candidate: Candidate, runner: str, everything: bool) -> list[str]:
    """Those that the commit changes; or all, if it changes only their helpers or data."""

    def holding_tests(paths: list[str]) -> list[str]:
        paths = [p for p in paths if p in project.files and RUNNERS[runner].may_hold_tests(p)]
        entries = [project.files[path] for path in paths if path == storable(path)]
        entries = [entry for entry in entries if entry.mode != SYMLINK]
        scripts = [entry for entry in entries if is_script(entry.path)]
        contents = zip(scripts, project.trees.contents(scripts), strict=True)
        helpers = {entry.path for entry, text in contents if not _DECLARES_TESTS.search(text)}
        return [entry.path for entry in entries if entry.path not in helpers]

    files = holding_tests(candidate.tests)
    others = list(filter(is_test, project.files))
    if files and not everything:
        packages = {posixpath.dirname(path) for path in files if runner == "go"}
        others = [path for path in others if posixpath.dirname(path) in packages]
    return list(dict.fromkeys([*files, *holding_tests(others)]))
