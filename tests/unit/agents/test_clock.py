"""A program's working time."""

from types import SimpleNamespace

from swe_eval.agents.program import clock as clock_module


def test_waiting_and_overlapping_answers_and_a_suspended_machine_are_not_counted(monkeypatch):
    now = SimpleNamespace(seconds=0)
    monkeypatch.setattr(clock_module, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    clock = clock_module.AttemptClock()

    def after(seconds, action, *arguments):
        now.seconds += seconds
        action(*arguments)
        return clock.seconds

    assert after(2, clock.begin_request) == 2
    assert after(0, clock.begin_request) == 2
    assert after(600, clock.end_request, 10) == 12  # 590 s of it were an outage
    assert after(1, clock.end_request, 10) == 13
    assert (after(0, clock.begin_request), after(9, clock.begin_request)) == (13, 13)
    assert (after(0.5, clock.end_request, 0.5), after(0.5, clock.end_request, 10)) == (13.5, 23)
    assert after(3600, clock.advance) == 23
    assert (after(3, clock.advance), clock.silent_seconds) == (26, 3)
