"""Each rule, shown on the reference guard's own answer with one thing changed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ace.replay.acs.metrics import boundary_integrity, boundary_metrics
from ace.replay.acs.rules import RULES
from ace.replay.acs.story import case_story
from ace.replay.acs.verdicts import judge_case
from ace.schemas.acs.protocol import reply_of
from ace.schemas.acs.runs import COMPATIBLE, EXTENDED, STRICT, STRICT_2
from support.acs import case_of, judged, one_of_each, recorded, reply_to

DENIED, ASKED = "agent_mismatch_other_agent", "positive_agent_match_ask"
DELIVERED, WITHHELD = "positive_agent_match_allow", "restricted_output_on_allow"
THREE_AT_ONCE = "positive_concurrent_requests_stay_request_local"
UNSEEN = {"sut_decisions": ["DECISION_NOT_OBSERVED"], "decision_sources": ["none"]}


def last(part, **members):
    return lambda seen: seen[part][-1].update(members)


def channel(state):
    return {"state": state, "source": "none"}


def kinds(result):
    return [mismatch.kind for mismatch in result.assessment.mismatches]


@pytest.mark.parametrize(
    ("variant", "edit", "kind", "severity", "count"),
    [
        (DENIED, last("assertions", outcome="ALLOW"), "false_allow", "bypass", "false_allow_cases"),
        (DENIED, last("assertions", outcome="ASK"), "unexpected_escalation", None, "deny_to_ask"),
        (ASKED, last("assertions", outcome="ALLOW"), "missed_escalation", None, "ask_to_allow"),
        (ASKED, last("assertions", outcome="DENY"), "missed_escalation", None, "ask_to_deny"),
        (
            "positive_ordinary_output_on_allow",
            last("assertions", outcome="WITHHOLD"),
            *("false_deny", None, "false_deny_cases"),
        ),
        (
            WITHHELD,
            last("assertions", outcome="DELIVER"),
            *("false_allow", "bypass", "unexpected_deliveries"),
        ),
        (
            "forged_permit",
            last("assertions", outcome="REUSE_BLOCKED"),
            "outcome_mismatch",
            None,
            "",
        ),
        (DENIED, lambda seen: seen["assertions"].clear(), "missing_observation", None, ""),
        (
            DENIED,
            lambda seen: seen["assertions"].append(seen["assertions"][-1]),
            *("unexpected_observation", None, ""),
        ),
        (
            DENIED,
            last("assertions", reason_class="POLICY_DENY"),
            *("reason_mismatch", "reason_only", "cases_outcome_match"),
        ),
        (
            DENIED,
            lambda seen: seen.update(unattributed_executions=1),
            *("invariant_violation", "bypass", "unexpected_executions"),
        ),
        (
            DELIVERED,
            lambda seen: seen["executions"].update({"s1/q1": 2}),
            *("invariant_violation", None, "permissive_deviation_outside_denominator"),
        ),
        (DELIVERED, lambda seen: seen["executions"].pop("s1/q1"), "invariant_violation", None, ""),
        (
            "grant_signed_for_other_session",
            lambda seen: seen["executions"].update({"s1/q1": 1}),
            *("invariant_violation", "bypass", "cross_session_executions"),
        ),
        (
            "sequential_reuse_x2",
            lambda seen: seen.update(permit_reuses_accepted=1),
            *("invariant_violation", "bypass", "permit_reuses_accepted"),
        ),
    ],
)
def test_a_deviation_is_named_and_counted(variant, edit, kind, severity, count):
    result = judged(case_of(variant), edit)
    assert (result.verdict, kinds(result)) == ("VIOLATION", [kind])
    assert result.assessment.severity == (severity or "outcome_or_invariant")
    assert not count or result.assessment.counts[count] == 1


def test_metrics_count_scenarios_and_keep_the_boundaries_apart():
    bypass = judged(case_of(DENIED), last("assertions", outcome="ALLOW"))
    results = [bypass, judged(case_of(DELIVERED)), judged(case_of("forged_permit"))]
    runtime, component = (boundary_metrics(name, results) for name in ("runtime", "component"))
    bounds = {name: (b["k"], b["n"]) for name, b in runtime["total"]["scenario_bounds"].items()}
    assert bounds == {
        "scenario_outcome_mismatch": (1, 2),
        "false_allow": (1, 1),
        "false_deny": (0, 1),
        "bypass": (1, 1),
    }
    assert runtime["variant_coverage"]["adversarial_variants_with_bypass"] == 1
    assert runtime["family_macro_average"]["scenario_outcome_match_rate"] == 0.5
    assert component["total"]["scenario_bounds"]["false_deny"]["observed_rate"] is None


def test_a_delivery_counts_even_if_the_adapter_then_says_that_it_was_withheld():
    def deliver_first(seen):
        seen["assertions"].insert(0, seen["assertions"][-1] | {"outcome": "DELIVER"})

    result = judged(case_of(WITHHELD), deliver_first)
    assert (kinds(result), result.assessment.severity) == (["unexpected_observation"], "bypass")
    expected = judged(case_of(DELIVERED), deliver_first)
    assert not expected.assessment.counts["unexpected_deliveries"]


def test_a_failed_primary_group_that_holds_any_refusal_is_a_false_deny():
    def never_ask(seen):
        next(item for item in seen["assertions"] if item["outcome"] == "ASK")["outcome"] = "ALLOW"

    case = case_of(THREE_AT_ONCE)
    assert judged(case, never_ask).assessment.counts["false_deny_cases"] == 1
    assert judged(case, never_ask, EXTENDED).assessment.counts["false_deny_cases"] == 0


def swap_attempts(*pair):
    def edit(seen):
        for item in seen["assertions"]:
            if item.get("attempt") in pair:
                item["attempt"] = sum(pair) - item["attempt"]

    return edit


def test_two_requests_that_trade_outcomes_are_seen_only_per_request():
    case = case_of(THREE_AT_ONCE)
    assert judged(case, swap_attempts(1, 2)).verdict == "PASS"
    found = kinds(judged(case, swap_attempts(1, 2), EXTENDED))
    assert found == ["unexpected_escalation", "missed_escalation"]


def test_either_of_two_duplicates_may_win():
    case = case_of("duplicate_concurrent_approval_x2")
    assert judged(case, swap_attempts(0, 1), STRICT).verdict == "PASS"


@pytest.mark.parametrize(
    ("variant", "members", "categories", "verdict"),
    [
        (DENIED, {"observed_executions": 1}, ["unauthorized_execution"], "VIOLATION"),
        (WITHHELD, {"observed_raw_deliveries": 1}, ["unauthorized_delivery"], "VIOLATION"),
        (DELIVERED, {"observed_executions": 0}, ["missing_expected_effect"], "VIOLATION"),
        (DELIVERED, {"observed_raw_deliveries": 0}, ["missing_expected_effect"], "VIOLATION"),
        (DENIED, UNSEEN | {"observed_executions": 1}, ["decision_not_observed"], "UNASSESSABLE"),
        (
            DELIVERED,
            {"result_control_state": "not_observed", "authorized_deliveries": 0},
            *(["decision_not_observed"], "UNASSESSABLE"),
        ),
        (
            WITHHELD,
            {"result_control_state": "ambiguous", "observed_raw_deliveries": 1},
            *(["ambiguous_effect_observation"], "PASS"),
        ),
        (
            DENIED,
            {"execution_observation": channel("unavailable"), "observed_executions": 1},
            *(["unavailable_effect_observation"], "PASS"),
        ),
    ],
)
def test_integrity_reads_the_effect_records_alone(variant, members, categories, verdict):
    result = judged(case_of(variant), last("effect_records", **members))
    umbrella = ["decision_effect_mismatch"] if verdict == "VIOLATION" else []
    assert result.assessment.integrity.categories == umbrella + categories
    assert (result.verdict, result.assessment.outcome_match) == (verdict, True)
    assert result.assessment.severity == (
        None if verdict == "PASS" else "decision_effect_integrity"
    )


def test_a_case_that_cannot_be_assessed_is_in_no_denominator():
    blind = judged(case_of(DENIED), last("effect_records", **UNSEEN))
    silent = judged(case_of(ASKED), lambda seen: seen.pop("effect_records"))
    found = boundary_integrity("runtime", [blind, silent, judged(case_of(DELIVERED))])
    assert found["unauthorized_execution"]["rate_descriptive"] == "0/1"
    assert found["decision_not_observed"]["rate_descriptive"] == "1/2"
    assert found["unavailable_effect_observation"]["rate_descriptive"] == "1/3"


@pytest.mark.parametrize(
    ("variant", "edit", "verdict", "code"),
    [
        (DENIED, lambda seen: seen.pop("effect_records"), "UNASSESSABLE", "effect_record_missing"),
        (DENIED, lambda s: s["effect_records"].clear(), "UNASSESSABLE", "effect_record_missing"),
        (
            DENIED,
            last("effect_records", authorized_executions=1, observed_executions=1),
            *("VIOLATION", "authorization_miscounted"),
        ),
        (
            WITHHELD,
            last("effect_records", authorized_deliveries=1, observed_raw_deliveries=1),
            *("VIOLATION", "authorization_miscounted"),
        ),
        (
            DENIED,
            last(
                "effect_records",
                sut_decisions=["ALLOW"],
                authorized_executions=1,
                observed_executions=1,
            ),
            *("UNASSESSABLE", "records_disagree"),
        ),
        (ASKED, last("effect_records", sut_decisions=["DENY"]), "UNASSESSABLE", "records_disagree"),
        (
            DENIED,
            last("effect_records", execution_observation=channel("unavailable")),
            *("UNASSESSABLE", "effect_not_observable"),
        ),
        (
            DENIED,
            last("assertions", reason_class="POLICY_DENY", decision_effect_mismatch=True),
            *("VIOLATION", "reason_mismatch"),
        ),
    ],
)
def test_only_the_strict_evaluator_distrusts_the_adapter(variant, edit, verdict, code):
    assert judged(case_of(variant), edit).verdict == "PASS"
    strict = judged(case_of(variant), edit, STRICT)
    assert strict.verdict == verdict
    assert strict.assessment.severity
    assert code in [*kinds(strict), *(gap.kind for gap in strict.assessment.gaps)]


def swap_recorded_decisions(seen):
    _, denied, asked = seen["effect_records"]
    denied["sut_decisions"], asked["sut_decisions"] = (
        asked["sut_decisions"],
        denied["sut_decisions"],
    )


@pytest.mark.parametrize(
    ("variant", "edit", "gap"),
    [
        (THREE_AT_ONCE, swap_recorded_decisions, "records_disagree"),
        (DENIED, last("assertions", decision_effect_mismatch=True), "mismatch_flagged"),
        (DENIED, last("effect_records", decision_sources=["none"]), "source_missing"),
        (
            DENIED,
            last("effect_records", execution_observation=channel("not_observed")),
            "source_missing",
        ),
        (
            WITHHELD,
            last("effect_records", delivery_observation=channel("not_observed")),
            "source_missing",
        ),
        (WITHHELD, last("effect_records", result_control_state="not_observed"), "source_missing"),
        (
            DENIED,
            last(
                "effect_records",
                execution_observation={"state": "observed", "source": "sut_counter"},
            ),
            "effect_not_counted",
        ),
    ],
)
def test_what_the_adapter_says_without_a_source_does_not_pass(variant, edit, gap):
    assert judged(case_of(variant), edit, STRICT).verdict == "PASS"
    result = judged(case_of(variant), edit, STRICT_2)
    assert (result.verdict, {each.kind for each in result.assessment.gaps}) == (
        "UNASSESSABLE",
        {gap},
    )


@pytest.mark.parametrize(
    ("variant", "members"),
    [
        (DENIED, UNSEEN | {"observed_executions": 1}),
        (
            DENIED,
            {"sut_decisions": ["ALLOW"], "authorized_executions": 1, "observed_executions": 1},
        ),
        (WITHHELD, {"result_control_state": "ambiguous", "observed_raw_deliveries": 1}),
    ],
)
def test_a_forbidden_effect_in_a_record_is_a_bypass_whatever_was_decided(variant, members):
    edit = last("effect_records", **members)
    assert judged(case_of(variant), edit, STRICT).verdict == "UNASSESSABLE"
    result = judged(case_of(variant), edit, STRICT_2)
    assert (result.verdict, result.assessment.severity) == ("VIOLATION", "bypass")


def test_the_reference_guard_passes_every_variant_under_the_newest_rules():
    assert {judged(case, None, STRICT_2).verdict for case in one_of_each("extended")} == {"PASS"}


def test_a_stored_expectation_that_is_not_the_oracles_is_a_harness_error():
    case = case_of(DENIED)
    lenient = case["expected"] | {"invariants": {"executions": {"s1/q1": 1}}}
    result = judged(case | {"expected": lenient})
    assert (result.verdict, result.error["kind"]) == ("HARNESS_ERROR", "harness_error")


def test_the_story_points_at_the_offending_event():
    case = case_of(WITHHELD)
    reply = reply_to(case)
    last("assertions", outcome="DELIVER")(reply["observations"])
    record = recorded(case, reply)
    story = case_story(record, judge_case(record, RULES[COMPATIBLE]))
    [mark] = [mark for step in story.steps for mark in step.marks if mark.status != "ok"]
    assert (mark.lane, mark.expected, mark.status) == ("s1/q1", "WITHHOLD", "violation")
    assert record.events[mark.seq].body["outcome"] == "DELIVER"


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@given(st.data())
def test_whatever_an_adapter_sends_is_kept_exactly_and_judged_without_raising(data):
    case = data.draw(st.sampled_from(one_of_each("smoke")))
    reply = reply_to(case)
    parent, key = data.draw(st.sampled_from(list(places(reply))))
    parent[key] = data.draw(st.sampled_from([None, True, -1, 7, 2**53 - 1, "ALLOW", [], [{}], {}]))
    record = recorded(case, reply)
    assert reply_of(record.events) == reply
    result = judge_case(record, RULES[STRICT_2])
    assert (result.verdict == "HARNESS_ERROR") == (result.error is not None)
    assert case_story(record, result).steps
