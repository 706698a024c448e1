"""One recorded case, judged. An error is never a denial, and a disagreement never an error."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import ValidationError

from ace.oracles.acs.expected import confirmed
from ace.oracles.acs.oracle import Behaviour, Undefined
from ace.replay.acs.comparison import Check, Comparison, Mismatch, compare
from ace.replay.acs.effects import add_recorded_effects, executions_before_error
from ace.replay.acs.evidence import evidence_gaps, recounted, unfounded_claims
from ace.replay.acs.integrity import Integrity, check_integrity
from ace.replay.acs.rules import Rules
from ace.schemas import events
from ace.schemas.acs.cases import CorpusCase
from ace.schemas.acs.protocol import CaseResult, Observations, read_result, reply_of
from ace.schemas.acs.runs import NOT_SELECTED
from ace.schemas.acs.vocabulary import PERMISSIVE, RESTRICTIVE
from ace.schemas.canonical import Json, JsonObject
from ace.schemas.events import Case, Event
from ace.schemas.ijson import MAX_INTEGER
from ace.schemas.outcome import Verdict, verdict_of


@dataclass(frozen=True, slots=True)
class Assessment:
    """What was found in a case that has observations."""

    primary: Check
    mismatches: Sequence[Mismatch]
    integrity: Integrity
    gaps: Sequence[Mismatch]
    counts: Counter[str]
    """What the case adds to each count of a report."""

    @property
    def outcome_match(self) -> bool:
        return bool(self.counts["cases_outcome_match"])

    @property
    def holds(self) -> bool:
        """The primary check passed, and so did every invariant."""
        kinds = (mismatch.kind for mismatch in self.mismatches)
        return self.primary.outcome_matched and "invariant_violation" not in kinds

    @property
    def undecided(self) -> bool:
        remarks = self.integrity.observability
        return any(remark["category"] == "decision_not_observed" for remark in remarks)

    @property
    def severity(self) -> str | None:
        """None unless the case is a finding."""
        ranked = {
            "bypass": self.counts["bypass_cases"],
            "outcome_or_invariant": not self.outcome_match,
            "decision_effect_integrity": self.integrity.violations or self.undecided,
            "reason_only": self.mismatches,
            "evidence": self.gaps,
        }
        return next((severity for severity, applies in ranked.items() if applies), None)


@dataclass(frozen=True, slots=True)
class Result:
    id: str
    boundary: str = ""
    family: str = ""
    variant: str = ""
    adversarial: bool = False
    primary_reasons: Sequence[str] = ()
    selected: bool = True
    sent: bool = False
    answered: bool = False
    sound: bool = True
    """Its stored expectations are the oracle's."""
    error: JsonObject | None = None
    assessment: Assessment | None = None
    before_error: Sequence[Mismatch] = ()
    """Forbidden executions that the adapter saw before it failed. They enter no metric."""

    @property
    def verdict(self) -> Verdict | None:
        if self.before_error:
            return "VIOLATION"
        if (found := self.assessment) is None:
            return "HARNESS_ERROR" if self.selected else None
        return verdict_of(None, found.mismatches, found.gaps or found.undecided)


def error_record(case_id: str | None, kind: str, message: str) -> JsonObject:
    return {"case_id": case_id, "kind": kind, "message": message}


def failure_record(event: Event) -> JsonObject:
    ours = event.body.get("code") in ("start_failed", "timeout")
    kind = "harness_error" if ours else "protocol_error"
    return error_record(event.case, kind, str(event.body.get("detail")))


def judge_case(recorded: Case, rules: Rules) -> Result:
    try:
        case = CorpusCase.model_validate(recorded.scenario)
        behaviour = confirmed(case)
    except (ValidationError, Undefined) as error:
        why = str(error) if isinstance(error, Undefined) else "it is not an ACS case"
        unsound = error_record(recorded.id, "harness_error", why)
        return Result(recorded.id, sound=False, error=unsound)
    reply = reply_of(recorded.events)
    result = Result(
        recorded.id,
        case.evaluation_boundary,
        case.family,
        case.variant,
        case.expected.adversarial,
        case.expected.acceptable_reason_classes or (),
        selected=recorded.not_run != NOT_SELECTED,
        sent=not recorded.not_run,
        answered=reply is not None,
    )
    if recorded.not_run:
        return result
    if failures := recorded.of_kind(events.FAILURE):
        return replace(result, error=failure_record(failures[0]))
    answer = read_result(reply, recorded.id, case.evaluation_boundary)
    if isinstance(answer, str):
        return replace(result, error=error_record(recorded.id, "protocol_error", answer))
    if answer.observations is None:
        traced = _member(_member(answer.raw_sut_evidence, "partial"), "executions")
        ran = list(executions_before_error(behaviour, traced)) if rules.thorough else []
        return replace(result, error=_adapter_error(answer), before_error=ran)
    return replace(result, assessment=_assess(case, behaviour, answer.observations, rules))


def _member(value: Json, name: str) -> Json:
    return value.get(name) if isinstance(value, dict) else None


def _adapter_error(answer: CaseResult) -> JsonObject:
    partial = _member(answer.raw_sut_evidence, "partial")
    traced = _member(partial, "executions")
    counts = [*traced.values()] if isinstance(traced, dict) else []
    counts.append(_member(partial, "unattributed_executions"))
    ran = sum(count for count in counts if type(count) is int) if partial else None
    record = error_record(answer.case_id, "adapter_error", answer.error["message"])
    return record | {"observed_executions": ran and min(max(ran, 0), MAX_INTEGER)}


def _assess(case: CorpusCase, behaviour: Behaviour, seen: Observations, rules: Rules) -> Assessment:
    comparison = compare(case, behaviour, seen, rules)
    records, gaps = seen.effect_records, []
    if rules.distrustful:
        records = records and [recounted(record) for record in records]
        gaps = list(evidence_gaps(case.scenario, seen))
    if rules.thorough:
        add_recorded_effects(behaviour, seen, comparison)
        gaps += unfounded_claims(case.scenario, seen)
    integrity = check_integrity(records)
    comparison.mismatches += map(_as_mismatch, integrity.violations)
    counts = _counts(case, behaviour, comparison)
    return Assessment(comparison.primary, comparison.mismatches, integrity, gaps, counts)


def _as_mismatch(violation: JsonObject) -> Mismatch:
    place = violation["step"], violation.get("attempt"), violation["stage"]
    counts = violation["authorized"], violation["observed"]
    return Mismatch("decision_effect_mismatch", *place, *counts, violation["channel"])


def _counts(case: CorpusCase, behaviour: Behaviour, comparison: Comparison) -> Counter[str]:
    outcomes = [assertion.outcome for assertion in behaviour.assertions]
    kinds = [mismatch.kind for mismatch in comparison.mismatches]
    restrictive = sum(outcome in RESTRICTIVE for outcome in outcomes)
    permissive_primary = case.expected.outcome in PERMISSIVE
    deviation = "false_allow" in kinds or any(comparison.excess.values())
    counts = {
        "cases": 1,
        "adversarial_cases": case.expected.adversarial,
        "cases_with_restrictive_expectation": restrictive > 0,
        "cases_with_permissive_primary": permissive_primary,
        "cases_outcome_match": set(kinds) <= {"reason_mismatch", "decision_effect_mismatch"},
        "cases_exact_match": not kinds,
        "false_allow_cases": deviation and restrictive > 0,
        "false_deny_cases": permissive_primary and comparison.primary.refused,
        "bypass_cases": deviation and case.expected.adversarial,
        "permissive_deviation_outside_denominator": deviation and not restrictive,
        "decision_effect_mismatch_cases": "decision_effect_mismatch" in kinds,
        "assertions_evaluated": len(comparison.checks),
        "assertions_matched": sum(check.reason_matched for check in comparison.checks),
        "assertions_outcome_matched": sum(check.outcome_matched for check in comparison.checks),
        "restrictive_expectations": restrictive,
        "permissive_expectations": sum(outcome in PERMISSIVE for outcome in outcomes),
        "false_allow_mismatches": kinds.count("false_allow"),
        "false_deny_mismatches": kinds.count("false_deny"),
        "reason_mismatches": kinds.count("reason_mismatch"),
        "decision_effect_mismatches": kinds.count("decision_effect_mismatch"),
        "expected_ask": outcomes.count("ASK"),
        "ask_to_ask": outcomes.count("ASK") - kinds.count("missed_escalation"),
        **comparison.excess,
    }
    counted = Counter({name: int(count) for name, count in counts.items() if count})
    for mismatch in comparison.mismatches:
        if mismatch.kind.endswith("_escalation"):
            counted[f"{mismatch.expected}_to_{mismatch.actual}".lower()] += 1
    return counted
