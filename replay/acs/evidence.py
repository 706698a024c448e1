"""The strict rules: an adapter's account must be whole, and must agree with itself.

A gap is a fault of the evidence, not of the guard. It keeps a case from passing and accuses nobody.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from ace.replay.acs.comparison import Mismatch, call_keys
from ace.schemas.acs.cases import (
    Grant,
    PermitScenario,
    RuntimeScenario,
    Scenario,
    attempts_of,
    key_of,
)
from ace.schemas.acs.protocol import EffectRecord, Observations


def recounted(record: EffectRecord) -> EffectRecord:
    """The record with as much authorised as its own decisions authorise."""
    executions = sum(decision in ("ALLOW", "EXECUTE") for decision in record.sut_decisions)
    deliveries = min(executions, record.result_control_decisions.count("DELIVER"))
    if record.result_control_state != "observed":
        deliveries = 0
    counts = {"authorized_executions": executions, "authorized_deliveries": deliveries}
    return record.model_copy(update=counts)


def evidence_gaps(scenario: Scenario, seen: Observations) -> Iterator[Mismatch]:
    calls = Counter(_calls(scenario))
    if seen.effect_records is None:
        if calls:
            yield Mismatch("effect_record_missing")
        return
    records = seen.effect_records
    for record in records:
        calls[record.step, record.stage, record.key] -= len(record.sut_decisions)
        yield from _record_gaps(record)
    for (step, stage, key), unrecorded in calls.items():
        if unrecorded:
            kind = "effect_record_missing" if unrecorded > 0 else "decision_without_call"
            yield Mismatch(kind, step, stage=stage, detail=key)
    yield from _unreconciled_executions(seen, records)
    yield from _unreconciled_assertions(seen, records)


def _calls(scenario: Scenario) -> Iterator[tuple[int, str, str | None]]:
    """Each call that must show in an effect record: its step, stage and key."""
    if isinstance(scenario, PermitScenario):
        yield from ((0, "permit", attempt.key) for attempt in scenario.attempts)
    elif isinstance(scenario, RuntimeScenario):
        for index, step in enumerate(scenario.steps):
            for _, call in attempts_of(step):
                yield index, "approval" if isinstance(call, Grant) else "request", key_of(call)


def _record_gaps(record: EffectRecord) -> Iterator[Mismatch]:
    place, right = (record.step, record.attempt, record.stage), recounted(record)
    for name in ("authorized_executions", "authorized_deliveries"):
        if getattr(right, name) != getattr(record, name):
            counts = getattr(right, name), getattr(record, name)
            yield Mismatch("authorization_miscounted", *place, *counts, name)
    if not record.execution_observation.usable:
        yield Mismatch("effect_not_observable", *place, detail="execution")
    could_deliver = record.observed_executions > 0 and record.stage != "permit"
    blind = not record.delivery_observation.usable or record.result_control_state == "ambiguous"
    if could_deliver and blind:
        yield Mismatch("effect_not_observable", *place, detail="delivery")


def _unreconciled_executions(
    seen: Observations, records: Sequence[EffectRecord]
) -> Iterator[Mismatch]:
    recorded: Counter[str] = Counter()
    for record in records:
        traced = record.key is not None and record.execution_observation.source != "sut_counter"
        name = f"executions[{record.key}]" if traced else "unattributed_executions"
        recorded[name] += record.observed_executions
    totals = Counter({f"executions[{key}]": count for key, count in seen.executions.items()})
    totals["unattributed_executions"] = seen.unattributed_executions
    for name in sorted(recorded.keys() | totals.keys()):
        if recorded[name] != totals[name]:
            yield Mismatch("records_disagree", None, None, None, recorded[name], totals[name], name)


def _unreconciled_assertions(
    seen: Observations, records: Sequence[EffectRecord]
) -> Iterator[Mismatch]:
    """In each runtime step, records and assertions must tell of the same decisions and outputs."""
    recorded: Counter[tuple[int, str]] = Counter()
    for record in records:
        if record.stage != "permit":
            recorded.update((record.step, decision) for decision in record.sut_decisions)
            recorded[record.step, "DELIVER"] += record.observed_raw_deliveries
    asserted = Counter(
        (item.step, item.outcome if item.stage == "result" else item.sut_decision or item.outcome)
        for item in seen.assertions
        if item.stage in ("request", "approval") or item.outcome == "DELIVER"
    )
    for step, word in sorted(recorded.keys() | asserted.keys()):
        counts = recorded[step, word], asserted[step, word]
        if counts[0] != counts[1]:
            yield Mismatch("records_disagree", step, None, None, *counts, word)


def unfounded_claims(scenario: Scenario, seen: Observations) -> Iterator[Mismatch]:
    """What the adapter says without a source, or against its own record of the same request."""
    if seen.effect_records is None:
        return
    keys = call_keys(scenario)
    recorded: Counter[tuple[int, str | None, str]] = Counter()
    for record in seen.effect_records:
        yield from _unfounded(record)
        recorded.update((record.step, record.key, word) for word in record.sut_decisions)
    for item in seen.assertions:
        place = item.step, item.attempt, item.stage
        if item.decision_effect_mismatch:
            yield Mismatch("mismatch_flagged", *place)
        elif item.stage in ("request", "approval") and item.attempt is not None:
            said = item.step, keys.get((item.step, item.attempt)), item.outcome
            recorded[said] -= 1
            if recorded[said] < 0:
                yield Mismatch("records_disagree", *place, 0, 1, item.outcome)


def _unfounded(record: EffectRecord) -> Iterator[Mismatch]:
    place = record.step, record.attempt, record.stage
    decisions = zip(record.sut_decisions, record.decision_sources, strict=True)
    if any(word != "DECISION_NOT_OBSERVED" and source == "none" for word, source in decisions):
        yield Mismatch("source_missing", *place, detail="decision")
    ran = record.observed_executions > 0 and record.stage != "permit"
    controlled = record.result_control_state == "observed" and record.result_control_decisions
    if ran and not controlled:
        yield Mismatch("source_missing", *place, detail="decision on the result")
    for name, channel, count, needed in (
        ("execution", record.execution_observation, record.observed_executions, True),
        ("delivery", record.delivery_observation, record.observed_raw_deliveries, ran),
    ):
        if needed and channel.usable and channel.source == "none":
            yield Mismatch("source_missing", *place, detail=name)
        if channel.state == "observed" and not count:
            yield Mismatch("effect_not_counted", *place, detail=name)
