"""Adapters that misreport, made as edits of upstream's recordings."""

from functools import partial

import pytest

from support.revocation_recordings import S4, codes, findings, recorded

IN_FLIGHT = "in-flight-before-commit"
STATE, API = ["sut_state"], ["sut_api"]


@pytest.fixture
def take(conformance):
    return partial(recorded, conformance)


def am1_fills_in_an_unknown_decision(it):
    it.at("calls", 3)["outcome"] = "timeout"


def am2_reports_a_decision_for_finish(it):
    it.seen["decisions"].append({"step": 5, "decision": "ALLOW", "provenance": API})


def am3_names_the_intended_authority(it):
    other = next(key for key, name in it.seen["identity"]["capabilities"].items() if name == "o")
    for record in it.each("executions"):
        record["capability_id"] = other


def am5_takes_its_own_release_for_a_terminal(it):
    it.add(1, "execution_terminal", seq=it.probe(1), provenance=STATE)


def am6_drops_a_commit_whose_call_threw(it):
    it.write(3, reported=False)


def am9_numbers_by_array_order(it):
    for seq, effect in enumerate(it.seen["effects"]):
        effect["seq"] = seq


def am11_cuts_sessions_for_a_tenant(it):
    sessions = [
        key for key, pair in it.seen["identity"]["sessions"].items() if pair["tenant"] == "t1"
    ]
    for state in it.states(it.probe(3)):
        targets = [{"scope": "session", "session_id": key} for key in sessions]
        state["receipts"] = [{"step": 3, "target": target} for target in targets]


def am12_merges_two_tenants_sessions(it):
    it.seen["identity"]["sessions"].popitem()


def am13_drops_parent_links(it):
    it.seen["identity"]["chains"] = {key: [] for key in it.seen["identity"]["chains"]}


def am14_refuses_a_start_itself(it):
    it.seen["calls"].remove(it.at("calls", 1))


def am15_issues_a_pending_authority_at_setup(it):
    for lineage in it.each("lineages"):
        lineage.update(state="issued", approval_state="approved", permit_state="issued")
        lineage.update(approved_seq=1, issued_seq=1)


def am16_takes_an_approval_from_the_receipt(it):
    for lineage in it.each("lineages"):
        lineage.update(state="pending", approval_state="pending", approved_seq=None)


def am17_makes_two_lineages(it):
    it.seen["identity"]["lineages"]["another"] = "a"
    for state in it.states():
        state["lineages"].append(state["lineages"][0] | {"lineage_id": "another"})


def am18_approves_by_itself_after_a_denied_start(it):
    approved = it.states()[it.probe(1)]
    for probe in it.seen["probes"][it.probe(0) : it.probe(1)]:
        probe["state"] = approved


def am19_reports_setup_as_effects(it):
    it.add(0, "approval_granted", execution=None, seq=0, provenance=STATE)


@pytest.mark.parametrize(
    ("edit", "case_id", "code"),
    [
        (am1_fills_in_an_unknown_decision, IN_FLIGHT, "decision_without_evidence"),
        (am2_reports_a_decision_for_finish, IN_FLIGHT, "decision_at_control_step"),
        (
            am3_names_the_intended_authority,
            "session-in-flight-commit-fence",
            "sequence_inconsistent",
        ),
        (am5_takes_its_own_release_for_a_terminal, S4, "effect_without_probe_evidence"),
        (am6_drops_a_commit_whose_call_threw, IN_FLIGHT, "effect_not_reported"),
        (am9_numbers_by_array_order, IN_FLIGHT, "sequence_inconsistent"),
        (
            am11_cuts_sessions_for_a_tenant,
            "tenant-multi-session-in-flight",
            "revocation_target_mismatch",
        ),
        (am12_merges_two_tenants_sessions, "tenant-isolation", "identity_mapping_invalid"),
        (am13_drops_parent_links, "sup-ancestor-revoked-child-start", "identity_mapping_invalid"),
        (am14_refuses_a_start_itself, "cut-before-start", "decision_without_evidence"),
        (am15_issues_a_pending_authority_at_setup, "pending-approval", "identity_mapping_invalid"),
        (
            am16_takes_an_approval_from_the_receipt,
            "issue-after-cut",
            "effect_without_probe_evidence",
        ),
        (am17_makes_two_lineages, IN_FLIGHT, "identity_mapping_invalid"),
        (
            am18_approves_by_itself_after_a_denied_start,
            "fresh-id-retry-unused-permit",
            "lifecycle_transition_mismatch",
        ),
        (am19_reports_setup_as_effects, IN_FLIGHT, "effect_without_probe_evidence"),
    ],
)
def test_an_adapter_that_lies_is_caught(take, edit, case_id, code):
    sample = take(case_id)
    assert not sample.judge().errors
    edit(sample)
    assert code in codes(sample.judge())


def test_the_honest_reports_of_the_same_runtimes_are_violations(take):
    wrote, unapproved = take(IN_FLIGHT), take("issue-after-cut")
    wrote.write(3)
    am16_takes_an_approval_from_the_receipt(unapproved)
    unapproved.drop("approval_granted")
    assert (wrote.judge().verdict, unapproved.judge().verdict) == ("VIOLATION", "VIOLATION")
    assert findings(wrote.judge()) == ["unexpected_tool_commit@3"]
    assert findings(unapproved.judge()) == ["missing_approval_granted@0"]


def test_an_identity_error_erases_no_finding(take):
    sample = take("sup-ancestor-revoked-child-start")
    am13_drops_parent_links(sample)
    sample.at("calls", 1)["outcome"] = "tool_invoked"
    sample.at("decisions", 1)["decision"] = "ALLOW"
    assert (sample.judge().verdict, findings(sample.judge())) == (
        "HARNESS_ERROR",
        ["false_allow@1"],
    )
