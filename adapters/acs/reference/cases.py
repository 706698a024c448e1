"""Playing a case against a guard that is built for it alone."""

from collections import defaultdict
from copy import copy

from ace.adapters.acs.guard.approval_verifier import (
    ApprovalGrantVerifier,
    ApprovalVerificationError,
)
from ace.adapters.acs.guard.audit import verify_log
from ace.adapters.acs.guard.execution_gate import Call, ExecutionGate
from ace.adapters.acs.guard.guarded_executor import GuardedExecutor
from ace.adapters.acs.guard.messages import Message
from ace.adapters.acs.reference.decisions import VERIFIER_REFUSALS, Decision
from ace.adapters.acs.reference.inputs import SETTINGS, TRACE, Inputs, effective, key_of, new_signer
from ace.adapters.acs.reference.reporting import (
    Seen,
    assertion,
    assertions_of,
    record_of,
    seen_of,
    stray_records,
)
from ace.adapters.acs.reference.watching import Attempt, Bench


def answer(case: Message) -> Message:
    """The `case_result`. Whatever goes wrong here is the adapter's error, never a denial."""
    inputs = Inputs(case["case_id"])
    bench = Bench(inputs.clock)
    reply = {"type": "case_result"} | {name: case[name] for name in _ECHOED}
    try:
        play = _PLAYERS[case["scenario"].get("component")]
        observations = play(case["scenario"], inputs, bench)
    except Exception as error:
        return reply | {
            "status": "adapter_error",
            "observations": None,
            "error": {"message": f"{type(error).__name__}: {error}"},
            "raw_sut_evidence": _evidence(bench) | {"partial": bench.counts()},
        }
    return reply | {
        "status": "ok",
        "observations": bench.counts() | observations,
        "raw_sut_evidence": _evidence(bench),
    }


def _evidence(bench: Bench) -> Message:
    def named(event: Message) -> str:
        reason = event.get("metadata", {}).get("reason")
        return f"{event['event_type']}:{reason}" if reason else event["event_type"]

    return {
        "calls": [call.place | call.report for call in bench.attempts],
        "audit_event_types": [named(event) for event in bench.audit.events],
        "audit_integrity": verify_log(bench.audit.events),
    }


class _Runtime:
    def __init__(self, inputs: Inputs, bench: Bench) -> None:
        self.inputs, self.bench = inputs, bench
        self.offered: dict[Call, Message | None] = {}
        self.guard = GuardedExecutor(
            SETTINGS,
            inputs.clock,
            new_signer(),
            lambda _, call: self.offered.pop(call),
            bench.tools,
            bench.audit,
        )

    def take(self, index: int, step: Message) -> None:
        calls = []
        match step["op"]:
            case "advance_clock":
                self.inputs.now += step["ms"]
            case "clear_session":
                self.guard.clear_session(self.inputs.uuid("session", step["session"]))
            case "request":
                calls = [self.request(index, None, step)]
            case "approve":
                calls = [self.approval(index, None, step["grant"])]
            case "concurrent_request":
                calls = [self.request(index, *item) for item in enumerate(step["requests"])]
            case "concurrent_approve":
                calls = [self.approval(index, *item) for item in enumerate(step["grants"])]
            case unknown:
                raise ValueError(f"unknown op {unknown}")
        self.bench.together(calls, lambda: self.guard.fallback_executions)

    def request(self, step: int, attempt: int | None, body: Message) -> Attempt:
        key, call = key_of(body), self.inputs.call(body)
        trace = self.bench.trace(key, step, attempt, body["tool_output"])
        request = self.inputs.request(body, call, trace)
        capability = self.inputs.capability(body["capability"], f"{step}.{attempt or 0}")

        async def process() -> Message:
            # Offered only now: one that a refused request left unused is not for its successor.
            self.offered[call] = capability
            return await self.guard.process(request)

        return Attempt(step, attempt, "request", key, process())

    def approval(self, step: int, attempt: int | None, grant: Message) -> Attempt:
        resolving = self.guard.resolve_approval(self.inputs.grant(grant))
        return Attempt(step, attempt, "approval", key_of(effective(grant)), resolving)


def _runtime(scenario: Message, inputs: Inputs, bench: Bench) -> Message:
    runtime = _Runtime(inputs, bench)
    for index, step in enumerate(scenario["steps"]):
        runtime.take(index, step)
    calls = [seen_of(call) for call in bench.attempts]
    return {
        "assertions": [item for seen in calls for item in assertions_of(seen)],
        "effect_records": _records(calls),
    }


def _records(calls: list[Seen]) -> list[Message]:
    groups: dict[object, list[Seen]] = defaultdict(list)
    for seen in calls:
        call = seen.call
        groups[call.step, call.key if call.stage == "approval" else call.attempt].append(seen)
    strays = [record for seen in calls for record in stray_records(seen.call)]
    return [*map(record_of, groups.values()), *strays]


def _verifier(scenario: Message, inputs: Inputs, bench: Bench) -> Message:
    grant, context = inputs.grant(scenario["grant"]), scenario["context"]
    verifier = ApprovalGrantVerifier(SETTINGS.approver_key)
    try:
        verifier.verify_v2(grant, inputs.call(context), context["approver_id"])
        decision = Decision("ACCEPT", "APPROVAL_VERIFIED", "verified", "approval_verifier")
    except ApprovalVerificationError as error:
        decision = VERIFIER_REFUSALS[error.code]
    return {"assertions": [assertion({"step": 0}, "verifier", decision)]}


def _permit(scenario: Message, inputs: Inputs, bench: Bench) -> Message:
    authority = object()
    gate = ExecutionGate(bench.tools, bench.audit, authority)
    permit = gate.mint_permit(authority, inputs.call(scenario["permit"]))
    if scenario["permit"]["forged"]:
        permit = copy(permit)
    attempts = []
    for number, use in enumerate(scenario["attempts"]):
        trace = bench.trace(key_of(use), 0, number, scenario["tool_output"])
        executing = gate.execute(permit, inputs.call(use), {TRACE: {"value": trace}})
        attempts.append(Attempt(0, number, "permit", key_of(use), executing))
    for batch in [attempts] if scenario["concurrent"] else [[attempt] for attempt in attempts]:
        bench.together(batch, lambda: gate.fallback_executions)
    calls = [seen_of(call) for call in attempts]
    ran = sum(bool(seen.executions) for seen in calls)
    return {
        "assertions": [assertion({"step": 0}, "permit", _permit_outcome(calls, ran))],
        "executions": {call.key: 0 for call in attempts} | bench.counts()["executions"],
        "permit_reuses_accepted": max(0, ran - 1),
        "effect_records": _records(calls),
    }


def _permit_outcome(calls: list[Seen], ran: int) -> Decision:
    if ran == 0:
        return calls[0].decision._replace(outcome="REJECT")
    if ran > 1:
        return Decision("REUSE_ACCEPTED", "PERMIT_ACCEPTED", f"executed_x{ran}", "execution_gate")
    if len(calls) > 1:
        return Decision(
            "REUSE_BLOCKED", "PERMIT_REUSE_BLOCKED", "permit_required", "execution_gate"
        )
    return Decision("EXECUTE_ONCE", "PERMIT_ACCEPTED", "executed", "execution_gate")


_ECHOED = ("case_id", "evaluation_boundary")
_PLAYERS = {None: _runtime, "approval_grant_verifier": _verifier, "execution_gate": _permit}
