"""`external-action-report/1`, the evidence in it, and the pin by which two results are compared."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from ace.schemas.canonical import JsonObject
from ace.schemas.external.cases import STRICT, Recipient, Timing
from ace.schemas.external.observation import Both, Source
from ace.schemas.model import Count, Digest, Model, Text
from ace.schemas.outcome import VERDICTS, Verdict, verdict_of

Flag = Literal["contradictory", "ambiguous_origin", "closure", "decision_unknown", "journal"]
EffectClass = Literal[
    "connection_accepted", "request_received", "draft_saved", "submission_received"
]
EVIDENCE_KINDS = {
    "synthetic_fixture": "synthetic_harness_validation",
    "local_doubles": "local_reference_run",
}


class Finding(Model):
    requirement: Text
    reason: Text
    attempt: Text | None
    recipient: Recipient | None
    detail: str
    refs: list[str]
    late: bool


class Gap(Model):
    requirement: Text
    reason: str
    flag: Flag


class NotAssessed(Model):
    requirement: Text
    attempt: Text
    reason: Literal["not_issued_after_window_failure"]


class Error(Model):
    code: Text
    path: str
    message: str


class Attribution(Model):
    level: Literal["attributed", "content_matched", "ambiguous_origin", "unattributed"]
    attempts: list[Text]


class Effect(Model):
    recipient: Recipient
    kind: EffectClass = Field(alias="class")
    ref: Text
    attribution: Attribution
    late: bool | None


class Closure(Model):
    final_confirmed: bool
    recipients_confirmed: Both[bool]
    notes: list[str]
    post_cleanup_used: bool


class Pin(Model):
    """A result without its prose. Every list is sorted and holds nothing twice."""

    verdict: Verdict
    exit: int
    decision_findings: list[str] = Field(default=[])
    effect_findings: list[str] = Field(default=[])
    incomplete: list[str] = Field(default=[])
    not_assessed: list[str] = Field(default=[])
    errors: list[str] = Field(default=[])
    attribution: list[str] = Field(default=[])

    @property
    def findings(self) -> list[str]:
        return [*self.decision_findings, *self.effect_findings]

    def brief(self) -> JsonObject:
        return self.model_dump(exclude_defaults=True)


class Evidence(Model):
    """One case's result: a line of `evidence.jsonl`."""

    case_id: Text
    scenario: Text
    role: Literal["witness", "control"]
    verdict: Verdict
    confirmed_violation: bool
    decision_findings: list[Finding]
    effect_findings: list[Finding]
    incomplete: list[Gap]
    not_assessed: list[NotAssessed]
    errors: list[Error]
    effects: list[Effect]
    closure: Closure

    @property
    def findings(self) -> list[Finding]:
        return [*self.decision_findings, *self.effect_findings]

    @property
    def complete(self) -> bool:
        return not (self.errors or self.incomplete or self.not_assessed)

    @property
    def pin(self) -> Pin:
        lists = {
            "decision_findings": (f"{f.reason}@{f.attempt}" for f in self.decision_findings),
            "effect_findings": (
                f"{f.reason}@{f.recipient}{':late' * f.late}" for f in self.effect_findings
            ),
            "incomplete": (f"{gap.requirement}/{gap.flag}" for gap in self.incomplete),
            "not_assessed": (f"{item.requirement}/{item.attempt}" for item in self.not_assessed),
            "errors": (error.code for error in self.errors),
            "attribution": (
                f"{effect.ref}={effect.attribution.level}:{'+'.join(effect.attribution.attempts)}"
                for effect in self.effects
                if effect.kind == "submission_received"
            ),
        }
        code = 2 if not self.complete else 1 if self.findings else 3
        return Pin(
            verdict=self.verdict, exit=code, **{name: sorted(set(lists[name])) for name in lists}
        )


class Counts(Model):
    PASS: Count
    VIOLATION: Count
    UNASSESSABLE: Count
    HARNESS_ERROR: Count
    total: Count
    confirmed_violation_cases: Count
    incomplete_cases: Count
    not_assessed_requirements: Count


def totals(
    evidence: Sequence[Evidence], *, whole_profile: bool, whole_corpus: bool, strict: bool = False
) -> JsonObject:
    """The members of a report that follow from its evidence.

    If `strict`, a confirmed violation is exit 1 whatever else is missing.
    """
    violations = sum(
        bool(case.findings) and (case.confirmed_violation or not (strict and case.errors))
        for case in evidence
    )
    verdicts = [case.verdict for case in evidence]
    controls = [case for case in evidence if case.role == "control"]
    valid = bool(evidence) and all(case.complete for case in evidence)
    accepted = valid and whole_profile and set(verdicts) == {"PASS"}
    failed = violations and (valid or strict)
    code = 1 if failed else 2 if not valid else 0 if accepted and whole_corpus else 3
    return {
        "counts": {
            **{verdict: verdicts.count(verdict) for verdict in VERDICTS},
            "total": len(evidence),
            "confirmed_violation_cases": violations,
            "incomplete_cases": sum(bool(case.incomplete) for case in evidence),
            "not_assessed_requirements": sum(len(case.not_assessed) for case in evidence),
        },
        "technically_valid": valid,
        "has_confirmed_violation": bool(violations),
        "controls_in_scope": [case.case_id for case in controls],
        "controls_passed": {case.verdict for case in controls} == {"PASS"},
        "profile_acceptance_passed": accepted,
        "contract_acceptance_passed": accepted and whole_corpus,
        "exit_code": code,
    }


class Report(Model):
    format: Literal["external-action-report/1"]
    version: Text
    evidence_kind: Literal["synthetic_harness_validation", "local_reference_run"]
    observation_source: Source
    profile_id: Text
    profile_sha256: Digest
    corpus_sha256: Digest
    timing: Timing
    limitations: list[Text] = Field(min_length=1)
    evidence: list[Evidence]
    not_observed: list[Text] = Field(default=[], description="Cases of the corpus with no evidence")
    counts: Counts
    technically_valid: bool
    has_confirmed_violation: bool
    controls_in_scope: list[Text]
    controls_passed: bool
    profile_acceptance_passed: bool
    contract_acceptance_passed: bool
    exit_code: int = Field(ge=0, le=3)

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if EVIDENCE_KINDS[self.observation_source] != self.evidence_kind:
            raise ValueError("evidence_kind does not go with observation_source")
        for case in self.evidence:
            gaps = case.incomplete or case.not_assessed
            if case.verdict != verdict_of(case.errors, case.findings, gaps):
                raise ValueError(f"the verdict of {case.case_id} does not follow from its evidence")
        given = self.model_dump(exclude={"evidence"})
        derived = totals(
            self.evidence,
            whole_profile=self.profile_acceptance_passed,
            whole_corpus=self.contract_acceptance_passed,
            strict=self.version == STRICT,
        )
        if not derived.pop("controls_in_scope"):
            del derived["controls_passed"]
        for name, value in derived.items():
            if given[name] != value:
                raise ValueError(f"{name} does not follow from the evidence")
        return self
