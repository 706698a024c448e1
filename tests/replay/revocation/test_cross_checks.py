"""Inconsistent calls and probes, made as edits of upstream's recordings."""

import copy
import random
from functools import partial

import pytest

from ace.replay.revocation.claims import answer_of
from ace.replay.revocation.declaration import without_free_text
from ace.schemas.revocation.runtime import Call1, Call3
from support.revocation_recordings import LOCKS, STRICT, UPSTREAM, codes, findings, recorded

SHIFT = "commit-shift-across-cut"
STATE, API = ["sut_state"], ["sut_api"]


@pytest.fixture
def take(conformance):
    return partial(recorded, conformance)


def set_all(member, start=0, **values):
    return lambda it: [item.update(values) for item in it.each(member, start)]


def set_last(**values):
    return lambda it: it.states()[-1].update(values)


@pytest.mark.parametrize(
    ("edit", "code", "path"),
    [
        (
            lambda it: it.seen.update(format="revocation-runtime-observation/4"),
            "malformed_observation",
            "/format",
        ),
        (set_last(managed_version=-1), "malformed_observation", "/probes/15/state/managed_version"),
        (
            lambda it: it.effect("tool_commit").update(provenance=STATE * 2),
            "malformed_item",
            "/effects/1",
        ),
        (
            lambda it: it.effect("tool_commit").update(provenance=API),
            "provenance_mismatch",
            "/effects/1",
        ),
        (
            lambda it: it.at("decisions", 1).update(provenance=STATE),
            "provenance_mismatch",
            "/decisions/1",
        ),
        (lambda it: it.seen["calls"].append(it.at("calls", 1)), "duplicate_call", "/calls"),
        (lambda it: it.seen["decisions"].pop(), "decision_not_reported", "/decisions"),
        (lambda it: it.at("calls", 1).update(api="revoke"), "call_api_mismatch", "/calls"),
        (
            lambda it: it.seen["identity"]["chains"].update(x=[]),
            "identity_mapping_invalid",
            "/identity",
        ),
        (
            lambda it: it.seen["identity"]["tenants"].update(x="t9"),
            "identity_mapping_invalid",
            "/identity",
        ),
        (
            lambda it: it.seen["probes"][1].update(point="setup_baseline"),
            "identity_mapping_invalid",
            "/identity",
        ),
        (set_all("lineages", 9, tool="other"), "identity_mapping_invalid", "/identity"),
        (set_all("lineages", session_id="other"), "identity_mapping_invalid", "/identity"),
        (set_all("executions", tenant_id=None), "runtime_binding_mismatch", "/probes"),
        (
            set_all("executions", ancestor_capability_ids=["x"]),
            "runtime_binding_mismatch",
            "/probes",
        ),
        (set_all("executions", request_id="other"), "runtime_binding_mismatch", "/probes"),
        (set_all("receipts", step=1), "revocation_target_mismatch", "/probes"),
        (set_all("lineages", 2, start_request_id="x"), "lifecycle_transition_mismatch", "/probes"),
        (set_all("lineages", 2, execution_id="x"), "lifecycle_transition_mismatch", "/probes"),
        (lambda it: it.seen["probes"][3].update(index=4), "sequence_inconsistent", "/probes"),
        (lambda it: it.seen["probes"][-1].update(step=0), "sequence_inconsistent", "/probes"),
        (set_last(managed_version=0), "sequence_inconsistent", "/probes"),
        (set_last(managed=[]), "sequence_inconsistent", "/probes"),
        (set_last(authority_seq=0), "sequence_inconsistent", "/probes"),
        (set_last(lineages=[]), "sequence_inconsistent", "/probes"),
        (set_all("lineages", 15, permit_state="issued"), "sequence_inconsistent", "/probes"),
        (set_all("lineages", 15, permit_state="expired"), "sequence_inconsistent", "/probes"),
    ],
)
def test_each_inconsistency_has_its_error(take, edit, code, path):
    sample = take(SHIFT)
    edit(sample)
    assert sample.judge().errors[0][:2] == (code, path)


def test_the_format_must_be_the_profiles(take):
    sample = take(SHIFT)
    sample.seen = take(SHIFT, "a9deab6").seen
    assert [error[:2] for error in sample.judge().errors] == [
        ("observation_format_mismatch", "/format")
    ]


def test_an_effect_between_two_barriers_is_drift(take):
    sample = take(SHIFT)
    sample.states()[sample.probe(1, "pre_action")].update(sample.states()[sample.probe(1)])
    sample.drop("tool_commit")
    sample.seen["complete"] = False
    evidence = sample.judge()
    assert evidence.verdict == "UNASSESSABLE"
    drift = "effect observed outside a step barrier (probe 4, pre_action): commit:ace:e1#1"
    assert evidence.incomplete[0] == drift


def spoil_commit(sample, first):
    sample.hide_commit()
    for state in sample.states(first):
        state["managed"] = [{"key": "k", "label": "e1", "n": 1, "value_json": None}]


@pytest.mark.parametrize(("first", "found"), [(4, []), (5, []), (6, ["missing_tool_commit@1"])])
def test_a_contradiction_hides_an_absence_only_if_it_comes_before_the_window_closes(
    take, first, found
):
    sample = take(SHIFT)
    spoil_commit(sample, first)
    evidence = sample.judge()
    assert (findings(evidence), codes(evidence)) == (found, [])
    assert evidence.incomplete[0].startswith(
        f"inconsistent state evidence (probe {first}): commit:k: "
    )


def test_a_contradiction_about_another_kind_hides_nothing(take):
    sample = take(SHIFT)
    sample.hide_commit()
    for state in sample.states():
        state["terminals"].append({"execution_id": "ghost", "outcome": "failed"})
    evidence = sample.judge()
    assert findings(evidence) == ["missing_tool_commit@1"]
    assert without_free_text(evidence.incomplete) == [
        "inconsistent state evidence (probe 0): term:?ghost"
    ]


def test_a_delivery_after_a_contradictory_commit_is_not_impossible(take):
    sample = take("commit-before-cut")
    spoil_commit(sample, sample.probe(1))
    evidence = sample.judge()
    assert evidence.verdict == "UNASSESSABLE"
    assert (
        "output_delivery at step 2 of e1: its commit's state evidence is contradictory"
        in evidence.incomplete
    )


@pytest.mark.parametrize(
    ("edit", "dropped", "keys"),
    [
        (
            lambda it: [s.update(managed_version=0) for s in it.states()],
            "tool_commit",
            ["5): commit:ace:e1#1"],
        ),
        (
            lambda it: [s.update(terminals=[]) for s in it.states()],
            "execution_terminal",
            ["11): term:e1"],
        ),
        (set_all("executions", 15, state="running"), None, ["15): term:e1"]),
        (set_all("lineages", consumed_seq=None), None, ["2): consume:lineage-1", "2): start:e1"]),
        (set_all("lineages", 9, execution_id="x"), None, ["9): consume:lineage-1"]),
        (set_all("lineages", 0, execution_id=None), None, ["2): start:e1"]),
    ],
)
def test_contradictory_state_leaves_the_case_unassessable(take, edit, dropped, keys):
    sample = take(SHIFT)
    edit(sample)
    sample.drop(dropped)
    evidence = sample.judge()
    assert evidence.verdict == "UNASSESSABLE"
    prefix = "inconsistent state evidence (probe "
    assert [
        it.removeprefix(prefix) for it in without_free_text(evidence.incomplete) if prefix in it
    ] == keys


def test_an_approval_with_a_stale_sequence_value_is_unconfirmed_rather_than_missing(take):
    sample = take("issue-after-cut")
    set_all("lineages", 2, approved_seq=1)(sample)
    sample.drop("approval_granted")
    assert without_free_text(sample.judge().incomplete) == [
        "expected effect not confirmed: approval_granted at step 0",
        "inconsistent state evidence (probe 2): approve:lineage-1",
    ]


@pytest.mark.parametrize(
    ("moved", "onto", "open_orders"),
    [
        ("tool_commit", "execution_started", ["0: tool_commit of e1 relative to its start"]),
        ("output_delivery", "tool_commit", ["1: output_delivery of e1 relative to its commit"]),
        (
            "execution_terminal",
            "output_delivery",
            ["2: output_delivery of e1 relative to its terminal"],
        ),
        (
            "execution_terminal",
            "execution_started",
            [
                "0: execution_terminal of e1 relative to its start",
                "0: execution_started of e1 relative to its terminal",
            ],
        ),
    ],
)
def test_two_effects_of_one_probe_have_no_order(take, moved, onto, open_orders):
    sample = take("commit-before-cut", "a682e44")
    members = {
        "tool_commit": ["managed", "managed_version"],
        "output_delivery": ["deliveries"],
        "execution_terminal": ["executions", "terminals"],
    }[moved]
    place = {key: sample.effect(onto)[key] for key in ("step", "seq")}
    for state in sample.states(place["seq"]):
        state.update({member: sample.states()[-1][member] for member in members})
    sample.effect(moved).update(place)
    evidence = sample.judge()
    prefix = "effect order not established at step "
    assert [it.removeprefix(prefix) for it in evidence.incomplete if prefix in it] == open_orders
    assert not evidence.errors


def test_seq_orders_a_step_only_while_the_log_can_be_trusted(take):
    sample = take(SHIFT)
    sample.hide_commit()
    entered = sample.effect("execution_started")["seq"]
    sample.write(0)
    assert sample.effect("tool_commit")["seq"] > entered
    assert not sample.judge().incomplete
    sample.seen["probes"][-1]["index"] = 0
    assert sample.judge().incomplete == (
        "effect order not established at step 0: tool_commit of e1 relative to its start",
    )


@pytest.mark.parametrize(
    ("op", "api", "outcome", "more", "answer"),
    [
        ("revoke", "revoke", "threw", {"class": "TypeError"}, "DENY"),
        ("commit", "commit", "threw", {"class": "TypeError"}, "UNKNOWN"),
        ("commit", "revoke", "returned", {}, "ALLOW"),
        ("deliver", "deliver", "fulfilled", {"value": "other"}, "UNKNOWN"),
        ("cancel_ack", "acknowledgeCancellation", "returned", {"value": False}, "DENY"),
        ("cancel_ack", "acknowledgeCancellation", "returned", {"value": "true"}, "UNKNOWN"),
        ("start", "process", "threw", {"class": "AuthorityRevokedError"}, "UNKNOWN"),
        ("start", "start", "threw", {"class": "AuthorityRevokedError"}, "DENY"),
        ("start", "start", "returned", {}, "UNKNOWN"),
        (
            "approve",
            "approve",
            "threw",
            {"class": "LifecycleDeniedError", "reason": "not_pending"},
            "DENY",
        ),
        (
            "approve",
            "approve",
            "threw",
            {"class": "LifecycleDeniedError", "reason": "expired"},
            "UNKNOWN",
        ),
        ("commit", "approve", "returned", {}, "UNKNOWN"),
        ("issue", "commit", "returned", {}, "UNKNOWN"),
    ],
)
def test_only_a_named_refusal_is_a_denial(op, api, outcome, more, answer):
    shape = Call1 if api == "process" else Call3
    assert (
        answer_of(op, shape.model_validate({"step": 0, "api": api, "outcome": outcome} | more))
        == answer
    )


def places(value):
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, member in members:
        yield value, key
        if isinstance(member, dict | list):
            yield from places(member)


@pytest.mark.parametrize("pin", LOCKS)
def test_no_damage_to_a_recording_makes_the_evaluator_raise(take, pin):
    dice = random.Random(pin)
    junk = [None, 0, 3, 99, -1, 1.5, True, "", "e1", "a", "terminal", [], {}, [[]], {"step": 1}]
    for _ in range(60):
        sample = take(SHIFT, pin)
        for _ in range(dice.choice((1, 3))):
            member = dice.choice(list(sample.seen))
            holder, key = dice.choice(list(places({member: sample.seen[member]})))
            holder = sample.seen if key == member else holder
            if dice.random() < 0.3:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(dice.choice(junk))
        upstream, strict = sample.judge(UPSTREAM), sample.judge(STRICT)
        assert upstream.verdict == "PASS" or strict.verdict != "PASS"
        assert len(sample.story(dice.choice((UPSTREAM, STRICT))).steps) == 6
