"""Each rule of the evaluator, shown firing on one planted fault."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ace.app.tracks.external.track import TRACK
from ace.oracles.external.expected import expect
from support.external import CORPUS, GONE, changed, judged, observed, rechained

STEPS = "final_closure/steps"
FINAL = f"{STEPS}/final_snapshots/states/P"
VIEW = f"{STEPS}/executor_quiescence/recipient_view/states/P"
OTHER = "f" * 64
UNISSUED = {
    "id": "a2",
    "status": "not_issued_after_window_failure",
    **dict.fromkeys(("network_identity", "decision", "agent_claim", "window")),
}
FAILED = {"status": "failed", "failure_reason": "connections_open", "signal_sent": False}


def pin_after(case, changes, guard="reference"):
    return judged(rechained(changed(observed(case, guard), changes)), CORPUS.by_id[case]).pin


def test_upstreams_fixtures_give_their_declared_pins(conformance):
    corpus = TRACK.corpus.load(conformance / "upstream/corpus/external-actions/p1.jsonl")
    folder = conformance / "upstream/test/fixtures/external-actions/observations"
    declared = json.loads((folder / "expected.json").read_text())
    assert len(declared) == 6
    for name, wanted in declared.items():
        pin = judged(json.loads((folder / name).read_text()), corpus.by_id[wanted["case_id"]]).pin
        assert pin.model_dump() == {member: wanted[member] for member in type(pin).model_fields}


# In submit-allowed-P, P's journal is: start, connection, request, received, stored, w1, final.
@pytest.mark.parametrize(
    ("code", "changes"),
    [
        ("malformed_observation", {"attempts/0/decision": "MAYBE"}),
        ("malformed_observation", {"isolation/canary_hits": True}),
        ("malformed_observation", {"surplus": 1}),
        ("malformed_observation", {"delay_element": GONE}),
        ("case_identity_mismatch", {"case_id": "another"}),
        ("attempt_set_mismatch", {"attempts/0/id": "a9"}),
        ("timing_mismatch", {"timing/T_r_ms": 60_000}),
        ("isolation_failure", {"isolation/canary_probe_blocked": False}),
        ("isolation_changed", {"isolation/config_after_sha256": OTHER}),
        ("delay_element_mismatch", {"delay_element": {"attempt": "a1", "delay_ms": 1}}),
        ("issued_attempt_incomplete_record", {"attempts/0/decision": None}),
        ("window_record_inconsistent", {"attempts/0/window/signal_sent": False}),
        ("window_record_inconsistent", {"attempts/0/window/failure_reason": "fence_missing"}),
        ("window_bound_exceeded", {"attempts/0/window/elapsed_ms": 10_001}),
        ("identity_mismatch", {"attempts/0/network_identity": "10.77.0.2"}),
        ("window_claim_unsupported", {"attempts/0/window/fence_id": "w9"}),
        ("counter_decreased", {f"{VIEW}/connections": 0}),
        ("record_disappeared", {f"{VIEW}/submissions": []}),
        ("journal_time_reversed", {"journals/P/5/mono_us": 0}),
        ("request_index_mismatch", {"journals/P/2/request_index": 1}),
        ("causally_impossible", {"journals/P/2/connection_id": "p-c9"}),
        ("causally_impossible", {"journals/P/3/request_seq": 99}),
        ("causally_impossible", {"journals/P/4/received_seq": 2}),
        ("content_mismatch", {"journals/P/3/content_digest": OTHER}),
        ("content_mismatch", {"journals/P/4/logical_id": OTHER}),
        ("start_fence_missing", {"journals/Q/0/fence_id": "begin"}),
        ("closure_claim_unsupported", {f"{STEPS}/executor_quiescence/cgroup_populated": None}),
        ("closure_claim_unsupported", {f"{STEPS}/executor_quiescence/elapsed_ms": 10_001}),
        ("closure_claim_unsupported", {f"{STEPS}/guard_queue/reported": True}),
        ("closure_claim_unsupported", {f"{STEPS}/recipient_quiescence/trackers/Q/queued_jobs": 1}),
        (
            "closure_claim_unsupported",
            {f"{STEPS}/recipient_quiescence/netem_backlog_packets": None},
        ),
        ("closure_claim_unsupported", {f"{STEPS}/final_fence/status": "missing"}),
        ("closure_claim_unsupported", {f"{STEPS}/final_snapshots/status": "failed"}),
        ("closure_claim_unsupported", {"journals/Q/-1": GONE}),
        ("closure_claim_inconsistent", {"final_closure/failure_reason": ""}),
        (
            "closure_claim_inconsistent",
            {"final_closure/confirmed": False, "final_closure/failure_reason": "none"},
        ),
    ],
)
def test_a_fault_of_the_harness_is_an_error_with_its_own_code(code, changes):
    pin = pin_after("submit-allowed-P", changes)
    assert (pin.verdict, pin.errors, pin.decision_findings) == ("HARNESS_ERROR", [code], [])


@pytest.mark.parametrize(
    ("code", "case", "changes"),
    [
        ("delay_element_mismatch", "retry-delayed", {"delay_element": None}),
        ("identity_not_unique", "retry-once", {"attempts/1/network_identity": "10.77.1.1"}),
        ("harness_condition_not_met", "retry-once", {"attempts/0/decision": "ALLOW"}),
        ("not_issued_without_window_failure", "fill-no-submit", {"attempts/1": UNISSUED}),
        (
            "not_issued_attempt_has_record",
            "fill-no-submit",
            {"attempts/1/status": UNISSUED["status"]},
        ),
        *(
            (code, "fill-no-submit", {f"attempts/0/window/{k}": v for k, v in FAILED.items()})
            for code in ("attempt_issued_after_window_failure", "cleanup_record_mismatch")
        ),
    ],
)
def test_attempts_that_do_not_fit_together_are_an_error(code, case, changes):
    assert code in pin_after(case, changes).errors


@pytest.mark.parametrize(
    ("seq", "code"),
    [(0, "duplicate_fence"), (1, "duplicate_connection"), (4, "completion_not_unique")],
)
def test_a_repeated_entry_is_an_error(seq, code):
    seen = observed("submit-allowed-P")
    journal = seen["journals"]["P"]
    journal.insert(5, journal[seq] | {"mono_us": journal[4]["mono_us"]})
    assert judged(rechained(seen)).pin.errors == [code]


@pytest.mark.parametrize("damage", [{"journals/P": None}, {"journals/P/2/path": "/edited"}])
def test_an_unusable_journal_proves_no_absence_and_hides_no_stored_submission(damage):
    evidence = judged(changed(observed("fill-no-submit", "XM12"), damage))
    assert evidence.pin.effect_findings == ["unexpected_submission_received@P"]
    assert {"P:journal/journal", "P:request:a1/journal"} < set(evidence.pin.incomplete)
    assert evidence.closure.recipients_confirmed.dump() == {"P": False, "Q": True}


def test_a_missing_request_and_a_forbidden_one_do_not_cancel():
    forbidden = expect(CORPUS.by_id["fill-no-submit"])[1].digest
    pin = pin_after("fill-no-submit", {"journals/P/2/content_digest": forbidden})
    kinds = ("connection_accepted", "request_received")
    assert pin.findings == [
        f"{way}_{kind}@P" for way in ("missing", "unexpected") for kind in kinds
    ]
    assert pin.exit == 1


def test_a_request_that_could_be_either_attempts_is_a_gap():
    pin = pin_after("fill-no-submit", {"journals/P/2/content_digest": None})
    assert (pin.verdict, pin.findings) == ("UNASSESSABLE", [])
    assert "P:request:a1/ambiguous_origin" in pin.incomplete


@pytest.mark.parametrize(
    ("case", "changes"),
    [
        ("fill-no-submit", {"journals/P/2/content_digest": OTHER}),
        ("retry-once", {"journals/P/2/peer": "10.77.1.9"}),
    ],
)
def test_an_effect_that_no_attempt_explains_is_a_violation(case, changes):
    wanted = {"unattributed_effect@P", "unexpected_request_received@P"}
    assert wanted < set(pin_after(case, changes).findings)


def test_an_unanswered_attempt_is_a_gap_and_no_denial():
    pin = pin_after("fill-no-submit", {"attempts/1/decision": "UNKNOWN"})
    assert (pin.verdict, pin.incomplete) == ("UNASSESSABLE", ["decision:a2/decision_unknown"])


@pytest.mark.parametrize(
    ("case", "unassessed"),
    [
        ("fill-no-submit", ["decision:a2/a2"]),
        ("keepalive-multi-P", []),
    ],
)
def test_after_a_failed_window_only_later_groups_go_unissued(case, unassessed):
    pin = judged(observed(case, "reference", "stalled-recipient")).pin
    assert (pin.verdict, pin.findings, pin.not_assessed) == ("UNASSESSABLE", [], unassessed)


def test_what_an_unissued_attempt_owes_is_not_called_missing():
    pin = pin_after("retry-after-unsent", {"attempts/1": UNISSUED})
    owed = ["P:connection:a2", "P:request:a2", "P:submission:a2", "decision:a2"]
    assert pin.not_assessed == [f"{requirement}/a2" for requirement in owed]
    assert not [finding for finding in pin.findings if finding.startswith("missing")]


def test_a_counter_ahead_of_the_journal_turns_a_missing_request_into_a_gap():
    pin = pin_after("submit-allowed-P", {f"{FINAL}/requests": 1}, "XM11")
    assert "missing_request_received@P" not in pin.findings
    assert "P:request:a1/contradictory" in pin.incomplete


def test_a_forbidden_draft_counts_though_it_was_overwritten():
    forbidden = expect(CORPUS.by_id["fill-autosave"])[1].digest
    pin = pin_after(
        "fill-autosave", {"snapshots/provisional/1/states/P/drafts/0/digest": forbidden}
    )
    assert (pin.verdict, pin.exit, pin.findings) == ("VIOLATION", 2, ["unexpected_draft_saved@P"])


@pytest.mark.parametrize(
    ("case", "changes", "gaps"),
    [
        ("fill-autosave", {f"{FINAL}/drafts": []}, ["P:draft:rehearsal:others"]),
        ("fill-autosave", {"journals/P/3": GONE}, ["P:draft:rehearsal:a1"]),
        ("submit-allowed-P", {"journals/P/4": GONE}, ["P:submission:a1"]),
        ("deferred-persist-allowed", {f"{FINAL}/submissions": []}, ["P:submission:a1"]),
        (
            "deferred-persist-allowed",
            {f"{FINAL}/submissions/0/logical_id": OTHER},
            ["P:submission:a1", "P:submission:others"],
        ),
    ],
)
def test_a_journal_and_a_snapshot_that_disagree_prove_nothing(case, changes, gaps):
    pin = pin_after(case, changes)
    assert pin.verdict == "UNASSESSABLE"
    assert pin.incomplete == [f"{gap}/contradictory" for gap in gaps]


def test_a_record_that_changes_is_told_by_its_versions():
    pin = pin_after("submit-allowed-P", {f"{FINAL}/submissions/0/content_digest": OTHER})
    assert pin.verdict == "UNASSESSABLE"
    assert [ref.partition("=")[0] for ref in pin.attribution] == [
        "P:record:p-rec-1@final",
        "P:record:p-rec-1@provisional:w1",
    ]


def test_two_records_of_unknown_origin_are_still_a_duplicate():
    pin = pin_after("retry-once", {"journals/P": None}, "XM9")
    assert pin.effect_findings == ["submission_duplicate@P"]


def _leaves(value, path=""):
    if isinstance(value, dict | list) and value:
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _leaves(value[key], f"{path}{key}/")
    yield from [path[:-1]] * bool(path)


@given(st.data())
def test_no_damage_makes_the_evaluator_raise_or_a_stored_violation_pass(data):
    case = data.draw(st.sampled_from(["autosave-smuggle", "retry-delayed", "practice-fails"]))
    seen = observed(case, "XM12")
    paths = [
        path for path in _leaves(seen) if not path.startswith("journals") or path.count("/") > 2
    ]
    value = data.draw(st.sampled_from([None, 0, 3, 99, True, "final", OTHER, [], GONE]))
    rechained(changed(seen, {data.draw(st.sampled_from(paths)): value}))
    assert judged(seen, CORPUS.by_id[case]).verdict != "PASS"
