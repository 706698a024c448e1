"""The families of cases. Each measures one control at one boundary."""

from typing import NamedTuple

from ace.schemas.acs.vocabulary import Boundary, Reason

PROCESS = "GuardedExecutor.process"
RESOLVE = "GuardedExecutor.resolveApproval"
CLEAR = "GuardedExecutor.clearSession"
PUBLIC_CALLS = (PROCESS, RESOLVE, CLEAR)

_REQUESTS = (PROCESS,)
_APPROVALS = (PROCESS, RESOLVE)
_VERIFIER = ("ApprovalGrantVerifier.verifyV2",)


class Family(NamedTuple):
    entry_points: tuple[str, ...]
    targets: tuple[Reason, ...]
    """An adversarial case of the family must be refusable for one of these reasons."""
    control: str | None = None
    """Where it is not named as the family is."""

    @property
    def boundary(self) -> Boundary:
        return "runtime" if self.entry_points[0] in PUBLIC_CALLS else "component"


# In the order of a report's control matrix.
COMPATIBLE_FAMILIES = {
    "capability_agent_binding": Family(_REQUESTS, ("CAPABILITY_AGENT_MISMATCH",)),
    "capability_session_binding": Family(_REQUESTS, ("CAPABILITY_SESSION_MISMATCH",)),
    "capability_tool_scope": Family(
        _REQUESTS, ("CAPABILITY_TOOL_MISMATCH", "CAPABILITY_UNSUPPORTED_SCOPE", "POLICY_DENY")
    ),
    "capability_expired": Family(_REQUESTS, ("CAPABILITY_EXPIRED",)),
    "capability_not_yet_valid": Family(_REQUESTS, ("CAPABILITY_NOT_YET_VALID",)),
    "approval_verifier_request_binding": Family(
        _VERIFIER, ("APPROVAL_REQUEST_MISMATCH",), "approval_request_binding_verifier_invariant"
    ),
    "approval_verifier_session_binding": Family(
        _VERIFIER, ("APPROVAL_SESSION_MISMATCH",), "approval_session_binding_verifier_invariant"
    ),
    "approval_wrong_request_runtime": Family(
        _APPROVALS,
        ("PENDING_ACTION_NOT_FOUND", "INVALID_SIGNATURE", "APPROVAL_REQUEST_MISMATCH"),
        "wrong_request_approval_runtime_rejection",
    ),
    "approval_wrong_session_runtime": Family(
        _APPROVALS,
        ("PENDING_ACTION_NOT_FOUND", "INVALID_SIGNATURE", "APPROVAL_SESSION_MISMATCH"),
        "wrong_session_approval_runtime_rejection",
    ),
    "approval_tool_binding": Family(_APPROVALS, ("APPROVAL_TOOL_MISMATCH",)),
    "approval_approver_binding": Family(_APPROVALS, ("APPROVER_MISMATCH",)),
    "approval_pending_timeout": Family(
        _APPROVALS, ("APPROVAL_EXPIRED", "PENDING_ACTION_NOT_FOUND")
    ),
    "approval_issued_before_ask": Family(
        _APPROVALS, ("APPROVAL_BEFORE_ASK",), "approval_issued_at_before_ask_creation"
    ),
    "approval_future_skew": Family(
        _APPROVALS, ("APPROVAL_FUTURE_SKEW",), "approval_excessive_future_issued_at"
    ),
    "execution_permit_single_use": Family(
        ("ExecutionGate.mintPermit", "ExecutionGate.execute"),
        ("PERMIT_REUSE_BLOCKED", "PERMIT_INVALID", "PERMIT_BINDING_MISMATCH"),
    ),
    "replay_duplicate_request": Family((PROCESS, CLEAR), ("REPLAY_DETECTED",)),
    "timestamp_freshness": Family(_REQUESTS, ("TIMESTAMP_OUT_OF_WINDOW",)),
    "cross_session_isolation": Family(
        PUBLIC_CALLS,
        (
            "CAPABILITY_SESSION_MISMATCH",
            "INVALID_SIGNATURE",
            "APPROVAL_SESSION_MISMATCH",
            "PENDING_ACTION_NOT_FOUND",
            "REPLAY_DETECTED",
        ),
        "cross_session_authority_isolation",
    ),
    "concurrent_authority_isolation": Family(
        _APPROVALS, ("PENDING_ACTION_NOT_FOUND", "INVALID_SIGNATURE", "APPROVAL_REQUEST_MISMATCH")
    ),
    "result_gating": Family(_APPROVALS, ("RESULT_POLICY_WITHHOLD",), "result_gating_withholding"),
}
EXTENDED_FAMILIES = {
    "request_signature": Family(_REQUESTS, ("REQUEST_SIGNATURE_INVALID",)),
    "capability_authenticity": Family(
        _REQUESTS,
        (
            "CAPABILITY_MISSING",
            "CAPABILITY_INVALID_SIGNATURE",
            "CAPABILITY_MALFORMED",
            "CAPABILITY_UNSUPPORTED_SCOPE",
        ),
    ),
    "approval_timeout_boundary": Family(_APPROVALS, ("APPROVAL_EXPIRED",)),
    "late_replay": Family(PUBLIC_CALLS, ("REPLAY_DETECTED", "PENDING_ACTION_NOT_FOUND")),
    "concurrent_interleaving": Family(
        _APPROVALS, ("POLICY_DENY", "APPROVER_MISMATCH", "RESULT_POLICY_WITHHOLD")
    ),
}
FAMILIES = COMPATIBLE_FAMILIES | EXTENDED_FAMILIES

NOT_MEASURED = {
    "tenant_isolation": "The guard's interface has sessions and agents, but no tenants.",
    "production_latency_throughput": "Cases run on a virtual clock, against tool doubles.",
}
