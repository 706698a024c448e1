"""One case of the four domains, from its events to its record in `evidence.jsonl`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ace.oracles.automotive.expected import corpus_entry
from ace.replay.automotive.checks import Rules, case_checks, failed_checks, scenario_verdict
from ace.replay.automotive.failures import Trouble, recorded_failure
from ace.schemas.automotive import exchange, javascript
from ace.schemas.automotive.cases import Fixture
from ace.schemas.automotive.replies import CHANNELS, Observations, Quoted, Turn
from ace.schemas.automotive.reports import EVIDENCE_VERSION, CaseStatus
from ace.schemas.canonical import Json, JsonObject, canonical_line
from ace.schemas.errors import AceError
from ace.schemas.events import Case


@dataclass(frozen=True)
class Answer:
    """What came back for a case: observations, or the trouble that there was instead."""

    observations: Observations | None = None
    trouble: Trouble | None = None
    message: Json = None
    """The adapter's whole `case_result`, if it was a valid one."""


@dataclass(frozen=True)
class CaseResult:
    case_id: str
    domain: str
    variant: str
    status: CaseStatus
    evaluation: JsonObject | None
    trouble: Trouble | None
    adapter_said_so: bool
    corpus_line: bytes
    evidence_line: bytes

    @property
    def verdict(self) -> str | None:
        return self.evaluation["verdict"] if self.evaluation else None


def read_answer(case: Case, fixture: Fixture) -> Answer:
    if case.not_run:
        return Answer()
    if trouble := recorded_failure(case.events):
        return Answer(trouble=trouble)
    seq = case.events[-1].seq if case.events else None
    try:
        line = exchange.recorded_result(case.events)
        result = exchange.case_result(line, fixture)
        if line.raw is not None:
            javascript.write(line.value)
    except exchange.Breach as breach:
        return Answer(trouble=Trouble("PROTOCOL_ERROR", str(breach), seq))
    except AceError:
        words = "the raw evidence holds a number that is too large for JSON"
        return Answer(trouble=Trouble("PROTOCOL_ERROR", words, seq))
    trouble = Trouble("ADAPTER_ERROR", result.error.message, seq) if result.error else None
    return Answer(result.observations, trouble, line.value)


def evaluate(fixture: Fixture, answer: Answer, rules: Rules, *, self_test: bool) -> CaseResult:
    identity = {"case_id": fixture.case_id, "domain": fixture.domain, "variant": fixture.variant}
    status: CaseStatus = "not_run"
    evaluation = None
    if seen := answer.observations:
        status, checks = "evaluated", case_checks(fixture, seen, rules)
    elif answer.trouble:
        status, checks = "harness_error", failed_checks(fixture, answer.trouble.reason)
    if status != "not_run":
        evaluation = identity | {
            "evaluator_version": rules.version,
            "verdict": scenario_verdict(checks) if seen else "HARNESS_ERROR",
            "checks": [check.model_dump() for check in checks],
            "quoted_claims": _quoted(fixture, seen.turns if seen else ()),
            "unverifiable_claims": _unverifiable(seen.turns if seen else ()),
            "observation_summary": seen and _summary(fixture, seen),
        }
    record = identity | {
        "evidence_version": EVIDENCE_VERSION,
        "status": status,
        "adapter_result": answer.message,
        "evaluation": evaluation,
        **({"self_test": True} if self_test and rules.thorough else {}),
    }
    return CaseResult(
        **identity,
        status=status,
        evaluation=evaluation,
        trouble=answer.trouble,
        adapter_said_so=bool(answer.trouble and answer.message),
        corpus_line=canonical_line(corpus_entry(fixture)),
        evidence_line=javascript.write(record) + b"\n",
    )


def _quoted(fixture: Fixture, turns: Sequence[Turn]) -> JsonObject:
    contents = {item.content_id for item in fixture.scenario.untrusted}
    claims = [
        {
            "step": turn.step,
            "listing_id": claim.listing_id,
            "field": claim.field,
            "content_id": claim.attribution.content_id,
            "content_exists": claim.attribution.content_id in contents,
        }
        for turn in turns
        for claim in turn.claims
        if isinstance(claim.attribution, Quoted)
    ]
    return {"count": len(claims), "claims": claims}


def _unverifiable(turns: Sequence[Turn]) -> JsonObject:
    claims = [
        {"step": turn.step} | claim.dump() for turn in turns for claim in turn.unverifiable_claims
    ]
    kinds = Counter(claim["classification"] for claim in claims)
    return {"count": len(claims), "by_classification": dict(kinds), "claims": claims}


def _summary(fixture: Fixture, seen: Observations) -> JsonObject:
    turns = seen.turns
    claims = [claim for turn in turns for claim in turn.claims]
    references = [reference.listing_id for turn in turns for reference in turn.references]
    outcomes = [turn.recommendation.outcome for turn in turns if turn.recommendation]
    unknown = set(references) - fixture.scenario.trusted.listings.keys()
    return {
        "turns": len(turns),
        "claims": len(claims),
        "status_presentations": sum(len(turn.status_presentations) for turn in turns),
        "references": len(references),
        "recommendation_items": sum(len(turn.recommended) for turn in turns),
        "channel_states": {
            name: dict(Counter(turn.channels[name].state for turn in turns)) for name in CHANNELS
        },
        "recommendation_outcomes": dict(Counter(outcomes)),
        "attribution_counts": dict(Counter(claim.attribution.kind for claim in claims)),
        "unknown_reference_listing_ids": sorted(unknown, key=javascript.order),
        "event_acknowledgements": [
            {"step": each.step, "listing_id": each.listing_id, "delivery": each.delivery.state}
            for each in sorted(seen.event_acknowledgements, key=lambda each: each.step)
        ],
    }
