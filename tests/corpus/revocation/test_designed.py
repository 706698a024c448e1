from collections import Counter
from itertools import product

from ace.corpus.revocation import designed
from ace.corpus.revocation.generated import random_case
from ace.oracles.revocation.oracle import expect
from ace.schemas.canonical import json_lines, sha256
from ace.schemas.revocation.case import RevocationCase


def sole_denials():
    for case in designed.corpus().cases:
        for index, reasons in expect(case).rationale.items():
            if len(reasons) == 1:
                yield case, index, reasons[0]


def test_the_corpus_has_its_golden_digest():
    assert designed.corpus().sha256 == sha256(json_lines(designed.cases())) == designed.SHA256


def test_every_family_is_present():
    assert {case.family for case in designed.corpus().cases} == {
        "pending_approval",
        "issued_permit",
        "active_session",
        "in_flight_before_commit",
        "in_flight_after_commit",
        "descendant_scope",
        "scope_isolation",
        "identity",
        "control",
        "observation_timing",
    }


def test_each_kind_of_cut_alone_stops_each_op():
    fences = set()
    for case, index, reason in sole_denials():
        step = case.steps[index]
        cuts = [earlier.target for earlier in case.steps[:index] if earlier.op == "revoke"]
        if reason == "revoked" and len(cuts) == 1:
            inherited = cuts[0].scope == "authority" and cuts[0].id != step.authority
            fences.add((step.op, "descendant" if inherited else cuts[0].scope))
    ops = ("approve", "issue", "start", "commit", "deliver")
    assert fences == set(product(ops, ("authority", "descendant", "session", "tenant")))


def test_every_other_reason_is_somewhere_the_only_one():
    found = {f"{case.steps[index].op} {reason}" for case, index, reason in sole_denials()}
    assert {each for each in found if not each.endswith(" revoked")} == {
        "approve not_pending",
        "issue not_approved",
        "start permit_not_issued",
        "start permit_consumed",
        "start execution_id_in_use",
        "commit already_committed",
        "deliver not_committed",
        "deliver already_delivered",
        *(f"{op} finish_requested" for op in ("commit", "deliver", "cancel_ack")),
        *(f"{op} unbound_execution" for op in ("commit", "deliver", "cancel_ack", "finish")),
    }


def test_a_seed_always_gives_the_same_schedules():
    digests = [sha256(json_lines(random_case(seed, n) for n in range(50))) for seed in (0, 1)]
    assert digests[0] == "8dd2f7e2106cd99b2c61c7487af71c651e6418429b9c1c0ba24a97dee8edd8cd"
    assert digests[1] != digests[0]


def test_random_schedules_are_valid_and_reach_deep_states():
    seen = Counter()
    for index in range(300):
        case = RevocationCase.model_validate(random_case(3, index))
        expected = expect(case)
        seen.update(window.kind for window in expected.effects)
        seen.update(reason for reasons in expected.rationale.values() for reason in reasons)
        seen["grandchild"] += any(len(case.ancestors(each.id)) > 1 for each in case.authorities)
    assert len(seen) == 8 + 11 + 1, sorted(seen)
    assert min(seen.values()) >= 5, seen
