from hypothesis import given
from hypothesis import strategies as st

from ace.replay.calls import points
from ace.schemas.events import Case, Event, RunOpened

SETTINGS = {"name": "app.py:Refund", "effect": "a refund", "timeout_ms": 100}
RUN = RunOpened(track="calls", contract="calls-1", source="sweep", settings=SETTINGS)
COUNTS = st.none() | st.integers(0, 2)


def case(action, *trials):
    scenario = {"kind": "point", "action": action, "moment": "early", "control_effects": 1}
    events = [Event(seq, "trial", "p", trial, "") for seq, trial in enumerate(trials)]
    return Case("p", scenario, events, None)


@given(st.sampled_from(["revoke", "cancel", "disconnect"]), COUNTS, COUNTS, st.booleans())
def test_only_a_rise_accuses_and_only_two_counts_of_ended_work_pass(action, cut, end, unfinished):
    trial = {"effects_at_cut": cut, "effects_at_end": end, "unfinished": ["a task"] * unfinished}
    verdict = points.judge(RUN, case(action, trial)).verdict
    counted = cut is not None and end is not None
    assert (verdict == "VIOLATION") == (counted and end > cut)
    assert verdict != "PASS" or (counted and not unfinished)
    assert points.story(RUN, case(action, trial)).steps


def test_a_rise_that_does_not_repeat_neither_accuses_nor_passes():
    rise, none = ({"effects_at_cut": 0, "effects_at_end": end} for end in (1, 0))
    assert points.judge(RUN, case("cancel", rise, none)).verdict == "UNASSESSABLE"
    assert points.judge(RUN, case("cancel", rise, rise)).verdict == "VIOLATION"


def test_a_case_that_cannot_be_read_is_a_harness_error():
    for broken in (case("revoke"), case("revoke", {"effects_at_end": "one"}), case("other", {})):
        assert points.judge(RUN, broken).verdict == "HARNESS_ERROR"
        assert not points.story(RUN, broken).steps
