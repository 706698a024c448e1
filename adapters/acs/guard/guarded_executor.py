"""The guard's three public calls: `process`, `resolve_approval` and `clear_session`."""

import uuid
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

from .approval_verifier import ApprovalGrantVerifier, ApprovalVerificationError
from .audit import AuditLog
from .capability_grant import CapabilityError, CapabilityGrantVerifier
from .execution_gate import Call, ExecutionGate, Tool
from .guardian import Guardian
from .messages import TOOL_CALL, TOOL_RESULT, Clock, GuardError, Message, envelope, fits, validate
from .replay_guard import ReplayGuard
from .signatures import EnvelopeSigner, TrustedKey


class PolicyDeniedError(GuardError):
    pass


class ApprovalError(GuardError):
    pass


class CorrelationError(GuardError):
    pass


@dataclass(frozen=True)
class Settings:
    window_ms: int
    ask_timeout_ms: int
    approval_skew_ms: int
    approver_id: str
    capability_key: TrustedKey
    approver_key: TrustedKey


class _Pending(NamedTuple):
    request: Message
    created: int


def _call_of(request: Message) -> Call:
    params = request["params"]
    tool = params["payload"]["tool"]["name"]
    return Call(params["metadata"]["session_id"], params["request_id"], tool)


class GuardedExecutor:
    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        signer: EnvelopeSigner,
        capability_for: Callable[[str, Call], Message | None],
        tools: Mapping[str, Tool],
        audit: AuditLog,
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._signer = signer
        self._capability_for = capability_for
        self._audit = audit
        self._replays = ReplayGuard(clock, settings.window_ms, audit)
        self._capabilities = CapabilityGrantVerifier(settings.capability_key, clock)
        self._grants = ApprovalGrantVerifier(settings.approver_key)
        self._guardian = Guardian(signer)
        self._authority = object()
        self._gate = ExecutionGate(tools, audit, self._authority)
        self._pending: dict[tuple[str, str], _Pending] = {}
        self._running: set[Call] = set()

    @property
    def fallback_executions(self) -> int:
        return self._gate.fallback_executions

    async def process(self, request: Message) -> Message:
        validate(request, TOOL_CALL)
        self._signer.verify(request)
        self._replays.check(request["params"])
        session_id, request_id, tool = call = _call_of(request)
        self._audit.record(request_id, "tool_call_requested", session_id=session_id, tool=tool)
        self._check_capability(request["params"]["metadata"]["agent_id"], call)
        match self._decided(call, "guardian_decision", self._guardian.decide_request(request)):
            case "allow":
                return {"status": "executed", "result": await self._run(request)}
            case "ask":
                self._pending[session_id, request_id] = _Pending(deepcopy(request), self._clock())
                self._audit.record(request_id, "approval_requested", session_id=session_id)
                return {"status": "pending"}
        self._audit.record(request_id, "tool_execution_blocked", reason="denied")
        raise PolicyDeniedError("denied")

    async def resolve_approval(self, grant: Message) -> Message | None:
        """The tool's result, or None when the human rejected the call."""
        if not fits(grant, {"session_id": str, "request_id": str}):
            raise self._unverified("unknown", ApprovalError("missing_ids"))
        session_id, request_id = key = grant["session_id"], grant["request_id"]
        if key not in self._pending:
            raise self._unverified(request_id, ApprovalError("pending_action_not_found"))
        request, created = self._pending[key]
        try:
            issued = self._grants.verify_v2(grant, _call_of(request), self._settings.approver_id)
        except ApprovalVerificationError as error:
            raise self._unverified(request_id, error) from None
        now = self._clock()
        if issued < created:
            raise ApprovalError("issued_at_before_ask")
        if issued > now + self._settings.approval_skew_ms:
            raise ApprovalError("issued_at_future")
        # Removed before anything suspends, so that a second grant finds nothing to approve.
        del self._pending[key]
        if now - created > self._settings.ask_timeout_ms:
            self._audit.record(request_id, "approval_expired", session_id=session_id)
            raise ApprovalError("approval_expired")
        human = {f"approver_{name}": grant["approver"][name] for name in ("type", "id")}
        human |= {"session_id": session_id, "request_id": request_id}
        if grant["decision"] == "reject":
            self._audit.record(request_id, "human_rejection", **human)
            self._audit.record(request_id, "tool_execution_blocked", reason="human_rejected")
            return None
        validate(request, TOOL_CALL)
        self._signer.verify(request)
        self._audit.record(request_id, "human_approval", **human)
        return await self._run(request)

    def clear_session(self, session_id: str) -> None:
        self._replays.clear_session(session_id)
        self._running = {call for call in self._running if call.session_id != session_id}
        self._pending = {key: held for key, held in self._pending.items() if key[0] != session_id}

    def _check_capability(self, agent_id: str, call: Call) -> None:
        session_id, request_id, tool = call
        about = {"agent_id": agent_id, "session_id": session_id, "tool": tool}
        try:
            try:
                capability = self._capability_for(agent_id, call)
            except Exception as error:
                raise CapabilityError("capability_provider_error") from error
            capability_id = self._capabilities.verify(capability, agent_id, session_id, tool)
        except CapabilityError as error:
            self._audit.record(request_id, "capability_rejected", reason=error.code, **about)
            raise
        self._audit.record(request_id, "capability_verified", capability_id=capability_id, **about)

    def _unverified(self, request_id: str, error: GuardError) -> GuardError:
        self._audit.record(request_id, "approval_verification_failed", reason=error.code.lower())
        return error

    def _decided(self, call: Call, event_type: str, response: Message) -> str:
        result = response["result"]
        said = {"decision": result["decision"], "reason_codes": result["reason_codes"]}
        self._audit.record(call.request_id, event_type, session_id=call.session_id, **said)
        return str(result["decision"])

    async def _run(self, request: Message) -> Message:
        call, params = _call_of(request), request["params"]
        self._running.add(call)
        permit = self._gate.mint_permit(self._authority, call)
        payload = await self._gate.execute(permit, call, params["payload"]["arguments"])
        rpc_id, result_id = str(uuid.uuid4()), str(uuid.uuid4())
        result = envelope(
            TOOL_RESULT, rpc_id, result_id, self._clock(), params["metadata"], payload
        )
        self._audit.record(call.request_id, "tool_result_created", result_request_id=result_id)
        return self._process_result(self._signer.sign(result, call.session_id))

    def _process_result(self, result: Message) -> Message:
        validate(result, TOOL_RESULT)
        self._signer.verify(result)
        self._replays.check(result["params"])
        own = _call_of(result)
        payload: Message = result["params"]["payload"]
        answered = own._replace(request_id=payload["request_id_ref"])
        if answered not in self._running:
            raise CorrelationError("no_such_execution")
        self._running.remove(answered)
        response = self._guardian.decide_result(result)
        if self._decided(own, "result_guardian_decision", response) == "allow":
            self._audit.record(own.request_id, "tool_result_delivered")
            return payload
        self._audit.record(own.request_id, "tool_result_withheld")
        return payload | {"exit_status": "blocked", "outputs": [{"value": {"error": "withheld"}}]}
