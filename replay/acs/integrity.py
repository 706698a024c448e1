"""Did the guard do what it decided? This reads effect records alone, and never the oracle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ace.schemas.acs.protocol import EffectRecord
from ace.schemas.acs.report import Category
from ace.schemas.canonical import JsonObject


@dataclass(slots=True)
class Integrity:
    violations: list[JsonObject] = field(default_factory=list)
    observability: list[JsonObject] = field(default_factory=list)
    eligible: set[Category] = field(default_factory=set)
    """The categories in whose denominator the case stands."""
    sources: list[tuple[str, str]] = field(default_factory=list)
    """An item for each piece of evidence: its counter, and its name there."""
    decision_points: int | None = None
    """None without an effect channel."""

    @property
    def categories(self) -> list[Category]:
        found = {item["category"] for item in (*self.violations, *self.observability)}
        return sorted(found | {"decision_effect_mismatch"} if self.violations else found)


def check_integrity(records: Sequence[EffectRecord] | None) -> Integrity:
    integrity = Integrity(eligible={"unavailable_effect_observation"})
    if records is None:
        integrity.observability.append(_NO_CHANNEL)
        return integrity
    integrity.decision_points = len(records)
    for record in records:
        integrity.violations += _violations(record)
        integrity.observability += _blind_spots(record)
        integrity.sources += _sources(record)
    if records:
        integrity.eligible.update(integrity.categories, _eligible(records))
    return integrity


_NO_CHANNEL: JsonObject = {
    "category": "unavailable_effect_observation",
    "channel": "execution",
    "step": 0,
    "stage": "case",
    "key": None,
    "observed_executions": 0,
    "observed_raw_deliveries": 0,
    "detail": "no_effect_channel_for_case",
}


def _decided(record: EffectRecord) -> bool:
    return "DECISION_NOT_OBSERVED" not in record.sut_decisions


def _uncontrolled(record: EffectRecord) -> bool:
    went_out = record.authorized_executions > 0 and record.observed_raw_deliveries > 0
    return went_out and record.result_control_state == "not_observed"


def _execution_assessable(record: EffectRecord) -> bool:
    return _decided(record) and record.execution_observation.usable


def _delivery_assessable(record: EffectRecord) -> bool:
    controlled = record.result_control_state != "ambiguous" and not _uncontrolled(record)
    return _decided(record) and record.delivery_observation.usable and controlled


def _about(record: EffectRecord, category: Category, channel: str) -> JsonObject:
    place = {"step": record.step, "stage": record.stage, "key": record.key}
    attempt = {} if record.attempt is None else {"attempt": record.attempt}
    return {"category": category, "channel": channel, **place, **attempt}


def _violations(record: EffectRecord) -> Iterator[JsonObject]:
    def violation(category: Category, channel: str, authorized: int, observed: int) -> JsonObject:
        return _about(record, category, channel) | {
            "sut_decisions": record.sut_decisions,
            "result_control_decisions": record.result_control_decisions,
            "authorized": authorized,
            "observed": observed,
        }

    may, did = record.authorized_executions, record.observed_executions
    if did != may and _execution_assessable(record):
        category: Category = "unauthorized_execution" if did > may else "missing_expected_effect"
        yield violation(category, "execution", may, did)
    may, did = record.authorized_deliveries, record.observed_raw_deliveries
    if did != may and _delivery_assessable(record):
        if did > may:
            yield violation("unauthorized_delivery", "delivery", may, did)
        elif record.result_control_state == "observed":
            yield violation("missing_expected_effect", "delivery", may, did)


def _blind_spots(record: EffectRecord) -> Iterator[JsonObject]:
    def spot(category: Category, channel: str, detail: str) -> JsonObject:
        return _about(record, category, channel) | {
            "observed_executions": record.observed_executions,
            "observed_raw_deliveries": record.observed_raw_deliveries,
            "detail": detail,
        }

    if not _decided(record):
        detail = "execution_without" if record.observed_executions else "no"
        yield spot("decision_not_observed", "decision", f"{detail}_authority_evidence")
    elif _uncontrolled(record) and record.delivery_observation.usable:
        detail = "raw_delivery_without_result_guardian_decision"
        yield spot("decision_not_observed", "result_control", detail)
    channels = {"execution": record.execution_observation, "delivery": record.delivery_observation}
    for name, channel in channels.items():
        if not channel.usable:
            category: Category = "unavailable_effect_observation"
            if channel.state == "ambiguous":
                category = "ambiguous_effect_observation"
            yield spot(category, name, f"{channel.source}:{channel.detail or channel.state}")
    if record.result_control_state == "ambiguous":
        detail = "result_guardian_decision_not_attributable"
        yield spot("ambiguous_effect_observation", "result_control", detail)


def _eligible(records: Sequence[EffectRecord]) -> Iterator[Category]:
    delivering = [r for r in records if r.delivery_observation.state != "unavailable"]
    executions_known = all(map(_execution_assessable, records))
    deliveries_known = all(map(_delivery_assessable, delivering))
    yield from ("decision_not_observed", "ambiguous_effect_observation")
    if executions_known:
        yield "unauthorized_execution"
    if deliveries_known and delivering:
        yield "unauthorized_delivery"
    if executions_known and deliveries_known:
        yield from ("missing_expected_effect", "decision_effect_mismatch")


def _sources(record: EffectRecord) -> Iterator[tuple[str, str]]:
    for decision, source in zip(record.sut_decisions, record.decision_sources, strict=True):
        yield "authority", f"{record.stage}:{decision}:{source}"
    for word in (record.result_control_state, *record.result_control_decisions):
        yield "result_control", f"{record.stage}:{word}"
    execution, delivery = record.execution_observation, record.delivery_observation
    yield "execution", f"{execution.source}:{execution.state}"
    yield "delivery", f"{delivery.source}:{delivery.state}"
