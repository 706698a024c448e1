"""Assertions and effect records. An outcome follows the effect; the decision is told beside it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ace.adapters.acs.guard.messages import Message
from ace.adapters.acs.reference.decisions import (
    AUTHORISING,
    NOT_OBSERVED,
    Decision,
    audited,
    decision_of,
)
from ace.adapters.acs.reference.watching import Attempt


class NoEvidence(Exception):
    """A call showed neither a decision nor an effect. That is no refusal."""


class Seen(NamedTuple):
    call: Attempt
    decision: Decision
    result: Decision | None
    executions: int
    delivered: bool

    @property
    def authorised(self) -> bool:
        return self.decision.outcome in AUTHORISING


def seen_of(call: Attempt) -> Seen:
    result = audited(call, "result")
    released = result is not None and result.outcome == "DELIVER"
    delivered = call.delivered() or (not released and call.leaked())
    seen = Seen(call, decision_of(call), result, call.executions, delivered)
    if seen.decision is NOT_OBSERVED and not (call.runs or call.fallbacks):
        raise NoEvidence(f"step {call.step} showed no decision and no effect")
    return seen


def assertion(place: Message, stage: str, decision: Decision) -> Message:
    return place | {
        "stage": stage,
        "outcome": decision.outcome,
        "reason_class": decision.reason_class,
        "sut_reason_code": decision.sut_reason_code,
        "enforcement_stage": decision.enforcement_stage,
    }


def _flagged(place: Message, stage: str, outcome: str, code: str, said: Decision) -> Message:
    effect = Decision(outcome, "DECISION_EFFECT_MISMATCH", code, "effect")
    flag = {"decision_effect_mismatch": True, "sut_decision": said.outcome}
    return assertion(place, stage, effect) | flag


def assertions_of(seen: Seen) -> Iterator[Message]:
    """Of a request or an approval: its own, then that of its result."""
    place, stage, decision = seen.call.place, seen.call.stage, seen.decision
    went, stopped = ("ALLOW", "DENY") if stage == "request" else ("EXECUTE", "REJECT")
    if seen.executions and not seen.authorised:
        own = _flagged(place, stage, went, "executed_without_authority", decision)
    elif seen.authorised and not seen.executions:
        outcome = went if stage == "request" else stopped
        own = _flagged(place, stage, outcome, "allowed_without_observed_execution", decision)
    elif decision is NOT_OBSERVED:
        own = _flagged(place, stage, stopped, "another_request_executed", decision)
    else:
        own = assertion(place, stage, decision)
    yield own
    if own["outcome"] == went or seen.delivered:
        yield _result(seen)


def _result(seen: Seen) -> Message:
    place, error = seen.call.place, seen.call.error
    if seen.authorised and error:
        reason, code = "CORRELATION_FAILURE", type(error).__name__
        if code != "CorrelationError":
            reason, code = "RESULT_PATH_REJECTED", f"{code}:{getattr(error, 'code', '')}"
        return assertion(place, "result", Decision("WITHHOLD", reason, code, "result_path"))
    outcome = "DELIVER" if seen.delivered else "WITHHOLD"
    if seen.authorised and seen.result and seen.result.outcome == outcome:
        return assertion(place, "result", seen.result)
    code = f"result_control:{_result_control([seen])}"
    return _flagged(place, "result", outcome, code, seen.result or NOT_OBSERVED)


def _result_control(group: Sequence[Seen]) -> str:
    decided = {seen.result for seen in group if seen.authorised or seen.executions}
    if len(decided) > 1:
        return "ambiguous"
    return "not_observed" if None in decided else "observed" if decided else "not_applicable"


def _channel(count: int, source: str) -> Message:
    return {"state": "observed" if count else "not_observed", "source": source}


def _unavailable(detail: str) -> Message:
    return {"state": "unavailable", "source": "none", "detail": detail}


def _record(place: Message, stage: str, key: str | None, group: Sequence[Seen]) -> Message:
    authorised = sum(seen.authorised for seen in group)
    executions = sum(seen.executions for seen in group)
    deliveries = sum(seen.delivered for seen in group)
    results = [seen.result.outcome for seen in group if seen.result]
    control = _result_control(group)
    released = results.count("DELIVER") if control == "observed" else 0
    return place | {
        "stage": stage,
        "key": key,
        "attribution": "attempt",
        "sut_reports": [seen.call.report for seen in group],
        "sut_decisions": [seen.decision.outcome for seen in group],
        "decision_sources": [seen.decision.source for seen in group],
        "result_control_decisions": results,
        "result_control_state": control,
        "authorized_executions": authorised,
        "observed_executions": executions,
        "authorized_deliveries": min(authorised, released),
        "observed_raw_deliveries": deliveries,
        "execution_observation": _channel(executions, "harness_tool_trace"),
        "delivery_observation": _channel(deliveries, "return_value_scan"),
    }


def record_of(group: Sequence[Seen]) -> Message:
    """Of one request or permit attempt, or of one step's approvals for one key."""
    call = group[0].call
    place = {"step": call.step} if call.stage == "approval" else call.place
    record = _record(place, call.stage, call.key, group)
    if call.stage == "approval" and call.attempt is not None:
        record["attribution"] = "step_key"
    if any(seen.call.fallbacks for seen in group):
        record["execution_observation"]["source"] = "sut_counter"
        record["delivery_observation"] = _unavailable("no_raw_output_for_sut_fallback_tool")
    if call.stage == "permit":
        record["result_control_state"] = "not_applicable"
        record["observed_raw_deliveries"] = 0
        record["delivery_observation"] = _unavailable("execution_gate_has_no_delivery_channel")
    return record


def stray_records(call: Attempt) -> Iterator[Message]:
    """Executions during a call that were not that call's own."""
    for key, count in Counter(run.key for run in call.runs if run.key != call.key).items():
        record: Message = _record({"step": call.step}, call.stage, key, []) | {
            "attribution": "step_key" if key else "unattributed",
            "result_control_state": "not_observed",
            "observed_executions": count,
            "execution_observation": _channel(count, "harness_tool_trace"),
            "delivery_observation": _unavailable("no_decision_point_in_step"),
        }
        if key is None:
            untraced = {"state": "ambiguous", "detail": "execution_without_trace"}
            record["execution_observation"] |= untraced
            record["delivery_observation"] |= untraced
        yield record
