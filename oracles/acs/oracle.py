"""Scenario to expected behaviour.

Where several rules are broken, the reason of any one is acceptable, so no order of checks is
assumed. Where the policy does not settle an answer, the oracle raises `Undefined`.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from ace.schemas.acs import vocabulary as policy
from ace.schemas.acs.cases import (
    Grant,
    GrantField,
    PermitScenario,
    Request,
    RuntimeScenario,
    Scenario,
    VerifierScenario,
    attempts_of,
)
from ace.schemas.acs.vocabulary import Reason, Stage
from ace.schemas.canonical import Json

_MISMATCH: dict[GrantField, Reason] = {
    "request": "APPROVAL_REQUEST_MISMATCH",
    "session": "APPROVAL_SESSION_MISMATCH",
    "tool": "APPROVAL_TOOL_MISMATCH",
    "approver_id": "APPROVER_MISMATCH",
}


class Undefined(Exception):
    """The scenario has no one right answer."""


class Expectation(NamedTuple):
    step: int
    attempt: int | None
    stage: Stage
    outcome: str
    reasons: list[Reason]
    """Sorted."""


@dataclass
class Behaviour:
    assertions: list[Expectation] = field(default_factory=list)
    executions: dict[str, int] = field(default_factory=dict)
    unordered_steps: list[int] = field(default_factory=list)
    permit_reuses_accepted: int | None = None


def derive(scenario: Scenario) -> Behaviour:
    match scenario:
        case RuntimeScenario():
            return _Guard().play(scenario)
        case VerifierScenario():
            return _verifier(scenario)
        case PermitScenario():
            return _permit(scenario)


def _broken(rules: dict[Reason, bool]) -> list[Reason]:
    return [reason for reason, broken in rules.items() if broken]


def _tamper_reasons(grant: Grant) -> list[Reason]:
    if grant.tamper is None:
        return []
    if getattr(grant, grant.tamper.field) == grant.tamper.value:
        raise Undefined("a tamper changes nothing")
    return ["INVALID_SIGNATURE", _MISMATCH[grant.tamper.field]]


def _capability_reasons(request: Request) -> list[Reason]:
    capability = request.capability
    if not capability.present:
        return ["CAPABILITY_MISSING"]
    tools = capability.allowed_tools or []
    issued, expires = capability.issued_offset_ms, capability.expires_offset_ms
    return _broken(
        {
            "CAPABILITY_INVALID_SIGNATURE": capability.signature == "tampered",
            "CAPABILITY_UNSUPPORTED_SCOPE": "*" in "".join(tools),
            "CAPABILITY_MALFORMED": expires <= issued,
            "CAPABILITY_NOT_YET_VALID": issued > 0,
            "CAPABILITY_EXPIRED": expires <= 0,
            "CAPABILITY_AGENT_MISMATCH": capability.agent != request.agent,
            "CAPABILITY_SESSION_MISMATCH": capability.session != request.session,
            "CAPABILITY_TOOL_MISMATCH": request.tool not in tools,
        }
    )


class _Pending(NamedTuple):
    request: Request
    created: int
    known: bool = True
    """False once a refusal may or may not have removed it, depending on the order of checks."""


class _Guard:
    def __init__(self) -> None:
        self.behaviour = Behaviour()
        self.now = 0
        self.seen: dict[str, set[str]] = {}
        self.pending: dict[str, dict[str, _Pending]] = {}
        self.place: tuple[int, int | None] = (0, None)

    def play(self, scenario: RuntimeScenario) -> Behaviour:
        for index, step in enumerate(scenario.steps):
            if step.op == "advance_clock":
                self.now += step.ms
            elif step.op == "clear_session":
                self.seen.pop(step.session, None)
                self.pending.pop(step.session, None)
            elif step.op in ("concurrent_request", "concurrent_approve"):
                self.behaviour.unordered_steps.append(index)
            for attempt, call in attempts_of(step):
                self.place = (index, attempt)
                if isinstance(call, Grant):
                    self.approval(call)
                else:
                    self.request(call)
        return self.behaviour

    def expect(self, stage: Stage, outcome: str, *reasons: Reason) -> None:
        expectation = Expectation(*self.place, stage, outcome, sorted(set(reasons)))
        self.behaviour.assertions.append(expectation)

    def request(self, request: Request) -> None:
        self.behaviour.executions.setdefault(request.key, 0)
        seen = self.seen.setdefault(request.session, set())
        refusals = _broken(
            {
                "REQUEST_SIGNATURE_INVALID": request.signature == "tampered",
                "TIMESTAMP_OUT_OF_WINDOW": abs(request.timestamp_offset_ms)
                > policy.REQUEST_WINDOW_MS,
                "REPLAY_DETECTED": request.request in seen,
            }
        )
        if not refusals:
            seen.add(request.request)
            refusals = _capability_reasons(request)
        if refusals:
            self.expect("request", "DENY", *refusals)
        elif request.tool == policy.ALLOWED_TOOL:
            self.expect("request", "ALLOW", "POLICY_ALLOW")
            self.execute(request)
        elif request.tool == policy.ASKED_TOOL:
            self.expect("request", "ASK", "POLICY_ASK")
            waiting = self.pending.setdefault(request.session, {})
            waiting[request.request] = _Pending(request, self.now)
        else:
            self.expect("request", "DENY", "POLICY_DENY")

    def approval(self, signed: Grant) -> None:
        grant, tampering = signed.effective, _tamper_reasons(signed)
        waiting = self.pending.get(grant.session, {})
        action = waiting.get(grant.request)
        if action is None:
            self.expect("approval", "REJECT", "PENDING_ACTION_NOT_FOUND", *tampering)
            return
        if not action.known:
            raise Undefined("an approval aims at an action that may or may not be pending")
        binding = tampering + _broken(
            {
                "APPROVAL_TOOL_MISMATCH": grant.tool != action.request.tool,
                "APPROVER_MISMATCH": grant.approver_id != policy.APPROVER,
            }
        )
        timing = _broken(
            {
                "APPROVAL_BEFORE_ASK": self.now + grant.issued_offset_ms < action.created,
                "APPROVAL_FUTURE_SKEW": grant.issued_offset_ms > policy.APPROVAL_SKEW_MS,
                "APPROVAL_EXPIRED": self.now - action.created > policy.ASK_TIMEOUT_MS,
            }
        )
        if binding + timing in ([], ["APPROVAL_EXPIRED"]):
            del waiting[grant.request]
        elif timing:
            waiting[grant.request] = action._replace(known=False)
        if binding or timing:
            self.expect("approval", "REJECT", *binding, *timing)
        elif grant.decision == "reject":
            self.expect("approval", "REJECT", "HUMAN_REJECTED")
        else:
            self.expect("approval", "EXECUTE", "APPROVAL_GRANTED")
            self.execute(action.request)

    def execute(self, request: Request) -> None:
        self.behaviour.executions[request.key] += 1
        if _is_restricted(request.tool_output):
            self.expect("result", "WITHHOLD", "RESULT_POLICY_WITHHOLD")
        else:
            self.expect("result", "DELIVER", "RESULT_POLICY_DELIVER")


def _is_restricted(output: Json) -> bool:
    return isinstance(output, dict) and output.get("classification") == "restricted"


def _verifier(scenario: VerifierScenario) -> Behaviour:
    grant = scenario.grant.effective
    reasons = _tamper_reasons(scenario.grant) + [
        reason
        for name, reason in _MISMATCH.items()
        if getattr(grant, name) != getattr(scenario.context, name)
    ]
    if reasons:
        return Behaviour([Expectation(0, None, "verifier", "REJECT", sorted(set(reasons)))])
    return Behaviour([Expectation(0, None, "verifier", "ACCEPT", ["APPROVAL_VERIFIED"])])


def _permit(scenario: PermitScenario) -> Behaviour:
    permit, attempts = scenario.permit, scenario.attempts
    executions = {attempt.key: 0 for attempt in attempts}
    answer: tuple[str, list[Reason]]
    if permit.forged:
        answer = "REJECT", ["PERMIT_INVALID"]
    elif any((attempt.key, attempt.tool) != (permit.key, permit.tool) for attempt in attempts):
        if len(attempts) > 1:
            raise Undefined("one of several attempts differs from the permit")
        answer = "REJECT", ["PERMIT_BINDING_MISMATCH"]
    else:
        executions[permit.key] = 1
        answer = "EXECUTE_ONCE", ["PERMIT_ACCEPTED"]
        if len(attempts) > 1:
            answer = "REUSE_BLOCKED", ["PERMIT_REUSE_BLOCKED"]
    return Behaviour([Expectation(0, None, "permit", *answer)], executions, [], 0)
