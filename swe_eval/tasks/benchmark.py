"""What a public benchmark's task has beside the usual: its source, and its official tests."""

from typing import Literal

from pydantic import ConfigDict

from swe_eval.files import Record

Family = Literal["swe-bench", "swe-bench-pro"]
START_MARKER, END_MARKER = ">>>>> Start Test Output", ">>>>> End Test Output"


class Dataset(Record):
    name: str  # a Hugging Face id, or a path
    split: str | None = None
    revision: str | None = None
    version: str | None = None  # where one revision holds several

    def __str__(self) -> str:
        revision = f"@{self.revision[:12]}" if self.revision else ""
        part = ", ".join(name for name in (self.version, self.split) if name)
        return self.name + revision + (f" ({part})" if part else "")


class SweBench(Record):
    """A classic row has only a version."""

    model_config = ConfigDict(ser_json_bytes="base64")

    version: str = ""
    eval_script: str | None = None
    log_parser: str | None = None
    eval_type: Literal["pass_and_fail", "fail_only"] = "pass_and_fail"
    assets: dict[str, bytes | str] = {}  # binary files of the tests: their content, or a URL


class Pro(Record):
    model_config = ConfigDict(ser_json_bytes="base64")

    check_out_tests: str  # it names the fix's commit
    test_files: list[str]
    # These three are in the user's folder of scripts, and not in the row.
    run_script: bytes | None = None
    parser: bytes | None = None
    exports: list[str] = []


class Benchmark(Record):
    id: str
    place: str
    dataset: Dataset
    harness: SweBench | Pro

    @property
    def family(self) -> Family:
        return "swe-bench-pro" if isinstance(self.harness, Pro) else "swe-bench"
