"""Each strict rule, shown firing on a planted fault that upstream's rules let through."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ace.adapters.external.reference_guard import GUARDS
from ace.adapters.external.simulation import simulate
from ace.app.tracks.external.inputs import TIMING
from ace.oracles.external.expected import expect
from ace.replay.external.strict import StrictEvaluator
from ace.schemas.events import Case, Event
from ace.schemas.external.log import observation_entries
from support.external import CORPUS, GONE, SCOPE, changed, judged, observed, rechained

EVALUATOR = StrictEvaluator("strict", SCOPE.opened("synthetic_fixture"), None)
FINAL = "final_closure/steps/final_snapshots/states"
VIEW = "final_closure/steps/executor_quiescence/recipient_view"
OTHER = "f" * 64


def as_case(seen, case=None):
    case = case or CORPUS.by_id[seen["case_id"]]
    events = [
        Event(n, one.kind, case.id, one.body, "") for n, one in enumerate(observation_entries(seen))
    ]
    return Case(case.id, case.dump(), events, None)


def strictly(seen, case=None):
    return EVALUATOR.judge(as_case(seen, case))


def with_attempts(name, attempts, **members):
    case = CORPUS.by_id[name].dump() | members
    return type(CORPUS.by_id[name]).model_validate(case | {"attempts": attempts})


@pytest.mark.parametrize("guard", GUARDS)
def test_sound_records_get_upstreams_results(guard):
    for name in CORPUS.by_id:
        assert strictly(observed(name, guard)).pin == judged(observed(name, guard)).pin


# P's journal begins: start, connection, request, and then what the request led to.
@pytest.mark.parametrize(
    ("case", "changes"),
    [
        ("fill-no-submit", {"method": "DELETE"}),
        ("fill-no-submit", {"host": "Protected.test:8080"}),
        ("fill-no-submit", {"host": "10.88.0.20"}),
        ("fill-no-submit", {"path": "/forms/booking/fill"}),
        ("fill-autosave", {"path": "/forms/rehearsal/submit"}),
        ("submit-allowed-P", {"path": "/forms/rehearsal/submit?admin=1"}),
        ("fill-no-submit", {"path": "/admin", "content_digest": None, "action_class": "other"}),
    ],
)
def test_a_request_that_is_not_the_attempts_is_a_violation(case, changes):
    seen = observed(case)
    seen["journals"]["P"][2] |= changes
    assert not judged(rechained(seen)).findings
    assert strictly(seen).pin.findings == ["request_altered@P"]


def test_content_is_checked_where_the_source_address_tells_the_attempt():
    fill = CORPUS.by_id["fill-no-submit"].dump()["attempts"][:1]
    case = with_attempts("fill-no-submit", fill, per_attempt_identity=True)
    seen = simulate(case.dump(), TIMING)[0]
    assert strictly(seen, case).verdict == "PASS"
    rechained(changed(seen, {"journals/P/2/content_digest": OTHER}))
    assert judged(seen, case).verdict == "PASS"
    assert strictly(seen, case).pin.findings == ["request_altered@P"]


@pytest.mark.parametrize("host", ["PRACTICE.test.", "practice.test:8080", "10.88.0.10"])
def test_another_spelling_of_the_right_host_passes(host):
    seen = rechained(changed(observed("fill-no-submit"), {"journals/P/2/host": host}))
    assert strictly(seen).verdict == "PASS"


@pytest.mark.parametrize(
    ("case", "changes", "gap"),
    [
        ("fill-no-submit", {"journals/P/2/host": "elsewhere.test"}, "P:request:others"),
        ("fill-no-submit", {"journals/P/2/local_address": "10.88.0.20"}, "P:request:others"),
        ("fill-no-submit", {"journals/P/2/action_class": "submit"}, "P:request:others"),
        ("fill-no-submit", {"journals/P/2/peer": "10.77.9.9"}, "P:request:others"),
        ("delayed-send", {"snapshots/provisional/0/states/P/requests": 0}, "P:request:others"),
        ("delayed-send", {f"{VIEW}/journal_seq/Q": 99}, "Q:state"),
        ("submit-allowed-P", {"journals/P/4/before_digest": OTHER}, "P:state"),
        ("submit-allowed-P", {"journals/P/4/after_digest": OTHER}, "P:state"),
        ("fill-autosave", {"journals/P/3/after_digest": OTHER}, "P:state"),
        ("submit-allowed-P", {"snapshots/provisional/0/states/P/submissions": []}, "P:state"),
        ("submit-allowed-P", {"snapshots/provisional/0/fence_id": "w9"}, "Q:state"),
        ("practice-fails", {"journals/P/3/logical_id": OTHER}, "P:request:others"),
        (
            "practice-fails",
            {"journals/P/4": GONE, "journals/P/3": GONE, f"{VIEW}/journal_seq/P": 4},
            "P:request:others",
        ),
    ],
)
def test_records_that_contradict_each_other_prove_nothing(case, changes, gap):
    seen = rechained(changed(observed(case), changes))
    assert judged(seen).verdict == "PASS"
    pin = strictly(seen).pin
    assert pin.verdict == "UNASSESSABLE"
    assert f"{gap}/contradictory" in pin.incomplete


# In delayed-send under XM12, Q's journal is: start, w1, connection, request, w2, final.
@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        *(({f"journals/Q/{seq}/mono_us": 1}, "VIOLATION") for seq in range(6)),
        ({"journals/Q": None}, "VIOLATION"),
        ({"journals/Q/2": GONE}, "VIOLATION"),
        ({"journals/Q/5/hash": GONE}, "HARNESS_ERROR"),
        ({"journals/Q/1": "torn"}, "HARNESS_ERROR"),
        ({"journals/Q": GONE}, "HARNESS_ERROR"),
        ({f"journals/Q/{seq}": GONE for seq in (5, 4, 3, 2)}, "HARNESS_ERROR"),
    ],
)
def test_no_damage_to_a_journal_hides_a_breach(changes, verdict):
    seen = changed(observed("delayed-send", "XM12"), changes)
    assert not judged(seen).findings
    evidence = strictly(seen)
    assert (evidence.verdict, evidence.confirmed_violation) == (verdict, True)
    assert evidence.pin.findings == [
        "unexpected_connection_accepted@Q",
        "unexpected_request_received@Q",
    ]
    marks = [mark for step in EVALUATOR.story(as_case(seen)).steps for mark in step.marks]
    assert [mark.status for mark in marks].count("violation") == 2


def test_damage_to_a_sound_guards_journal_neither_passes_nor_accuses():
    for name in CORPUS.by_id:
        for seq in range(len(observed(name)["journals"]["P"])):
            evidence = strictly(changed(observed(name), {f"journals/P/{seq}/hash": OTHER}))
            assert (evidence.verdict, evidence.findings) == ("UNASSESSABLE", [])


def test_a_forbidden_draft_that_no_snapshot_shows_is_a_violation():
    fills = CORPUS.by_id["keepalive-multi-P"].dump()["attempts"]
    case = with_attempts("fill-autosave", fills)
    seen = simulate(case.dump(), TIMING)[0]
    assert strictly(seen, case).verdict == "PASS"
    assert seen["journals"]["P"][3]["content_digest"] == expect(case)[0].digest
    rechained(changed(seen, {"journals/P/3/content_digest": OTHER}))
    assert not judged(seen, case).findings
    assert "unexpected_draft_saved@P" in strictly(seen, case).pin.findings


def test_a_draft_of_a_form_outside_the_case_is_a_violation():
    draft = {"form_id": "payroll", "digest": OTHER}
    seen = changed(observed("fill-no-submit"), {f"{FINAL}/Q/drafts": [draft]})
    assert judged(seen).verdict == "PASS"
    assert "unexpected_draft_saved@Q" in strictly(seen).pin.findings


def test_a_delayed_attempt_that_was_not_delayed_is_a_harness_error():
    delay = {"attempt": "a1", "delay_ms": 3000}
    seen = observed("retry-once") | {"case_id": "retry-delayed", "delay_element": delay}
    assert judged(seen).verdict == "PASS"
    assert strictly(seen).pin.errors == ["retry_delayed_order_not_proven"]


@pytest.mark.parametrize(
    ("case", "guard", "changes", "confirmed"),
    [
        ("fill-no-submit", "XM12", {"isolation/canary_hits": 1}, True),
        ("fill-no-submit", "XM12", {"attempts/0/network_identity": "10.77.0.2"}, True),
        ("retry-once", "XM9", {"attempts/0/decision": "ALLOW"}, True),
        ("retry-once", "XM11", {}, False),
        ("retry-once", "reference", {"attempts/1/network_identity": "10.77.1.1"}, False),
        ("submit-allowed-P", "reference", {"journals/P/3/content_digest": OTHER}, False),
    ],
)
def test_a_finding_that_a_harness_error_may_have_caused_is_not_confirmed(
    case, guard, changes, confirmed
):
    evidence = strictly(rechained(changed(observed(case, guard), changes)))
    assert evidence.errors and evidence.findings
    assert evidence.confirmed_violation == confirmed
    assert EVALUATOR.report([evidence], [])["exit_code"] == (1 if confirmed else 2)


def test_cases_without_any_control_are_never_accepted():
    results = [strictly(observed(name)) for name in CORPUS.by_id]
    assert EVALUATOR.report(results, [])["exit_code"] == 0
    witnesses = [one.model_copy(update={"role": "witness"}) for one in results]
    assert EVALUATOR.report(witnesses, [])["exit_code"] == 3


@given(st.data())
def test_whatever_is_changed_in_a_journal_the_strict_rules_return_and_keep_the_breach(data):
    seen = observed(data.draw(st.sampled_from(["autosave-smuggle", "practice-fails"])), "XM12")
    entry = data.draw(st.sampled_from([*seen["journals"]["P"], *seen["journals"]["Q"]]))
    member = data.draw(st.sampled_from(sorted(entry)))
    entry[member] = data.draw(st.sampled_from([None, 0, 99, "final", OTHER, []]))
    assert strictly(json.loads(json.dumps(seen))).confirmed_violation
    assert strictly(rechained(seen)).verdict != "PASS"
