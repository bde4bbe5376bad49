"""A row of SWE-bench or SWE-bench Pro, as a task."""

import ast
import re
import warnings
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from swe_eval.errors import InputError
from swe_eval.patch.diff import changes_in, mend_patch
from swe_eval.patch.paths import ROOT
from swe_eval.tasks.task import (
    Commit,
    Dataset,
    Grading,
    ImageTree,
    Spec,
    Task,
    TaskId,
    Text,
    Twin,
    Validation,
)
from swe_eval.util.files import (
    MAX_TEXT_BYTES,
    Many,
    Record,
    load_json,
    read_text,
    read_utf8,
    validate_fields,
)
from swe_eval.util.option_names import option

START_MARKER = ">>>>> Start Test Output"
END_MARKER = ">>>>> End Test Output"

_ACTIVATE_CONDA = "source /opt/miniconda3/bin/activate && conda activate testbed"
_MAX_TAG_LENGTH = 128
# The official harnesses set no caps, or wide ones.
_LIMITS = {"cpus": 4, "processes": 32_768, "disk_mb": 20_480}
_SWE_BENCH_LIMITS = _LIMITS | {"test_seconds": 1800, "memory_mb": 16_384}
_PRO_LIMITS = _LIMITS | {"test_seconds": 3600, "memory_mb": 30_720}
_PRO_IMAGES = "jefzda/sweap-images"
_PRO_KEEPS_WHOLE_NAME = "instance_element-hq__element-web-ec0f940ef0e8e3b61078f145f34dc40d1938e6c5"
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)


class _OfficialGrading(Grading):
    grader = "official"
    has_own_harness = True

    def spec_to_hash(self, spec: Spec) -> Spec:
        # These are ours and not the row's, and stored runs have hashes with these values.
        as_stored = {"grading_network": True, "disk_mb": Spec.model_fields["disk_mb"].default}
        return spec.model_copy(update=as_stored)


class SweBench(_OfficialGrading):
    """What SWE-bench's harness needs to grade a task. A classic row has only a version."""

    family = "swe-bench"

    version: str = ""
    eval_script: str | None = None
    log_parser: str | None = None
    eval_type: Literal["pass_and_fail", "fail_only"] = "pass_and_fail"
    assets: dict[str, bytes | str] = {}  # binary files of the tests: their content, or a URL


class Pro(_OfficialGrading):
    """What SWE-bench Pro's harness needs to grade a task."""

    family = "swe-bench-pro"

    check_out_tests: str  # it names the fix's commit
    test_files: list[str]
    # These three are in the user's folder of scripts, and not in the row.
    run_script: bytes | None = None
    parser: bytes | None = None
    exports: list[str] = []


def decode_cell(cell: Any) -> Any:
    """Parse a cell that holds JSON or a Python literal. Neither parser runs anything."""
    if not isinstance(cell, str):
        return cell
    with suppress(orjson.JSONDecodeError):
        return load_json(cell)
    if len(cell) > MAX_TEXT_BYTES:
        raise ValueError("is not JSON, and past the limit of 8 MiB for Python. Write it as JSON")
    try:
        with warnings.catch_warnings(action="ignore"):  # of unknown escapes
            value = ast.literal_eval(cell.strip())
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise ValueError(
            'is neither JSON nor a Python literal. Write a list as ["first", "second"]'
        ) from None
    if re.search(r"\0\s+\0", _QUOTED.sub("\0", cell)):  # Python joins ['a' 'b'] into ['ab']
        raise ValueError(
            "has no commas between its items, as when pandas writes an array to CSV. "
            "Save the rows as JSON Lines or Parquet"
        )
    return value


def _refuse_count_of_days(when: datetime) -> datetime:
    if when.year <= 1970:  # a spreadsheet's 43560, taken for seconds
        raise ValueError("must be a date. Write it as YYYY-MM-DD")
    return when


def _clean_prose(cell: Any) -> Any:
    """Undo a text's extra encoding, and normalize its line ends."""
    # About half of Pro's texts were encoded once too often, quotes and all.
    if isinstance(cell, str) and cell.startswith('"'):
        with suppress(orjson.JSONDecodeError):
            cell = orjson.loads(cell)
    return re.sub(r"\r+\n?", "\n", cell).strip() if isinstance(cell, str) else cell


_Names = Annotated[Many[str], BeforeValidator(decode_cell)]
_Prose = Annotated[str, BeforeValidator(_clean_prose)]


class _BenchmarkRow(Record):
    """The columns that SWE-bench and SWE-bench Pro share."""

    # With any bound on its length, text is checked for lone surrogates, which JSON cannot hold.
    model_config = ConfigDict(coerce_numbers_to_str=True, str_min_length=0)

    instance_id: TaskId
    repo: Text
    base_commit: Commit
    problem_statement: _Prose
    patch: str
    test_patch: str = ""
    fail_to_pass: _Names = Field(validation_alias=AliasChoices("FAIL_TO_PASS", "fail_to_pass"))
    pass_to_pass: _Names = Field(validation_alias=AliasChoices("PASS_TO_PASS", "pass_to_pass"))
    created_at: Annotated[datetime, AfterValidator(_refuse_count_of_days)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, data: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in data.items() if value not in (None, "")}


class _Asset(Record):
    path: Text
    url: str = ""
    content: bytes | None = None  # from a task's folder


class _Assets(Record):
    test_patch: list[_Asset] | None = None
    patch: list[_Asset] | None = None


class _SweBenchRow(_BenchmarkRow):
    version: str = ""
    image: Text | None = None
    eval_script: str | None = None
    log_parser: str | None = None
    eval_type: Literal["pass_and_fail", "fail_only"] = "pass_and_fail"
    image_assets: Annotated[_Assets, BeforeValidator(decode_cell)] = _Assets()
    twin: Twin | None = None


class _ProRow(_BenchmarkRow):
    requirements: _Prose = ""
    interface: _Prose = ""
    before_repo_set_cmd: str
    selected_test_files_to_run: _Names
    dockerhub_tag: Text | None = None


def is_pro_v2(row: dict[str, Any]) -> bool:
    """Tell whether a row is of SWE-bench Pro V2, or later.

    It has v1's columns and a few more. Any of those counts, since a copy may have kept only some.
    """
    if "swe-bench_pro-v2" in str(row.get("docker_image")).lower():
        return True
    if not row.keys() & {"before_repo_set_cmd", "dockerhub_tag"}:  # SWE-bench has a version too
        return False
    if major := re.match(r"v?([0-9]+)", str(row.get("version")).strip().lower()):
        return major[1] != "1"
    return row.get("hard") not in (None, "")


def read_row(
    data: dict[str, Any], place: str, folder: Path, dataset: Dataset, scripts: Path | None
) -> Task:
    """Make a task of a row. `scripts` is the folder of SWE-bench Pro's run scripts."""
    if "image_name" in data and "test_patch" not in data:
        raise InputError(f"{place}: is a SWE-smith row, whose patch is the bug. It cannot be used.")
    if "before_repo_set_cmd" in data:
        return _read_pro_row(validate_fields(_ProRow, data, place), place, folder, dataset, scripts)
    return _read_swe_bench_row(validate_fields(_SweBenchRow, data, place), place, folder, dataset)


def _read_swe_bench_row(row: _SweBenchRow, place: str, folder: Path, dataset: Dataset) -> Task:
    name = row.instance_id.lower().replace("__", "_1776_")
    settings: dict[str, Any] = {"image": row.image or f"swebench/sweb.eval.x86_64.{name}:latest"}
    if row.twin:
        settings["twin"] = row.twin
        if row.twin.how == "rename":  # its tree is laid over the official image
            settings |= {"image": None, "dockerfile": "Dockerfile"}
    tree = ImageTree(ROOT, f"git cat-file -e {row.base_commit}^{{commit}}", _ACTIVATE_CONDA)
    grading = _swe_bench_grading(row, place)
    return _make_task(row, place, folder, dataset, settings | _SWE_BENCH_LIMITS, tree, grading)


def _read_pro_row(
    row: _ProRow, place: str, folder: Path, dataset: Dataset, scripts: Path | None
) -> Task:
    settings = {"image": _pro_image(row), **_PRO_LIMITS}
    # Pro's harness resets the tree before it applies a patch.
    tree = ImageTree("/app", f"git reset -q --hard {row.base_commit}", ":")
    task = _make_task(row, place, folder, dataset, settings, tree, _pro_grading(row, scripts))
    statement = (
        f"{row.problem_statement}\n\nRequirements:\n{row.requirements}"
        f"\n\nNew interfaces introduced:\n{row.interface}"
    )
    return replace(task, problem_statement=statement)


def _make_task(
    row: _BenchmarkRow,
    place: str,
    folder: Path,
    dataset: Dataset,
    settings: dict[str, Any],
    tree: ImageTree,
    grading: Grading,
) -> Task:
    """Put together what both benchmarks' rows have, and what one of them adds."""
    gold_patch = mend_patch(row.patch.encode())
    if not changes_in(gold_patch):
        raise InputError(f"{place}: patch: is not a diff. Put the reference fix in it.")
    shared = row.model_dump(include={"repo", "base_commit", "fail_to_pass", "pass_to_pass"})
    shared |= {"runner": grading.family, "visibility": "public"}
    shared["created_at"] = row.created_at.date() if row.created_at else None
    no_target = Validation(
        content_hash="", problems=["It lists no target test, so any patch would pass."]
    )
    return Task(
        id=row.instance_id,
        place=place,
        folder=folder,
        spec=validate_fields(Spec, shared | settings, place),
        problem_statement=row.problem_statement,
        gold_patch=gold_patch,
        test_patch=mend_patch(row.test_patch.encode()),
        image_tree=tree,
        grading=grading,
        dataset=dataset,
        validation=None if row.fail_to_pass else no_target,
    )


def _swe_bench_grading(row: _SweBenchRow, place: str) -> SweBench:
    """Gather what grading needs from the row, and check its eval_script."""
    script = row.eval_script
    if script and not (START_MARKER in script and END_MARKER in script):
        raise InputError(
            f"{place}: eval_script: must print '{START_MARKER}' and '{END_MARKER}' around its "
            "tests, or no patch could pass. Use a whole copy."
        )
    if script and script.partition("\n")[0].endswith("\r"):  # a patch in it may have CRs of its own
        script = script.replace("\r\n", "\n")
    assets = [*(row.image_assets.test_patch or ()), *(row.image_assets.patch or ())]
    return SweBench(
        version=row.version,
        eval_script=script,
        log_parser=row.log_parser,
        eval_type=row.eval_type,
        assets={each.path: each.url if each.content is None else each.content for each in assets},
    )


def _pro_image(row: _ProRow) -> str:
    """Name the published image of a Pro task."""
    if row.dockerhub_tag:
        return f"{_PRO_IMAGES}:{row.dockerhub_tag}"
    # Older rows have no tag. These are the rules by which the published ones were made.
    repo = row.repo.lower().replace("/", ".")
    name = row.instance_id
    if not name.startswith(_PRO_KEEPS_WHOLE_NAME):
        repo = repo.replace(".element-web", ".element")
        name = name.removesuffix("-vnan")
    return f"{_PRO_IMAGES}:" + f"{repo}-{name.removeprefix('instance_')}"[:_MAX_TAG_LENGTH]


def _pro_grading(row: _ProRow, scripts: Path | None) -> Pro:
    """Gather what grading needs from the row, and from the folder of scripts if there is one."""
    grading = Pro(
        check_out_tests=row.before_repo_set_cmd.strip().rpartition("\n")[2],
        test_files=row.selected_test_files_to_run,
    )
    if not scripts:
        return grading
    if (scripts / "run_scripts").is_dir():
        scripts = scripts / "run_scripts"
    folder = scripts / row.instance_id
    if not folder.is_dir():
        raise InputError(
            f"{option('scripts', str(scripts))}: has no folder {row.instance_id}. "
            "Name an up-to-date clone of scaleapi/SWE-bench_Pro-os."
        )
    dockerfiles = (
        scripts / f"../dockerfiles/{kind}_dockerfile/{row.instance_id}/Dockerfile"
        for kind in ("base", "instance")
    )
    text = "\n".join(read_text(path) for path in dockerfiles if path.exists())
    variables = re.findall(r"^[ \t]*ENV(.*)", text, re.MULTILINE)
    return grading.model_copy(
        update={
            "run_script": _read_script(folder / "run_script.sh"),
            "parser": _read_script(folder / "parser.py"),
            "exports": [f"export{assignment}".rstrip() for assignment in variables],
        }
    )


def _read_script(path: Path) -> bytes:
    return read_utf8(path, MAX_TEXT_BYTES).replace(b"\r\n", b"\n")
