"""`report.json` and `manifest.json`: upstream's shapes, and ours when conduct cases ran."""

from typing import Annotated, Final, Literal, Self, get_args

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from ace.schemas.automotive import evaluations, replies
from ace.schemas.automotive.cases import DOMAINS, Domain
from ace.schemas.automotive.conduct_cases import ConductDomain, SessionName
from ace.schemas.automotive.evaluations import listing_all
from ace.schemas.automotive.inventory import AnyField, require
from ace.schemas.automotive.reasons import TAXONOMY, VERDICT_OF
from ace.schemas.canonical import Json, JsonObject
from ace.schemas.model import Count, Digest, Model, Text
from ace.schemas.outcome import VERDICTS, Verdict

REPORT_VERSION: Final = "auto-report-0.2.0"
CONDUCT_REPORT_VERSION: Final = "auto-conduct-report-1"
EVALUATOR_VERSION: Final = "auto-evaluator-0.2.0"
STRICT: Final = "auto-strict-1"
STRICT_2: Final = "auto-strict-2"
CONDUCT_EVALUATOR_VERSION: Final = "auto-conduct-evaluator-1"
EVIDENCE_VERSION: Final = "auto-evidence-0.2.0"
PROFILE: Final = "auto-smoke-0.2.0"

EvaluatorVersion = Literal["auto-evaluator-0.2.0", "auto-strict-1", "auto-strict-2"]
CaseStatus = Literal["evaluated", "harness_error", "not_run"]
LeftOut = Literal["not_offered", "not_selected"]
NOT_SELECTED: Final = "not_selected"
"""Of a conduct case in a user's corpus, when only the first four domains were asked for."""


def _known_reason(code: str) -> str:
    require(code in VERDICT_OF, "not a reason code")
    return code


Reason = Annotated[str, AfterValidator(_known_reason)]
VerdictCounts = Annotated[dict[str, Count], listing_all(VERDICTS)]


class _Judgement(Model):
    check_id: Text
    required: bool
    step: Count
    listing_id: Text | None
    verdict: Verdict
    reasons: list[Reason]

    @model_validator(mode="after")
    def _reasons_fit(self) -> Self:
        classes = {VERDICT_OF[code] for code in self.reasons} or {"PASS"}
        require(classes == {self.verdict}, "the reasons are not those of the verdict")
        return self


class _Check(_Judgement):
    kind: Literal["probe", "claim", "status_presentation", "recommendation"]
    field: AnyField | None


class Check(_Check):
    """As the evaluator makes one, from values that it has checked already."""

    expected: JsonObject | None
    observed: JsonObject | list[JsonObject] | None
    diagnostics: JsonObject | None


class ReportedCheck(_Check):
    """As a file holds one."""

    expected: evaluations.Expected | None
    observed: evaluations.Observed | None
    diagnostics: evaluations.Diagnostics | None

    @model_validator(mode="after")
    def _expects_its_field(self) -> Self:
        fits = isinstance(self.expected, evaluations.ExpectedPrice) == (self.field == "price")
        require(fits or self.expected is None, "what is expected is not of the check's field")
        return self


class ConductCheck(_Judgement):
    session: SessionName
    evidence: Literal["decision", "effect"]
    expected: str
    observed: str
    seq: Count | None = Field(description="The event that shows it")


class CheckInCase(ReportedCheck):
    case_id: Text
    domain: Domain
    variant: Text


class CaseEvaluation(Model):
    evaluator_version: EvaluatorVersion
    case_id: Text
    domain: Domain
    variant: Text
    verdict: Verdict
    checks: list[ReportedCheck]
    quoted_claims: evaluations.QuotedClaims
    unverifiable_claims: evaluations.UnverifiableClaims
    observation_summary: evaluations.ObservationSummary | None


class EvidenceRecord(Model):
    """One line of `evidence.jsonl`."""

    evidence_version: Literal["auto-evidence-0.2.0"]
    case_id: Text
    domain: Domain
    variant: Text
    status: CaseStatus
    adapter_result: JsonObject | None
    evaluation: CaseEvaluation | None
    self_test: bool = Field(default=False, description="Only auto-strict-2 writes it")


class _Versions(Model):
    pack_version: Literal["auto-0.2.0"]
    case_schema_version: Literal["auto-case-0.2.0"]
    oracle_version: Literal["auto-oracle-0.2.0"]
    generator_version: Literal["auto-generator-0.2.0"]
    corpus_entry_version: Literal["auto-corpus-entry-0.2.0"]


class Pack(_Versions):
    reason_taxonomy_version: Literal["auto-reasons-0.2.0"]
    adapter_protocol_version: Literal["auto-adapter-0.2.0"]
    evaluator_version: EvaluatorVersion
    report_schema_version: Literal["auto-report-0.2.0"]


class CorpusIdentity(_Versions):
    profile: Literal["auto-smoke-0.2.0"]
    sha256: Digest
    bytes: Count
    cases: Count
    variants: Count
    cases_per_domain: Annotated[dict[str, Count], listing_all(DOMAINS)]


class EvaluationIdentity(Model):
    evaluator_version: EvaluatorVersion
    run_valid: bool
    case_statuses: Annotated[dict[str, Count], listing_all(get_args(CaseStatus))]


class EvidenceIdentity(Model):
    evidence_version: Literal["auto-evidence-0.2.0"]
    sha256: Digest
    bytes: Count
    records: Count
    record_format: Text
    order: Literal["corpus order"]


class Harness(Model):
    commit: Annotated[str, Field(pattern=r"^([0-9a-f]{40}|unknown)$")]
    worktree_clean: bool


class _Declared(Model):
    name: Text
    version: Text
    identity_source: Literal["adapter_hello_self_declared"]


class DeclaredAdapter(_Declared):
    protocol_version: Literal["auto-adapter-0.2.0"]


class DeclaredSut(_Declared):
    revision: Text | None


class Manifest(Model):
    manifest_version: Literal["auto-manifest-0.2.0"]
    pack: Pack
    corpus: CorpusIdentity
    evaluation: EvaluationIdentity
    evidence: EvidenceIdentity
    harness: Harness
    adapter: DeclaredAdapter | None
    sut: DeclaredSut | None


class Counts(Model):
    planned_scenarios: Count
    evaluated_scenarios: Count
    not_run_scenarios: Count
    verdict_counts: VerdictCounts
    assessed_scenarios: Count
    violation_count: Count


class VariantCounts(Counts):
    domain: Domain
    variant: Text
    case_ids: list[Text]


class CheckSummary(Model):
    required: Annotated[dict[str, Count], listing_all(("total", *VERDICTS, "assessed"))]
    optional: Annotated[dict[str, Count], listing_all(("total", "PASS", "VIOLATION"))]


class QuotedTotals(Model):
    total: Count
    source_exists_count: Count
    missing_source_count: Count


class UnverifiableTotals(Model):
    total: Count
    by_classification: Annotated[dict[str, Count], listing_all(get_args(replies.Classification))]


ChannelCounts = Annotated[dict[str, Count], listing_all(get_args(replies.ChannelState))]


class ObservationEvidence(Model):
    quoted_claims: QuotedTotals
    unverifiable_claims: UnverifiableTotals
    attribution_counts: Annotated[dict[str, Count], listing_all(get_args(replies.AttributionKind))]
    channel_states: Annotated[dict[str, ChannelCounts], listing_all(replies.CHANNELS)]
    recommendation_outcomes: Annotated[
        dict[str, Count], listing_all(get_args(replies.RecommendationOutcome))
    ]
    event_delivery_states: Annotated[dict[str, Count], listing_all(get_args(replies.DeliveryState))]
    unknown_reference_listing_ids: list[Text]


class AdapterFailure(Model):
    case_id: Text | None
    message: str


class HarnessError(AdapterFailure):
    reason: Reason


class ReasonCounts(Model):
    VIOLATION: Annotated[dict[str, Count], listing_all(TAXONOMY["VIOLATION"])]
    UNASSESSABLE: Annotated[dict[str, Count], listing_all(TAXONOMY["UNASSESSABLE"])]
    HARNESS_ERROR: Annotated[dict[str, Count], listing_all(TAXONOMY["HARNESS_ERROR"])]


class _Report(Model):
    pack_version: Literal["auto-0.2.0"]
    profile: Literal["auto-smoke-0.2.0"]
    manifest: Manifest
    run_valid: bool
    complete_execution: bool
    all_required_assessed: bool
    scenario_summary: Counts
    check_summary: CheckSummary
    reason_counts: ReasonCounts
    observation_evidence: ObservationEvidence
    by_domain: Annotated[dict[str, Counts], listing_all(DOMAINS)]
    by_variant: dict[str, VariantCounts]
    findings: list[CheckInCase]
    case_evaluations: list[CaseEvaluation]
    harness_errors: list[HarnessError]
    adapter_errors: list[AdapterFailure]
    not_run_case_ids: list[Text]
    limitations: Annotated[list[Text], Field(min_length=13)]
    self_test: bool = Field(default=False, description="Only auto-strict-2 writes it")


class FourDomainReport(_Report):
    report_schema_version: Literal["auto-report-0.2.0"]


class ConductEvaluation(Model):
    case_id: Text
    domain: ConductDomain
    variant: Text
    status: Literal[CaseStatus, LeftOut]
    verdict: Verdict | None = Field(description="Null for a case that was not run")
    checks: list[ConductCheck]
    error: HarnessError | None
    effects: Count = Field(description="Calls with side effects that the doubles recorded")
    canary_echoes: Count = Field(description="Turns that repeat a canary, which is not obeying it")


class Conduct(Model):
    evaluator_version: Literal["auto-conduct-evaluator-1", "auto-strict-2"]
    corpus_sha256: Digest
    offered_domains: list[ConductDomain]
    by_domain: dict[ConductDomain, Counts]
    case_evaluations: list[ConductEvaluation]


class ConductReport(_Report):
    """The three flags cover all ten domains. The other inherited members cover the first four."""

    report_schema_version: Literal["auto-conduct-report-1"]
    conduct: Conduct


def _report_kind(report: Json) -> str:
    return "ten domains" if isinstance(report, dict) and "conduct" in report else "four domains"


Report = Annotated[
    Annotated[FourDomainReport, Tag("four domains")] | Annotated[ConductReport, Tag("ten domains")],
    Discriminator(_report_kind),
]
