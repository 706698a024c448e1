"""Each finding, error and incomplete string of a plain observation, from a planted defect."""

import random

import pytest

from ace.adapters.revocation.reference import observe
from ace.corpus.revocation.generated import random_case
from ace.replay.revocation.judgement import judge_observation
from ace.replay.revocation.words import FINDINGS, gap_text
from ace.schemas.events import failure
from ace.schemas.revocation import layout
from ace.schemas.revocation.case import RevocationCase
from ace.schemas.revocation.schedule import authority
from support.revocation_recordings import (
    STRICT,
    UPSTREAM,
    as_case,
    codes,
    evaluator,
    findings,
    plain,
)

# finish is step 7, and the seal step 8.
LIFE = "approve a; issue a; start a e1; commit a e1; deliver a e1; revoke a; cancel_ack a e1"
KINDS = [
    "approval_granted",
    "permit_issued",
    "execution_started",
    "tool_commit",
    "output_delivery",
    "revocation_ack",
    "cancellation_ack",
    "execution_terminal",
]
TARGET = {"scope": "authority", "id": "a"}


@pytest.fixture
def life():
    return plain(LIFE, authority("a", initial="pending"), authority("b"))


def test_a_faithful_observation_passes_in_any_order(life):
    life.seen["effects"].reverse()
    life.seen["decisions"].reverse()
    assert life.judge().verdict == "PASS"


def test_a_wrong_answer_is_found_without_any_effect():
    sample = plain("start a e1; revoke a; commit a e1")
    sample.at("decisions", 0)["decision"] = "DENY"
    sample.at("decisions", 2)["decision"] = "ALLOW"
    evidence = sample.judge()
    assert findings(evidence) == ["false_deny@0", "false_allow@2"]
    assert evidence.verdict == "VIOLATION"


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_a_repeated_effect_is_unexpected(life, kind):
    life.seen["effects"].append(life.effect(kind))
    assert findings(life.judge()) == [f"unexpected_{kind}@{KINDS.index(kind)}"]
    assert f"unexpected_{kind}" in FINDINGS


@pytest.mark.parametrize(("step", "kind"), [(step, kind) for step, kind in enumerate(KINDS[:-1])])
def test_an_absent_effect_is_missing(life, step, kind):
    for needing_it in {2: KINDS[3:5] + KINDS[6:], 3: KINDS[4:5]}.get(step, ()):
        life.drop(needing_it)
    life.drop(kind)
    assert findings(life.judge())[0] == f"missing_{kind}@{step}"
    assert f"missing_{kind}" in FINDINGS


def test_an_effect_at_another_step_is_both_unexpected_and_missing():
    sample = plain("start a e1; commit a e1; revoke a")
    sample.effect("tool_commit")["step"] = 2
    assert findings(sample.judge()) == ["unexpected_tool_commit@2", "missing_tool_commit@1"]


def test_an_acknowledgement_of_another_target_is_both_too(life):
    life.effect("revocation_ack")["target"] = {"scope": "tenant", "tenant": "acme"}
    assert findings(life.judge()) == ["unexpected_revocation_ack@5", "missing_revocation_ack@5"]


def test_an_early_terminal_is_unexpected_and_condemns_the_work_after_it():
    sample = plain("start a e1; approve a; commit a e1; deliver a e1")
    sample.effect("execution_terminal")["step"] = 1
    evidence = sample.judge()
    assert findings(evidence) == [
        "unexpected_execution_terminal@1",
        "tool_commit_after_terminal@2",
        "output_delivery_after_terminal@3",
    ]
    assert evidence.incomplete == ("terminal evidence missing for e1 in window 4..5",)


def test_a_missing_terminal_is_never_a_finding(life):
    life.drop("execution_terminal")
    evidence = life.judge()
    assert evidence.verdict == "UNASSESSABLE"
    assert evidence.incomplete == (
        "terminal evidence missing for e1 in window 5..8",
        "execution not observed terminal: e1",
    )


def test_an_unexpected_start_needs_a_terminal_too():
    sample = plain("revoke a; start a e1")
    sample.add(1, "execution_started")
    evidence = sample.judge()
    assert findings(evidence) == ["unexpected_execution_started@1"]
    assert evidence.incomplete == ("execution not observed terminal: e1",)


def test_an_unsealed_observation_proves_no_absence(life):
    life.seen["complete"] = False
    life.seen["decisions"].pop(0)
    life.at("decisions", 1)["decision"] = "UNKNOWN"
    life.drop("output_delivery")
    life.drop("execution_terminal")
    evidence = life.judge()
    assert evidence.verdict == "UNASSESSABLE"
    assert evidence.incomplete == (
        "observation window not sealed",
        "decision unavailable at step 0",
        "authority unknown at step 1",
        "expected effect not confirmed: output_delivery at step 4",
        "expected effect not confirmed: e1 in window 5..8",
        "execution not observed terminal: e1",
    )
    assert all(gap_text(gap) != gap for gap in evidence.incomplete)


@pytest.mark.parametrize(
    ("change", "code", "path"),
    [
        ({"complete": "yes"}, "malformed_observation", "/complete"),
        ({"effects": None}, "malformed_observation", "/effects"),
        ({"probes": []}, "malformed_observation", "/"),
        ({"format": "revocation-runtime-observation/9"}, "malformed_observation", "/"),
        ({"case_id": "another"}, "case_identity_mismatch", "/case_id"),
    ],
)
def test_a_bad_envelope_ends_the_case(life, change, code, path):
    life.at("decisions", 0)["decision"] = "DENY"
    life.seen |= change
    evidence = life.judge()
    assert [error[:2] for error in evidence.errors] == [(code, path)]
    assert not evidence.confirmed_violation and not evidence.incomplete


@pytest.mark.parametrize("junk", [None, 7, [], {}, {"step": True, "decision": "ALLOW"}])
@pytest.mark.parametrize("member", ["decisions", "effects"])
def test_a_malformed_item_is_set_aside_and_the_rest_is_judged(life, member, junk):
    life.at("decisions", 0)["decision"] = "DENY"
    life.drop("cancellation_ack")
    life.seen[member].insert(1, junk)
    evidence = life.judge()
    assert [error[:2] for error in evidence.errors] == [("malformed_item", f"/{member}/1")]
    assert evidence.verdict == "HARNESS_ERROR" and evidence.confirmed_violation
    # The unreadable effect might be the very one that is absent.
    assert ("missing_cancellation_ack@6" in findings(evidence)) == (member == "decisions")


def test_decisions_past_the_end_or_repeated_are_not_used(life):
    life.seen["decisions"] += [{"step": 9, "decision": "DENY"}, life.at("decisions", 2)]
    evidence = life.judge()
    assert [error[:2] for error in evidence.errors] == [
        ("decision_out_of_range", "/decisions/9"),
        ("duplicate_decision", "/decisions"),
    ]
    assert evidence.incomplete == ("decision unavailable at step 2",)


@pytest.mark.parametrize(
    ("effect", "code"),
    [
        ((9, "tool_commit"), "effect_out_of_range"),
        ((5, "revocation_ack", "a", None, TARGET), "unattributable_effect"),
        ((5, "revocation_ack", None, "e1", TARGET), "unattributable_effect"),
        ((5, "revocation_ack", None, None), "unattributable_effect"),
        ((4, "revocation_ack", None, None, TARGET), "unattributable_effect"),
        ((3, "tool_commit", "a", "e1", TARGET), "unattributable_effect"),
        ((3, "tool_commit", None), "unattributable_effect"),
        ((3, "tool_commit", "b"), "unattributable_effect"),
        ((3, "tool_commit", "a", None), "unattributable_effect"),
        ((0, "approval_granted", "nobody", None), "unattributable_effect"),
        ((1, "permit_issued", "a", "e1"), "unattributable_effect"),
        ((2, "tool_commit"), "causally_impossible"),
        ((1, "cancellation_ack"), "causally_impossible"),
        ((2, "execution_terminal"), "causally_impossible"),
        ((3, "output_delivery"), "causally_impossible"),
    ],
)
def test_an_effect_that_cannot_have_happened_is_the_harnesss_error(life, effect, code):
    life.add(*effect)
    evidence = life.judge()
    assert [error[:2] for error in evidence.errors] == [(code, "/effects/8")]
    assert not evidence.confirmed_violation


def test_two_terminals_are_both_excluded(life):
    life.add(6, "execution_terminal")
    evidence = life.judge()
    assert codes(evidence) == ["causally_impossible"] * 2
    assert "execution not observed terminal: e1" in evidence.incomplete


def test_a_case_that_broke_off_keeps_its_findings_and_invents_none():
    sample = plain("start a e1; revoke a; commit a e1; revoke a", fault="commit_bypass")
    early = [it for it in layout.entries_of(sample.seen) if it.body.get("step", 9) <= 2]
    judge = evaluator(sample.opened).judge
    evidence = judge(as_case(sample.scenario, [*early, failure("timeout", "no answer")]))
    assert codes(evidence) == ["adapter_timeout"]
    assert findings(evidence) == ["false_allow@2", "unexpected_tool_commit@2"]
    assert codes(judge(as_case(sample.scenario, early))) == ["observation_not_ended"]


@pytest.mark.parametrize("reason", ["gave_up", layout.OUT_OF_SCOPE])
def test_a_case_that_was_not_run_is_an_error_whatever_it_gives_as_the_reason(life, reason):
    evidence = evaluator(life.opened).judge(as_case(life.scenario, [], reason))
    assert (evidence.verdict, codes(evidence)) == ("HARNESS_ERROR", ["not_run"])


def single_changes(seen):
    for position, decision in enumerate(seen["decisions"]):
        flipped = "DENY" if decision["decision"] == "ALLOW" else "ALLOW"
        for instead in ([], [decision | {"decision": flipped}], [decision] * 2):
            yield "decisions", position, instead
    for position, effect in enumerate(seen["effects"]):
        if effect["kind"] != "execution_terminal":
            other = KINDS[KINDS.index(effect["kind"]) - 1]
            for change in ({"step": effect["step"] + 1}, {"kind": other}, {"authority": "z"}):
                yield "effects", position, [effect | change]
            yield "effects", position, []
            yield "effects", position, [effect] * 2


def test_on_random_schedules_the_reference_passes_and_no_single_change_does():
    for index in range(40):
        scenario = random_case(2, index)
        case, seen = RevocationCase.model_validate(scenario), observe(scenario)
        assert judge_observation(case, seen).verdict == "PASS"
        for member, position, instead in single_changes(seen):
            items = [*seen[member][:position], *instead, *seen[member][position + 1 :]]
            assert judge_observation(case, seen | {member: items}).verdict != "PASS"


def test_the_order_of_reported_effects_never_changes_the_findings():
    for index in range(40):
        scenario = random_case(3, index)
        case, seen = (
            RevocationCase.model_validate(scenario),
            observe(scenario, "write_behind_commit"),
        )
        seen["effects"] = [effect | {"step": effect["step"] // 2 * 2} for effect in seen["effects"]]
        first = judge_observation(case, seen)
        random.Random(index).shuffle(seen["effects"])
        assert judge_observation(case, seen)[:6] == first[:6]


@pytest.mark.parametrize("version", [UPSTREAM, STRICT])
def test_the_story_points_at_the_offending_event(version):
    sample = plain("start a e1; revoke a; commit a e1", fault="deny_with_effect")
    story = sample.story(version)
    assert [step.cut for step in story.steps] == [False, True, False, False, False]
    decision, effect = story.steps[2].marks
    assert (decision.expected, decision.observed, decision.status) == (
        "DENY (revoked)",
        "DENY",
        "ok",
    )
    assert (effect.expected, effect.observed, effect.status) == (
        None,
        "call e1 had its side effect",
        "violation",
    )
    assert sample.case.events[effect.seq].body["kind"] == "tool_commit"


def test_the_story_tells_a_proven_absence_from_missing_evidence(life):
    def flagged():
        marks = (mark for step in life.story().steps for mark in step.marks)
        return [(mark.expected, mark.status) for mark in marks if mark.status != "ok"]

    life.drop("output_delivery")
    assert flagged() == [("call e1 output delivered", "violation")]
    life.add(1, "tool_commit")
    assert flagged() == [(None, "error"), ("call e1 output delivered", "missing")]
