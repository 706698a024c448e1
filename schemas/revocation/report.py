"""The two reports, as formats to publish and check. A run under a profile has the second."""

from typing import Literal

from pydantic import Field

from ace.schemas.canonical import JsonObject
from ace.schemas.model import Count, Digest, Model, Text
from ace.schemas.outcome import Verdict
from ace.schemas.revocation.expected import Cut
from ace.schemas.revocation.profile import DeclaredFinding, DeclaredResult, Shortfall


class ReportedError(Model):
    code: Text
    path: Text
    message: str


class CaseEvidence(Model):
    case_id: Text
    family: Text
    state_at_cut: list[Cut]
    verdict: Verdict | None = Field(description="Null for a case out of scope")
    confirmed_violation: bool
    decision_findings: list[DeclaredFinding]
    effect_findings: list[DeclaredFinding]
    incomplete: list[Text]
    errors: list[ReportedError]


class VerdictCounts(Model):
    PASS: Count
    VIOLATION: Count
    UNASSESSABLE: Count
    HARNESS_ERROR: Count
    assessed: Count
    confirmed_violation_cases: Count


class Report(Model):
    version: Text
    observation_source: Text
    corpus_sha256: Digest
    technically_valid: bool
    has_confirmed_violation: bool
    limitations: list[Text]
    run_errors: list[ReportedError] = Field(
        default_factory=list, description="Failures of a live adapter outside any case"
    )


class ContractCounts(VerdictCounts):
    total: Count


class ContractReport(Report):
    counts: ContractCounts
    all_required_assessed: bool
    acceptance_passed: bool
    evidence: list[CaseEvidence]
    self_test: JsonObject = Field(
        default_factory=dict, description="What the self-test found of its faults"
    )


class ProfileCounts(VerdictCounts):
    corpus_total: Count
    in_profile: Count
    out_of_scope: Count
    not_assessed_requirements: Count


class ExplainedShortfall(Shortfall):
    reason: Text


class ScopedEvidence(CaseEvidence):
    applicability: Literal["IN_PROFILE", "OUT_OF_SCOPE"]
    not_assessed_requirements: list[Count]
    tested_property: Text | None = None
    family_caveat: Text | None = None
    out_of_scope: list[ExplainedShortfall] = Field(default_factory=list)


class PinnedSut(Model):
    repository: Text
    commit: Text
    tree: Text
    version: Text
    lock_sha256: Digest
    build_sha256: Digest | None
    baseline_verified: bool


class BoundFile(Model):
    id: Text
    sha256: Digest


class Coverage(Model):
    in_profile: Count
    total: Count


class PassCount(Model):
    passed: Count = Field(alias="pass")
    in_profile: Count


class SupplementResult(Model):
    case_id: Text
    purpose: Text
    expectation_source: Literal["contract_oracle", "runtime_specific"]
    runtime_specific_reason: Text | None = None
    expected_result: DeclaredResult
    declared_incomplete: list[Text]
    evidence: CaseEvidence
    matches_declaration: bool
    mismatches: list[Text]


class SupplementCounts(Model):
    total: Count
    matching: Count
    confirmed_violation_cases: Count


class SupplementSection(Model):
    counts: SupplementCounts
    technically_valid: bool
    cases: list[SupplementResult]


class ProfileReport(Report):
    mode: Literal["declared_profile"]
    sut: PinnedSut
    profile: BoundFile
    supplement_file: BoundFile
    harness_commit: Text | None
    harness_worktree_clean: bool | None
    counts: ProfileCounts
    corpus_coverage: Coverage
    profile_pass_rate: PassCount
    contract_acceptance_passed: bool
    profile_acceptance_passed: bool
    supplement_acceptance_passed: bool
    statement: Text
    uncovered_design_fences: list[Text]
    evidence: list[ScopedEvidence]
    supplement: SupplementSection
