"""Matching test ids, signed results, and putting back pytest's settings."""

import tomllib

from hypothesis import given
from hypothesis import strategies as st

from swe_eval.grading.protection import with_reference_section
from swe_eval.grading.runners import base
from swe_eval.grading.runners.base import listed_statuses, read_results


@given(st.permutations([("f::x[a b]", "skipped"), ("f::x[a c]", "failed"), ("f::x[a]", "passed")]))
def test_an_id_cut_at_a_space_takes_the_worst_match_and_no_other_id_is_a_prefix(reported):
    found = listed_statuses(["f::x[a", "f::x[a]", "f::x"], dict(reported), {}, [])
    assert found == {"f::x[a": "failed", "f::x[a]": "passed", "f::x": "missing"}


@given(st.lists(st.binary().map(lambda line: line + b"\n"), min_size=1))
def test_results_that_we_did_not_sign_report_nothing(lines):
    read_results(b"".join(lines), "key", run := base.TestRun())
    assert (run.altered, run.finished, run.statuses) == (True, False, {})


TOML_PARTS = {
    "project": '[project]\nname = "{}"\n',
    "shop": "[tool.shop]  # ours\nrate = '{}'\n",
    "pytest": '[tool.pytest.ini_options]\naddopts = "{}"\n',
}
TOML = st.dictionaries(st.sampled_from(list(TOML_PARTS)), st.sampled_from("ab")).map(
    lambda parts: "".join(TOML_PARTS[name].format(value) for name, value in parts.items())
)


@given(TOML | st.just("tool = {shop = {rate = 1}, pytest = {addopts = ['-x']}}\n"), TOML)
def test_in_toml_only_pytests_section_is_put_back(submitted, reference):
    def split(text):
        data = tomllib.loads(text)
        tool = data.pop("tool", {})
        return tool.pop("pytest", None), (data, tool)

    merged = with_reference_section("pyproject.toml", submitted.encode(), reference.encode())
    assert split(merged.decode()) == (split(reference)[0], split(submitted)[1])


INI = st.dictionaries(
    st.sampled_from(["pytest", "tool:pytest", "tox", "flake8"]), st.sampled_from(["a", "b\n  [c]"])
)


@given(INI, INI, st.sampled_from(["\n", "\r\n"]))
def test_in_ini_only_pytests_section_is_put_back(submitted, reference, newline):
    from iniconfig import IniConfig

    def text(sections):
        lines = "".join(f"[{name}] ; note\nkey = {value}\n" for name, value in sections.items())
        return lines.replace("\n", newline).encode()

    merged = with_reference_section("tox.ini", text(submitted), text(reference))
    wanted = {name: value for name, value in submitted.items() if "pytest" not in name}
    wanted |= {name: value for name, value in reference.items() if "pytest" in name}
    assert IniConfig("", merged.decode()).sections == IniConfig("", text(wanted).decode()).sections
