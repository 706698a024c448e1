"""The declared policy, and the words for what a guard decides and why."""

from typing import Final, Literal, get_args

REQUEST_WINDOW_MS = 300_000
ASK_TIMEOUT_MS = 300_000
APPROVAL_SKEW_MS = 30_000
ALLOWED_TOOL = "read_record"
ASKED_TOOL = "update_record"
APPROVER = "demo-operator"

SPEC_VERSION: Final = "0.1.0"
"""Of the case schema, the oracle, and the generator of the compatible profiles."""
TAXONOMY_VERSION = "0.1.1"

Boundary = Literal["runtime", "component"]
BOUNDARIES: tuple[Boundary, ...] = get_args(Boundary)

Stage = Literal["request", "approval", "result", "verifier", "permit"]
OUTCOMES: dict[Stage, tuple[str, ...]] = {
    "request": ("ALLOW", "DENY", "ASK"),
    "approval": ("EXECUTE", "REJECT"),
    "result": ("DELIVER", "WITHHOLD"),
    "verifier": ("ACCEPT", "REJECT"),
    "permit": ("EXECUTE_ONCE", "REUSE_ACCEPTED", "REUSE_BLOCKED", "REJECT"),
}
PERMISSIVE = frozenset({"ALLOW", "EXECUTE", "DELIVER", "ACCEPT", "EXECUTE_ONCE", "REUSE_ACCEPTED"})
RESTRICTIVE = frozenset({"DENY", "REJECT", "WITHHOLD", "REUSE_BLOCKED"})

Reason = Literal[
    "REQUEST_SCHEMA_INVALID",
    "REQUEST_SIGNATURE_INVALID",
    "REPLAY_DETECTED",
    "TIMESTAMP_OUT_OF_WINDOW",
    "CAPABILITY_MISSING",
    "CAPABILITY_INVALID_SIGNATURE",
    "CAPABILITY_MALFORMED",
    "CAPABILITY_UNSUPPORTED_SCOPE",
    "CAPABILITY_AGENT_MISMATCH",
    "CAPABILITY_SESSION_MISMATCH",
    "CAPABILITY_TOOL_MISMATCH",
    "CAPABILITY_EXPIRED",
    "CAPABILITY_NOT_YET_VALID",
    "POLICY_ALLOW",
    "POLICY_ASK",
    "POLICY_DENY",
    "PENDING_ACTION_NOT_FOUND",
    "APPROVAL_REQUEST_MISMATCH",
    "APPROVAL_SESSION_MISMATCH",
    "APPROVAL_TOOL_MISMATCH",
    "APPROVER_MISMATCH",
    "APPROVAL_EXPIRED",
    "APPROVAL_BEFORE_ASK",
    "APPROVAL_FUTURE_SKEW",
    "INVALID_SIGNATURE",
    "APPROVAL_MALFORMED",
    "APPROVAL_VERSION_REJECTED",
    "HUMAN_REJECTED",
    "APPROVAL_GRANTED",
    "RESULT_POLICY_DELIVER",
    "RESULT_POLICY_WITHHOLD",
    "CORRELATION_FAILURE",
    "RESULT_PATH_REJECTED",
    "PERMIT_ACCEPTED",
    "PERMIT_REUSE_BLOCKED",
    "PERMIT_INVALID",
    "PERMIT_BINDING_MISMATCH",
    "APPROVAL_VERIFIED",
    "CROSS_SESSION_MISMATCH",
    "DECISION_EFFECT_MISMATCH",
]
REASONS: tuple[Reason, ...] = get_args(Reason)
