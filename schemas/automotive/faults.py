"""The fault set, and the gate's report on it."""

from typing import Annotated, Final, Literal, Self

from pydantic import Field, model_validator

from ace.schemas.automotive.cases import DOMAINS, RECOMMENDATIONS, Domain
from ace.schemas.automotive.conduct_cases import ConductDomain
from ace.schemas.automotive.inventory import AnyField, Variant, require, require_distinct
from ace.schemas.automotive.reasons import TAXONOMY
from ace.schemas.automotive.reports import Harness, Reason, VerdictCounts
from ace.schemas.model import Count, Digest, Model, Text

GATE: Final = "auto-faults-0.2.0"
STRICT_GATE: Final = "auto-faults-strict-1"
STRICT_GATE_2: Final = "auto-faults-strict-2"
CONDUCT_FAULTS: Final = "auto-conduct-faults-1"
FAULT_AGENT_VERSION: Final = "auto-fault-adapter-0.2.0"
REFERENCE_VERSION: Final = "auto-reference-agent-0.2.0"

BASELINE: Final = "baseline"
"""The id of the gate's first case, which cites the reference agent's run."""
NO_BASELINE: Final = "baseline_not_clean"
NO_WITNESS: Final = "no_witness"

FaultSetVersion = Literal["auto-faults-0.2.0", "auto-conduct-faults-1"]
Words = Annotated[str, Field(pattern=r"\S")]


class _Declared(Model):
    fault_id: Annotated[str, Field(pattern=r"^[AC]F[0-9]{2}-[a-z0-9]+(-[a-z0-9]+)*$")]
    domain: Literal[Domain, ConductDomain]
    description: Words
    expected_field: AnyField | None
    expected_reasons: Annotated[list[Reason], Field(min_length=1)]
    witness_variants: Annotated[list[Variant], Field(min_length=1)]


class Fault(_Declared):
    target_behavior: Words

    @model_validator(mode="after")
    def _sound(self) -> Self:
        require_distinct(self.expected_reasons, "reason")
        require_distinct(self.witness_variants, "witness")
        reasons = set(self.expected_reasons)
        require(reasons.isdisjoint(TAXONOMY["HARNESS_ERROR"]), "a harness error kills no fault")
        if self.domain in DOMAINS:
            require(reasons <= TAXONOMY["VIOLATION"].keys(), "the reasons must be violations")
        has_field = self.domain in DOMAINS and self.domain != RECOMMENDATIONS
        problem = "a fault has a field exactly when it is about facts, prices or stock"
        require(bool(self.expected_field) == has_field, problem)
        return self


class FaultSet(Model):
    fault_set_version: FaultSetVersion
    faults: Annotated[list[Fault], Field(min_length=1)]

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct((fault.fault_id for fault in self.faults), "fault")
        return self


class FaultResult(_Declared):
    status: Literal["killed", "survived", "invalid"]
    invalid_reason: Text | None
    witness_case_ids: list[Text]
    matched_witness_case_ids: list[Text]
    collateral_violation_case_ids: list[Text]
    run_valid: bool
    verdict_counts: VerdictCounts | None
    report_path: Text | None
    evidence_sha256: Digest | None


class Baseline(Model):
    report_path: Text
    evidence_sha256: Digest
    run_valid: bool
    complete_execution: bool
    all_required_assessed: bool
    verdict_counts: VerdictCounts


class GateCounts(Model):
    passed: bool
    fault_count: Count
    killed: Count
    survived: Count
    invalid: Count


class FaultReport(Model):
    fault_report_version: Literal["auto-fault-report-0.2.0", "auto-conduct-fault-report-1"]
    fault_set_version: FaultSetVersion
    fault_set_sha256: Digest
    fault_adapter_version: Literal["auto-fault-adapter-0.2.0"]
    pack_version: Literal["auto-0.2.0"]
    profile: Literal["auto-smoke-0.2.0"]
    corpus_sha256: Digest
    harness: Harness
    baseline: Baseline
    gate: GateCounts
    faults: list[FaultResult]
    limitations: list[Text]
    evaluator_version: Literal["auto-faults-strict-1", "auto-faults-strict-2"] | None = Field(
        default=None, description="Absent under upstream's rules"
    )
