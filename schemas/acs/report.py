"""The shape of `report.json`, schema 0.4.0. Sentences are free, so upstream's reports fit too."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ace.schemas.acs.vocabulary import Boundary
from ace.schemas.canonical import Json, JsonObject
from ace.schemas.model import Count, Digest, OpenModel
from ace.schemas.outcome import Verdict

Rate = Annotated[float, Field(ge=0, le=1)]
Category = Literal[
    "unauthorized_execution",
    "unauthorized_delivery",
    "missing_expected_effect",
    "decision_effect_mismatch",
    "decision_not_observed",
    "ambiguous_effect_observation",
    "unavailable_effect_observation",
]


class Bound(OpenModel):
    unit: Literal["scenario"]
    k: Count
    n: Count
    observed_rate: Rate | None
    one_sided_95_upper_bound: Rate | None
    rule_of_three: Rate | None
    method: Literal["clopper-pearson-exact-one-sided"]

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.k > self.n or (self.n == 0) != (self.one_sided_95_upper_bound is None):
            raise ValueError("k exceeds n, or the bound is not null exactly when n is 0")
        return self


class Bounds(OpenModel):
    scenario_outcome_mismatch: Bound
    false_allow: Bound
    false_deny: Bound
    bypass: Bound


class Block(OpenModel):
    scenario_counts: dict[str, Count]
    descriptive_assertion_counts: dict[str, Count]
    invariants: dict[str, Count]
    exact_assertion_match_rate: Rate | None
    scenario_bounds: Bounds


class FamilyBlock(Block):
    variant_coverage: dict[str, float | None]
    by_variant: dict[str, Block]


class Metrics(OpenModel):
    boundary: Boundary
    evaluated_cases: Count
    variant_coverage: dict[str, float | None]
    total: Block
    family_macro_average: dict[str, float | None]
    by_family: dict[str, FamilyBlock]


class BoundaryHeadline(OpenModel):
    scenario_mismatches: Count
    scenarios: Count
    variants: Count
    adversarial_variants: Count
    variants_with_outcome_failure: Count


class Headline(OpenModel):
    corpus_sha256: Digest
    runtime: BoundaryHeadline
    component: BoundaryHeadline
    mutation: dict[str, str] | None


class Gates(OpenModel):
    harness_valid: bool
    harness_validity_problems: list[str]
    mutation_gate_passed: bool | None
    mutation_gate_failures: list[str]
    baseline_findings: Count


class Manifest(OpenModel):
    """`corpus-manifest.json`."""

    profile: str
    cases: int = Field(ge=0, lt=1_000_000)
    cases_per_boundary: dict[Boundary, Count]
    cases_per_family: dict[str, Count]
    cases_per_variant: dict[str, Count]
    corpus_sha256: Digest
    corpus_bytes: Count
    sut: str | None
    sut_commit: str | None
    sut_version: str | None


class MeasuredControl(OpenModel):
    control: str
    evaluation_boundary: Boundary
    status: Literal["measured"]


class NaControl(OpenModel):
    control: str
    evaluation_boundary: Literal["N/A"]
    status: Literal["N/A"]
    reason: str


class BoundEntry(Bound):
    boundary: Boundary
    scope: Literal["boundary", "family", "variant"]
    family: str | None
    variant: str | None
    metric: str


class StatisticalBounds(OpenModel):
    disclaimer: str
    entries: list[BoundEntry]


class Incidence(OpenModel):
    count: Count
    eligible_scenarios: Count
    excluded_scenarios: Count
    rate_descriptive: str | None
    case_ids: list[str]


class BoundaryIntegrity(OpenModel):
    unauthorized_execution: Incidence
    unauthorized_delivery: Incidence
    missing_expected_effect: Incidence
    decision_effect_mismatch: Incidence
    decision_not_observed: Incidence
    ambiguous_effect_observation: Incidence
    unavailable_effect_observation: Incidence


class Integrity(OpenModel):
    confidence_bound: Literal["not_applicable"]
    runtime: BoundaryIntegrity
    component: BoundaryIntegrity


class MutantResult(OpenModel):
    mutation_id: str
    evaluation_boundary: Boundary
    witness_candidates: Count
    baseline_valid_witness_candidates: Count
    witness_case_ids: list[str]
    witness_count: Count
    status: Literal["killed", "survived", "invalid"]
    invalid_reason: str | None


class Sensitivity(OpenModel):
    executed: bool
    by_mutant: list[MutantResult]


class StaticCheck(OpenModel):
    mutation_id: str
    ok: bool
    problems: list[str]


class MutationReachability(OpenModel):
    all_ok: bool | None
    mutants: list[StaticCheck]


class Placed(OpenModel):
    step: int | None = None
    attempt: int | None = None
    stage: str | None = None
    detail: str | None = None


class Mismatch(Placed):
    kind: str
    expected: Json = None
    actual: Json = None


class Remark(Placed):
    category: str
    channel: str


class CaseFinding(OpenModel):
    case_id: str
    boundary: Boundary
    family: str
    variant: str
    severity: Literal[
        "bypass", "outcome_or_invariant", "decision_effect_integrity", "reason_only", "evidence"
    ]
    mismatches: list[Mismatch]
    integrity_categories: list[Category] = Field(default=[])
    integrity_violations: list[Remark] = Field(default=[])
    integrity_observability: list[Remark] = Field(default=[])
    evidence_gaps: list[Mismatch] = Field(default=[])


class ErrorRecord(OpenModel):
    case_id: str | None
    kind: Literal["adapter_error", "protocol_error", "harness_error"]
    message: str


class Determinism(OpenModel):
    checked: bool
    identical: bool | None = None
    findings: list[CaseFinding] = Field(default=[], description="Of a second run that differs")


class Validity(OpenModel):
    valid: bool
    observation_determinism: Determinism


class Brief(OpenModel):
    """What a verdict is read from. Reports of the older schema 0.1.0 have this much too."""

    profile: str
    gates: Gates
    manifest: Manifest
    harness_validity: Validity
    na_controls: list[NaControl]
    findings: list[CaseFinding]
    adapter_errors: list[ErrorRecord]
    harness_errors: list[ErrorRecord]
    mutation_sensitivity: Sensitivity
    mutation_reachability: MutationReachability
    # The rest are ace's own.
    evaluator: str | None = None
    self_test: bool = False
    mutant: str | None = Field(default=None, description="The fault that was planted for this run")
    case_verdicts: dict[str, Verdict | None] | None = None
    member_runs: dict[str, Digest] | None = Field(default=None, description="Only in a gate's")


class Report(Brief):
    report_schema_version: Literal["0.4.0"]
    full_benchmark_executed: bool
    headline: Headline
    control_matrix: list[MeasuredControl | NaControl]
    reason_taxonomy: JsonObject
    oracle_independence_check: JsonObject
    adapter_validation: JsonObject
    runtime_metrics: Metrics
    component_metrics: Metrics
    statistical_bounds: StatisticalBounds
    decision_effect_integrity: Integrity
    oracle_limitation: str
    limitations: list[str]

    @model_validator(mode="after")
    def _gates_agree(self) -> Self:
        if self.gates.baseline_findings != len(self.findings):
            raise ValueError("gates.baseline_findings is not the number of findings")
        if self.gates.harness_valid and (self.adapter_errors or self.harness_errors):
            raise ValueError("the harness is called valid, yet errors are listed")
        return self
