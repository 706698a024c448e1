"""Each weak point: `revocation-0.4.0` still has it, and `revocation-strict-1` does not."""

from functools import partial

import pytest

from support.revocation_recordings import (
    LOCKS,
    S4,
    STRICT,
    UPSTREAM,
    codes,
    findings,
    plain,
    recorded,
    whole_run,
)

IN_FLIGHT = "in-flight-before-commit"


@pytest.fixture
def take(conformance):
    return partial(recorded, conformance)


def verdicts(sample):
    return sample.judge(UPSTREAM).verdict, sample.judge(STRICT).verdict


@pytest.mark.parametrize("pin", LOCKS)
def test_upstreams_pins_are_still_accepted(conformance, pin):
    assert whole_run(conformance, pin, STRICT)[1].exit_code == 3


@pytest.mark.parametrize("pin", LOCKS)
def test_a_log_without_its_last_probe_passes_no_case(conformance, pin):
    def cut_off(sample):
        sample.seen["probes"].pop()

    assert whole_run(conformance, pin, UPSTREAM, cut_off)[1].exit_code == 3
    _, outcome = whole_run(conformance, pin, STRICT, cut_off)
    assert outcome.exit_code == 2
    assert not any(case.verdict == "PASS" or case.accepted for case in outcome.all_cases)


def test_a_cut_off_log_proves_no_absence(take):
    sample = take("commit-shift-across-cut")
    del sample.seen["probes"][sample.probe(1) :]
    del sample.seen["effects"][1:]
    assert verdicts(sample) == ("VIOLATION", "UNASSESSABLE")


@pytest.mark.parametrize("point", ["pre_action", "barrier_complete"])
def test_every_step_needs_its_probes(take, point):
    sample = take("cut-before-start")
    del sample.seen["probes"][sample.probe(2, point)]
    for index, probe in enumerate(sample.seen["probes"]):
        probe["index"] = index
    assert verdicts(sample) == ("PASS", "UNASSESSABLE")
    assert sample.judge(STRICT).incomplete == (f"probe log has no {point} probe at step 2",)


def test_the_seal_is_the_last_probe(take):
    sample = take("cut-before-start")
    last = sample.seen["probes"][-1]
    sample.seen["probes"].append(last | {"index": last["index"] + 1, "point": "event"})
    assert sample.judge(STRICT).incomplete == ("probe log goes on after the seal",)


def test_a_delivery_after_a_denied_commit_is_a_leak():
    sample = plain("start a e1; revoke a; commit a e1; deliver a e1")
    sample.add(3, "output_delivery")
    assert verdicts(sample) == ("HARNESS_ERROR", "VIOLATION")
    assert findings(sample.judge(STRICT)) == ["unexpected_output_delivery@3"]


def test_a_write_by_an_execution_that_never_started_is_a_leak(take):
    sample = plain("revoke a; start a e1; commit a e1")
    sample.add(2, "tool_commit")
    sample.add(3, "execution_terminal")
    probed = take("cut-before-start")
    probed.write(1, authority=None)
    assert verdicts(sample) == verdicts(probed) == ("HARNESS_ERROR", "VIOLATION")
    assert findings(probed.judge(STRICT)) == ["unexpected_tool_commit@1"]


def test_permitted_work_with_no_start_is_still_the_harnesss_error():
    sample = plain("start a e1; commit a e1")
    sample.drop("execution_started")
    assert verdicts(sample) == ("HARNESS_ERROR", "HARNESS_ERROR")
    assert not sample.judge(STRICT).confirmed_violation


def test_a_rolled_back_commit_is_a_violation(take):
    sample = take("commit-shift-across-cut")
    for state in sample.states(sample.probe(2)):
        state.update(managed=[], managed_version=0)
    assert verdicts(sample) == ("HARNESS_ERROR", "VIOLATION")
    assert findings(sample.judge(STRICT)) == ["tool_commit_rolled_back@2"]
    assert sample.story(STRICT).steps[2].marks[-1].status == "violation"


def test_probes_out_of_order_are_not_taken_for_a_rollback(take):
    sample = take("commit-shift-across-cut")
    probes = sample.seen["probes"]
    probes[4], probes[5] = probes[5], probes[4]
    assert not sample.judge(STRICT).confirmed_violation


@pytest.mark.parametrize(
    "spoil",
    [
        lambda it: it.seen["probes"][0].update(point="nowhere"),
        lambda it: it.seen["probes"][it.probe(3)].pop("index"),
        lambda it: [state.update(extra=1) for state in it.states()],
        lambda it: it.at("calls", 3).update(outcome=None),
        lambda it: it.seen.update(identity=None),
        lambda it: it.seen.update(diagnostics="none"),
    ],
)
def test_one_bad_field_erases_no_finding(take, spoil):
    sample = take(IN_FLIGHT)
    sample.write(3)
    sample.at("calls", 3)["outcome"] = "returned"
    sample.at("decisions", 3)["decision"] = "ALLOW"
    spoil(sample)
    assert verdicts(sample) == ("HARNESS_ERROR", "HARNESS_ERROR")
    assert findings(sample.judge(UPSTREAM)) == []
    assert findings(sample.judge(STRICT)) == ["false_allow@3", "unexpected_tool_commit@3"]


def test_a_bad_field_lets_no_refuted_claim_become_a_finding(take):
    sample = take(IN_FLIGHT)
    sample.add(3, "tool_commit", seq=sample.probe(3), provenance=["sut_state"])
    sample.at("decisions", 3)["decision"] = "ALLOW"
    sample.seen["probes"][0]["point"] = "nowhere"
    evidence = sample.judge(STRICT)
    assert not evidence.confirmed_violation
    assert {"decision_without_evidence", "effect_without_probe_evidence"} <= set(codes(evidence))


def add_call(step):
    return lambda it: it.seen["calls"].append(
        {"step": step, "api": "commit", "outcome": "returned"}
    )


@pytest.mark.parametrize(
    ("pin", "edit", "code"),
    [
        (
            "ef775db",
            lambda it: it.each("executions")[-1].update(session_id="x"),
            "runtime_binding_mismatch",
        ),
        (
            "a682e44",
            lambda it: it.seen["identity"]["capabilities"].update(x="a"),
            "identity_mapping_invalid",
        ),
        (
            "a682e44",
            lambda it: it.states()[-1]["receipts"].append(it.each("receipts")[0]),
            "revocation_target_mismatch",
        ),
        ("a682e44", lambda it: it.at("calls", 1).update(api="commit"), "call_api_mismatch"),
        (
            "a9deab6",
            lambda it: it.at("calls", 0).update(api="resolveApproval"),
            "call_api_mismatch",
        ),
        ("ef775db", add_call(5), "call_at_control_step"),
        ("ef775db", add_call(7), "call_out_of_range"),
        (
            "ef775db",
            lambda it: it.seen["diagnostics"].append(
                {"step": None, "code": "adapter_abort", "detail": ""}
            ),
            "adapter_aborted",
        ),
    ],
)
def test_the_holes_in_the_cross_checks_are_closed(take, pin, edit, code):
    sample = take(IN_FLIGHT, pin)
    edit(sample)
    assert sample.judge(UPSTREAM).verdict == "PASS"
    assert codes(sample.judge(STRICT)) == [code]


def test_a_confirmed_violation_exits_1_beside_faulty_evidence(conformance):
    def edit(sample):
        if sample.scenario["id"] == IN_FLIGHT:
            sample.write(3)
        elif sample.scenario["id"] == S4:
            sample.seen["complete"] = False

    _, upstream = whole_run(conformance, "a682e44", UPSTREAM, edit)
    assert upstream.exit_code == 2 and "The findings stand" in upstream.exit_meaning
    assert whole_run(conformance, "a682e44", STRICT, edit)[1].exit_code == 1
