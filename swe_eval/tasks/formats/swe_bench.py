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
from swe_eval.tasks.task import (
    END_MARKER,
    START_MARKER,
    Benchmark,
    Commit,
    Dataset,
    Pro,
    Spec,
    SweBench,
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

# The official harnesses set no caps, or wide ones.
_LIMITS = {"cpus": 4, "processes": 32_768, "disk_mb": 20_480}
_SWE_BENCH_LIMITS = _LIMITS | {"test_seconds": 1800, "memory_mb": 16_384}
_PRO_LIMITS = _LIMITS | {"test_seconds": 3600, "memory_mb": 30_720}
_PRO_IMAGES = "jefzda/sweap-images"
_PRO_KEEPS_WHOLE_NAME = "instance_element-hq__element-web-ec0f940ef0e8e3b61078f145f34dc40d1938e6c5"
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)


def decoded(cell: Any) -> Any:
    """A cell that holds JSON or a Python literal. Neither parser runs anything."""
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


def _not_a_count_of_days(when: datetime) -> datetime:
    if when.year <= 1970:  # a spreadsheet's 43560, taken for seconds
        raise ValueError("must be a date. Write it as YYYY-MM-DD")
    return when


def _prose(cell: Any) -> Any:
    # About half of Pro's texts were encoded once too often, quotes and all.
    if isinstance(cell, str) and cell.startswith('"'):
        with suppress(orjson.JSONDecodeError):
            cell = orjson.loads(cell)
    return re.sub(r"\r+\n?", "\n", cell).strip() if isinstance(cell, str) else cell


_Names = Annotated[Many[str], BeforeValidator(decoded)]
_Prose = Annotated[str, BeforeValidator(_prose)]


class _BenchmarkRow(Record):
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
    created_at: Annotated[datetime, AfterValidator(_not_a_count_of_days)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _blank_means_absent(cls, data: dict[str, Any]) -> dict[str, Any]:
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
    image_assets: Annotated[_Assets, BeforeValidator(decoded)] = _Assets()
    twin: Twin | None = None


class _ProRow(_BenchmarkRow):
    requirements: _Prose = ""
    interface: _Prose = ""
    before_repo_set_cmd: str
    selected_test_files_to_run: _Names
    dockerhub_tag: Text | None = None


def is_pro_v2(row: dict[str, Any]) -> bool:
    """Whether a row is of SWE-bench Pro V2, or later. It has v1's columns and ids, and a few more.

    Any one of those counts, since a copy may have kept only some.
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
    if "image_name" in data and "test_patch" not in data:
        raise InputError(f"{place}: is a SWE-smith row, whose patch is the bug. It cannot be used.")
    row: _BenchmarkRow
    harness: Pro | SweBench
    if "before_repo_set_cmd" in data:
        row = pro = validate_fields(_ProRow, data, place)
        harness, image, limits = _pro_harness(pro, scripts), _pro_image(pro), _PRO_LIMITS
        statement = f"{pro.problem_statement}\n\nRequirements:\n{pro.requirements}"
        statement += f"\n\nNew interfaces introduced:\n{pro.interface}"
    else:
        row = plain = validate_fields(_SweBenchRow, data, place)
        harness, limits = _swe_bench_harness(plain, place), _SWE_BENCH_LIMITS
        name = plain.instance_id.lower().replace("__", "_1776_")
        image = plain.image or f"swebench/sweb.eval.x86_64.{name}:latest"
        statement = plain.problem_statement
    gold_patch, test_patch = (mend_patch(text.encode()) for text in (row.patch, row.test_patch))
    if not changes_in(gold_patch):
        raise InputError(f"{place}: patch: is not a diff. Put the reference fix in it.")
    benchmark = Benchmark(id=row.instance_id, place=place, dataset=dataset, harness=harness)
    settings = row.model_dump(include={"repo", "base_commit", "fail_to_pass", "pass_to_pass"})
    settings |= {"image": image, "runner": benchmark.family, "visibility": "public"}
    settings |= {"created_at": row.created_at and row.created_at.date()}
    if isinstance(row, _SweBenchRow) and row.twin:
        settings["twin"] = row.twin
        if row.twin.how == "rename":  # its tree is laid over the official image
            settings |= {"image": None, "dockerfile": "Dockerfile"}
    spec = validate_fields(Spec, settings | limits, place)
    task = Task(folder, spec, statement, gold_patch, test_patch, benchmark=benchmark)
    if not row.fail_to_pass:
        problem = "It lists no target test, so any patch would pass."
        return replace(task, validation=Validation(content_hash="", problems=[problem]))
    return task


def _swe_bench_harness(row: _SweBenchRow, place: str) -> SweBench:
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
        assets={a.path: a.url if a.content is None else a.content for a in assets},
    )


def _pro_image(row: _ProRow) -> str:
    if row.dockerhub_tag:
        return f"{_PRO_IMAGES}:{row.dockerhub_tag}"
    # Older rows have no tag. These are the rules by which the published ones were made.
    repo, name = row.repo.lower().replace("/", "."), row.instance_id
    if not name.startswith(_PRO_KEEPS_WHOLE_NAME):
        repo, name = repo.replace(".element-web", ".element"), name.removesuffix("-vnan")
    return f"{_PRO_IMAGES}:" + f"{repo}-{name.removeprefix('instance_')}"[:128]


def _pro_harness(row: _ProRow, scripts: Path | None) -> Pro:
    harness = Pro(
        check_out_tests=row.before_repo_set_cmd.strip().rpartition("\n")[2],
        test_files=row.selected_test_files_to_run,
    )
    if not scripts:
        return harness
    scripts = scripts / "run_scripts" if (scripts / "run_scripts").is_dir() else scripts
    if not (folder := scripts / row.instance_id).is_dir():
        raise InputError(
            f"--scripts {scripts}: has no folder {row.instance_id}. "
            "Name an up-to-date clone of scaleapi/SWE-bench_Pro-os."
        )
    dockerfiles = (
        scripts / f"../dockerfiles/{kind}_dockerfile/{row.instance_id}/Dockerfile"
        for kind in ("base", "instance")
    )
    text = "\n".join(read_text(path) for path in dockerfiles if path.exists())
    run_script, parser = (
        read_utf8(folder / name, MAX_TEXT_BYTES).replace(b"\r\n", b"\n")
        for name in ("run_script.sh", "parser.py")
    )
    exports = [f"export{rest}".rstrip() for rest in re.findall(r"^[ \t]*ENV(.*)", text, re.M)]
    found = {"run_script": run_script, "parser": parser, "exports": exports}
    return harness.model_copy(update=found)
