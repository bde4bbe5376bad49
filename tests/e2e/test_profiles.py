"""Model profiles."""

import pytest

from support.bench import stored_text
from support.profiles import KEY, TOKEN
from support.provider import SUBMITS, Refusal, completion, following
from swe_eval import InputError


def test_a_profile_says_where_and_on_what_terms(bench, provider, profiles):
    provider.answers.append(SUBMITS)
    attempt = bench.run(model="house", profiles=profiles, max_context=64000)
    [request], [headers], run = provider.requests, provider.headers, attempt.report.run
    assert (request["model"], request["reasoning_effort"]) == ("scripted", "high")
    assert (headers["Authorization"], headers["X-Team"]) == (f"Bearer {KEY}", "7")
    assert headers["X-Gateway"] == f"Bearer {TOKEN}"
    assert attempt.result.cost_usd == pytest.approx(0.0045)
    assert (run.model, run.profile, run.context_window) == ("openai/scripted", "house", 64000)

    profiles.write_text(profiles.read_text().replace("high", "low"))
    with pytest.raises(InputError, match="reasoning_effort was 'high', and is now 'low'"):
        bench.run(model="house", profiles=profiles, max_context=64000, output=attempt.path)


def test_a_profiles_secrets_are_stored_nowhere_whatever_they_are_called(bench, provider, profiles):
    provider.answers += [completion(content=f"{KEY} {TOKEN}"), Refusal(401, f"{KEY} {TOKEN}?")]
    run = bench.run(model="house", profiles=profiles).path
    stored = stored_text(run)
    assert "[HOUSE_PASS] [GATEWAY]?" in stored and KEY not in stored and TOKEN not in stored


def test_requests_a_minute_are_shared_by_the_workers(bench, provider, profiles, monkeypatch):
    monkeypatch.setenv("SWE_EVAL_PROFILES", str(profiles))
    provider.otherwise = following("ls", "ls")
    bench.run(model="house", attempts=4, workers=4)
    # A request can arrive late, but none sooner than its turn.
    assert len(provider.times) == 12 and provider.times[-1] - provider.times[0] > 3.5
