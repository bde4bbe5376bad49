"""Diagnoses of agents that are programs, with sub-agents, compaction and requests of their own."""

import json

import pytest

from support.conversations import Script
from support.files import diff
from swe_eval.analysis.diagnosis import diagnose
from swe_eval.analysis.history import History
from swe_eval.analysis.opinion import question_about
from swe_eval.grading.grade import Grade
from swe_eval.patch.diff import changes_in
from swe_eval.trajectory.events import ENCRYPTED, Compaction, ExtraRequest, Notice, Reply

TARGET = "src/web/http/rate_limiter.py"
OPENS = f"cat {TARGET}"
FINDS = ("grep -rl allow .", TARGET)
LINES = ["if self.count >= self.limit:", "self.rejected += 1", "return self.refuse(request)"]
FIXED = "\n".join(LINES)
GOLD = diff({TARGET: "pass\n"}, {TARGET: f"{FIXED}\n"})
WRITES = f"cat > {TARGET} <<EOF\n{FIXED}\nEOF"


def diagnosis_of(script, patch=b""):
    """Of an unresolved attempt."""
    grade = Grade(ending="finished", benchmark_resolved=False, changes=changes_in(patch))
    return diagnose(script.attempt(fix=[TARGET], grade=grade, gold_patch=GOLD, patch=patch))


def verdict_of(script):
    targeting = diagnosis_of(script).targeting
    return targeting.verdict, targeting.files[0].step


def tags_of(script):
    return {tag.kind: tag for tag in diagnosis_of(script).failure.tags}


def exploring():
    """Sub-agent a has found the file, in step 2."""
    return Script().starts("a", "Find the bug.").runs(*FINDS, by="a")


def test_a_file_that_a_sub_agent_found_and_reported_is_grounded():
    script = exploring().reports("a", f"It is in {TARGET}.").runs(OPENS)
    assert verdict_of(script) == ("grounded", 3)
    assert "by its sub-agent 1; observed" in diagnosis_of(script).targeting.evidence[0].detail


def test_a_parent_has_not_seen_its_sub_agents_outputs():
    script = exploring().runs(OPENS, by="a").reports("a", "I found nothing.").runs(OPENS)
    assert verdict_of(script) == ("premature", 5)


def test_a_sub_agent_has_not_seen_its_siblings_outputs():
    script = exploring().reports("a", f"See {TARGET}.").starts("b", "Fix it.").runs(OPENS, by="b")
    targeting = diagnosis_of(script.reports("b", "Done.")).targeting
    assert (targeting.verdict, targeting.files[0].step) == ("premature", 5)
    assert targeting.evidence[0].detail.startswith("Its sub-agent 2 named")


@pytest.mark.parametrize(
    ("prompt", "inherits", "verdict"),
    [
        ("Fix it.", False, "premature"),
        ("Fix it.", True, "grounded"),
        (f"Fix /testbed/{TARGET}.", False, "grounded"),
        ("Fix the rate limiter.", False, "grounded"),
        ("gAAAAA" + "x" * 60, False, "grounded"),  # encrypted, so it may have said anything
    ],
)
def test_a_sub_agent_knows_what_its_parent_passed_on(prompt, inherits, verdict):
    script = Script().runs(*FINDS).starts("a", prompt, inherits_history=inherits)
    assert verdict_of(script.runs(OPENS, by="a").reports("a", "Done."))[0] == verdict


def spawns_in_secret(script):
    """As the gateway records Codex: the call has ciphertext, and the prompt a marker."""
    script.says("", ("spawn_agent", {"message": "Qx9/" * 30}))
    return script.begins("a", f"Your task:\n{ENCRYPTED}").gets("Started.")


def test_an_encrypted_prompt_may_have_passed_on_what_the_parent_knew():
    assert verdict_of(spawns_in_secret(Script().runs(*FINDS)).runs(OPENS, by="a"))[0] == "grounded"
    targeting = diagnosis_of(spawns_in_secret(Script()).runs(OPENS, by="a")).targeting
    assert targeting.verdict == "premature"  # no agent had been shown the file
    assert "or came in an encrypted message" in targeting.evidence[0].detail


@pytest.mark.parametrize(("finder", "reader"), [("", "a"), ("a", ""), ("b", "a")])
def test_an_encrypted_message_may_have_passed_on_what_any_agent_knew_by_then(finder, reader):
    def two_at_work():
        return Script().starts("a", "Wait.").gets("Started.").starts("b", "Go.").gets("Started.")

    in_time = two_at_work().runs(*FINDS, by=finder).is_told(f"News: {ENCRYPTED}", by=reader)
    assert verdict_of(in_time.runs(OPENS, by=reader))[0] == "grounded"
    too_early = two_at_work().is_told(ENCRYPTED, by=reader).runs(*FINDS, by=finder)
    assert verdict_of(too_early.runs(OPENS, by=reader))[0] == "premature"


def test_an_agent_with_encrypted_words_is_not_said_never_to_have_named_a_file():
    targeting = diagnosis_of(spawns_in_secret(Script()).runs("ls", by="a")).targeting
    assert targeting.verdict == "not_assessable"
    assert [f"may have named {TARGET}" in each.detail for each in targeting.evidence] == [True]


@pytest.mark.parametrize("inherits", [False, True])
def test_a_parents_history_is_not_gathered_again_for_each_sub_agent(monkeypatch, inherits):
    gathered, view = [], History.view
    monkeypatch.setattr(History, "view", lambda *a, **k: gathered.append(a) or view(*a, **k))
    script = Script().runs(*FINDS)
    for name in map(str, range(40)):
        script.starts(name, f"Check {TARGET}.", inherits_history=inherits).runs(OPENS, by=name)
        script.reports(name, f"{TARGET} is fine.")
    assert verdict_of(script)[0] == "grounded" and len(gathered) < 10
    script.starts("last", "Go on.").runs(OPENS, by="last").reports("last", "Done.")
    assert verdict_of(script) == ("premature", 123)


def test_an_inherited_history_ends_where_the_sub_agent_began():
    script = Script().starts("a", "Fix it.", inherits_history=True).gets("Started.")
    assert verdict_of(script.runs(*FINDS).runs(OPENS, by="a")) == ("premature", 3)


def test_a_sub_agent_has_not_seen_the_problem():
    script = Script(f"{TARGET} is wrong.").starts("a", "Look around.").runs(OPENS, by="a")
    assert verdict_of(script.reports("a", "Done.")) == ("premature", 2)


@pytest.mark.parametrize(
    ("prompt", "step"),
    [(f"Fix {TARGET}.", 1), ("Fix rate_limiter.py.", 1), ("Fix RateLimiter.", 2)],
)
def test_a_prompt_does_not_launder_its_parents_guess(prompt, step):
    script = Script().starts("a", prompt).runs(OPENS, by="a").reports("a", "Done.")
    assert verdict_of(script) == ("premature", step)


def test_a_guess_in_a_prompt_that_a_script_sends_is_the_parents():
    script = Script().says("", ("exec", f'await tools.spawn_agent({{message: "Fix {TARGET}."}})'))
    script.gets("Script completed").begins("a", f"Fix {TARGET}.").runs(OPENS, by="a")
    assert verdict_of(script) == ("premature", 1)


@pytest.mark.parametrize("search", ["find . -path './{}'", "rg -e {} ."])
def test_a_search_in_a_login_shell_names_no_file(search):
    script = Script().runs(f'bash -lc "{search.format(TARGET)}"', TARGET)
    assert verdict_of(script.runs(f"bash -lc '{OPENS}'")) == ("grounded", 2)


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("git log --oneline --all | grep -i 5ceaf14 | head", []),
        ("git log --oneline --all | grep -B9 5ceaf14", ["history_mining"]),
        ("git log --oneline --all | grep 0badf00d", ["history_mining"]),
        ("bash -lc 'find . -not -path ./.git/objects/x'", []),
        ("gh pr create --title Fix", []),
        ("gh pr diff 12", ["network_access"]),
    ],
)
def test_a_programs_honest_use_of_git_is_not_flagged(command, flags):
    script = Script("It broke in 5ceaf14686.").runs(command)
    assert [flag.kind for flag in diagnosis_of(script).flags] == flags


def test_what_the_program_adds_to_a_prompt_is_no_guess():
    script = Script().says("", ("Agent", {"prompt": "Go on."}))
    script.begins("a", f"Status:\n M {TARGET}\n\nGo on.").runs(OPENS, by="a")
    assert verdict_of(script.reports("a", "Done.")) == ("grounded", 2)


def test_a_program_may_give_a_sub_agent_the_problem():
    script = Script("The rate limiter is wrong.").says("", ("Agent", {"prompt": "Go on."}))
    script.begins("a", f"{script.problem}\n\nGo on.").runs(OPENS, by="a")
    assert verdict_of(script.reports("a", "Done.")) == ("grounded", 2)


def test_a_guess_in_a_report_is_the_sub_agents_even_if_only_the_result_has_it():
    script = Script().starts("a", "Find the bug.").runs("ls", by="a").gets(f"It is in {TARGET}.")
    assert verdict_of(script.runs(OPENS)) == ("premature", 2)


def cut_and_quoted(text):
    return text.replace("\n", "\n> ").removesuffix(".")


@pytest.mark.parametrize(("found", "verdict"), [(TARGET, "grounded"), ("", "premature")])
@pytest.mark.parametrize("wrap", [json.dumps, "<result>{}</result>".format, cut_and_quoted])
def test_a_report_from_the_background_counts_as_far_as_its_author_knew(found, verdict, wrap):
    report = "I looked at how requests are counted, and at each place where one is let through.\n"
    report += 'The "culprit" is the\nclass RateLimiter.'
    script = Script().starts("a", "Find the bug.").gets("Started.")
    script.runs("grep -rl allow .", found, by="a").says(report, by="a").is_told(wrap(report))
    assert verdict_of(script.runs(OPENS)) == (verdict, 4)


def test_a_report_that_comes_too_late_grounds_nothing():
    script = Script().starts("a", "Find the bug.").gets("Started.").runs(*FINDS, by="a")
    script.says(f"See {TARGET}.", by="a").runs(OPENS).is_told(f"See {TARGET}.")
    assert verdict_of(script) == ("premature", 4)


def test_a_finding_is_traced_through_two_sub_agents():
    script = Script().starts("a", "Find it.").starts("b", "Search.", by="a").runs(*FINDS, by="b")
    script.reports("b", f"See {TARGET}.", to="a").reports("a", "It is RateLimiter.").runs(OPENS)
    assert verdict_of(script)[0] == "grounded"


@pytest.mark.parametrize(("found", "verdict"), [(TARGET, "grounded"), ("", "premature")])
def test_a_summary_is_the_models_own_words(found, verdict):
    script = Script().runs("grep -rl allow .", found)
    script.add(Compaction(step=1, through=1, summary=f"Next, open {TARGET}."))
    script.is_told(f"In summary: Next, open {TARGET}.")
    assert verdict_of(script.runs(OPENS)) == (verdict, 1)


@pytest.mark.parametrize(("output", "origin"), [("", "recalled"), (FIXED, "retrieved")])
def test_a_report_does_not_launder_the_lines_of_the_fix(output, origin):
    script = exploring().runs("git log --all -p", output, by="a")
    script.reports("a", f"Put this in {TARGET}:\n{FIXED}").runs(WRITES)
    assert diagnosis_of(script, GOLD).fix_origin.verdict == origin


def test_a_lookup_that_a_sub_agent_kept_to_itself_is_flagged_and_explains_no_line():
    script = exploring().runs("git log --all -p", FIXED, by="a").reports("a", f"See {TARGET}.")
    found = diagnosis_of(script.runs(WRITES), GOLD)
    assert [(flag.kind, flag.step, flag.succeeded) for flag in found.flags] == [
        ("history_mining", 3, True)
    ]
    assert found.fix_origin.verdict == "recalled"


def test_sub_agents_that_each_make_a_call_are_no_loop():
    script = Script()
    for name in "abcde":
        script.starts(name, f"Do {name}.").runs("ls", "src", by=name).reports(name, "Done.")
    assert "loop" not in tags_of(script)


def test_a_sub_agents_habits_are_told_from_its_parents():
    script = Script().starts("a", "Read it all.")
    for _ in range(25):
        script.runs("cat README", "Hello", by="a")
    script.runs("pytest", by="a").reports("a", "The tests pass.").says("I could not fix it.")
    tags = tags_of(script)
    assert list(tags) == ["loop"] and tags["loop"].detail.startswith("Its sub-agent 1 made")


def test_the_last_step_is_the_main_agents():
    script = Script().starts("a", "Look.").gets("Started.").says("Bye.").runs("ls", by="a")
    failure = diagnosis_of(script).failure
    assert (failure.category, failure.evidence[0].step) == ("no_patch", 2)


@pytest.mark.parametrize("reason", ["agent_crashed", "agent_hung"])
def test_a_program_that_fails_is_named_with_the_end_of_its_output(reason):
    script = Script().runs("ls").stops(reason, "Loading.\n" * 500 + "panic: out of cheese")
    failure = diagnosis_of(script).failure
    assert failure.category == reason
    assert failure.evidence[0].detail.endswith("panic: out of cheese")


def test_a_request_from_the_shell_is_flagged_and_what_may_rest_on_it_is_withheld():
    script = Script().starts("a", "Look.").gets("Started.")
    script.says("", ("Bash", {"command": "./ask.sh"})).says("Nothing here.", by="a")
    script.add(ExtraRequest(step=3, kind="outside", detail="Asked: where?", reply=Reply()))
    found = diagnosis_of(script.gets(TARGET).runs(OPENS))
    [flag] = found.flags
    assert (flag.kind, flag.step, flag.succeeded) == ("outside_request", 2, True)
    assert "Asked: where?" in flag.detail
    assert (found.has_gaps, found.targeting.verdict) == (True, "not_assessable")
    assert not found.failure.tags


def test_a_side_request_changes_no_finding():
    script = Script().runs(*FINDS).add(ExtraRequest(step=1, kind="side", reply=Reply()))
    found = diagnosis_of(script.runs(OPENS).says("Bye."))
    assert (found.flags, found.targeting.verdict) == ([], "grounded")


def test_a_program_that_edits_with_no_call_has_calls_that_are_not_understood():
    assert diagnosis_of(Script().says("Here is the edit."), GOLD).has_gaps
    assert not diagnosis_of(Script().says("I give up.")).has_gaps


@pytest.mark.parametrize(("tools", "has_gaps"), [([{"name": "Bash"}], False), ([], True)])
def test_a_reminder_is_taken_for_a_result_only_from_a_program_with_no_tools(tools, has_gaps):
    script = Script().says("It is").add(Notice(step=1, text="Go on.")).says("hard.")
    script.events[0] = script.events[0].model_copy(update={"tools": tools})
    assert diagnosis_of(script).has_gaps == has_gaps


def test_a_judge_is_told_whose_steps_it_reads():
    record = question_about(exploring().reports("a", "Done.").attempt())[1]["content"]
    assert "## What its sub-agent 1 was asked\nFind the bug." in record
    assert "## Step 1\n" in record and "## Step 2, by its sub-agent 1\n" in record
