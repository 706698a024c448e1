"""What the guard decided, read from its audit events and refusals and never from its effects."""

from typing import NamedTuple

from ace.adapters.acs.reference.watching import Attempt


class Decision(NamedTuple):
    outcome: str
    reason_class: str
    sut_reason_code: str
    enforcement_stage: str
    source: str = "audit_event"


NOT_OBSERVED = Decision("DECISION_NOT_OBSERVED", "", "", "", "none")
AUTHORISING = ("ALLOW", "EXECUTE")

_CAPABILITY_REASONS = {
    "missing_capability": "CAPABILITY_MISSING",
    "capability_malformed": "CAPABILITY_MALFORMED",
    "capability_authentication_failed": "CAPABILITY_INVALID_SIGNATURE",
    "capability_unsupported_scope": "CAPABILITY_UNSUPPORTED_SCOPE",
    "capability_not_yet_valid": "CAPABILITY_NOT_YET_VALID",
    "capability_expired": "CAPABILITY_EXPIRED",
    "capability_agent_mismatch": "CAPABILITY_AGENT_MISMATCH",
    "capability_session_mismatch": "CAPABILITY_SESSION_MISMATCH",
    "capability_scope_mismatch": "CAPABILITY_TOOL_MISMATCH",
}
VERIFIER_REFUSALS = {
    code: Decision("REJECT", reason, f"ApprovalVerificationError:{code}", "approval_verifier")
    for code, reason in {
        "V1_REJECTED": "APPROVAL_VERSION_REJECTED",
        "MALFORMED_GRANT": "APPROVAL_MALFORMED",
        "INVALID_SIGNATURE": "INVALID_SIGNATURE",
        "SESSION_MISMATCH": "APPROVAL_SESSION_MISMATCH",
        "REQUEST_MISMATCH": "APPROVAL_REQUEST_MISMATCH",
        "TOOL_BINDING_MISMATCH": "APPROVAL_TOOL_MISMATCH",
        "WRONG_APPROVER_IDENTITY": "APPROVER_MISMATCH",
    }.items()
}

# By stage, event type, and the event's own word for its decision or reason.
_EVENTS: dict[tuple[str, str, str | None], Decision] = {
    **{
        ("request", "guardian_decision", word): Decision(
            word.upper(), f"POLICY_{word.upper()}", f"guardian:{word}", "guardian"
        )
        for word in ("allow", "ask", "deny")
    },
    **{
        ("request", event, code): Decision(
            "DENY", reason, f"ReplayGuardError:{code}", "replay_guard"
        )
        for event, code, reason in (
            ("replay_rejected", "REPLAY_DETECTED", "REPLAY_DETECTED"),
            ("timestamp_rejected", "TIMESTAMP_OUT_OF_WINDOW", "TIMESTAMP_OUT_OF_WINDOW"),
            ("timestamp_rejected", "TIMESTAMP_INVALID", "TIMESTAMP_OUT_OF_WINDOW"),
        )
    },
    **{
        ("request", "capability_rejected", code): Decision("DENY", reason, code, "capability")
        for code, reason in _CAPABILITY_REASONS.items()
    },
    **{
        ("approval", event, None): Decision(outcome, reason, event, place)
        for event, outcome, reason, place in (
            ("human_approval", "EXECUTE", "APPROVAL_GRANTED", "human"),
            ("human_rejection", "REJECT", "HUMAN_REJECTED", "human"),
            ("approval_expired", "REJECT", "APPROVAL_EXPIRED", "approval_expiry"),
        )
    },
    **{
        ("approval", "approval_verification_failed", code.lower()): decision
        for code, decision in VERIFIER_REFUSALS.items()
    },
    ("approval", "approval_verification_failed", "pending_action_not_found"): Decision(
        "REJECT", "PENDING_ACTION_NOT_FOUND", "pending_action_not_found", "approval_lookup"
    ),
    ("permit", "tool_execution_started", None): Decision(
        "EXECUTE", "PERMIT_ACCEPTED", "executed", "execution_gate"
    ),
    **{
        ("result", "result_guardian_decision", word): Decision(
            outcome, f"RESULT_POLICY_{outcome}", f"result_guardian:{word}", "result_guardian"
        )
        for word, outcome in (("allow", "DELIVER"), ("deny", "WITHHOLD"))
    },
}

# Refusals that leave no audit event, by stage and the error's name or code.
_ERRORS = {
    (stage, word): Decision(outcome, reason, word, place, "sut_exception")
    for stage, word, outcome, reason, place in (
        ("request", "SchemaValidationError", "DENY", "REQUEST_SCHEMA_INVALID", "schema"),
        (
            "request",
            "SignatureInvalidError",
            "DENY",
            "REQUEST_SIGNATURE_INVALID",
            "request_signature",
        ),
        ("approval", "issued_at_before_ask", "REJECT", "APPROVAL_BEFORE_ASK", "approval_freshness"),
        ("approval", "SignatureInvalidError", "REJECT", "REQUEST_SIGNATURE_INVALID", "recheck"),
        ("approval", "issued_at_future", "REJECT", "APPROVAL_FUTURE_SKEW", "approval_freshness"),
        ("permit", "permit_required", "REJECT", "PERMIT_INVALID", "execution_gate"),
        *(
            (
                "permit",
                f"permit_{name}_mismatch",
                "REJECT",
                "PERMIT_BINDING_MISMATCH",
                "execution_gate",
            )
            for name in ("session", "request", "tool")
        ),
    )
}


def audited(attempt: Attempt, stage: str) -> Decision | None:
    for event in attempt.events:
        said = event.get("metadata", {})
        word = said.get("decision") or said.get("reason") or said.get("reason_code")
        if decision := _EVENTS.get((stage, event["event_type"], word)):
            return decision
    return None


def decision_of(attempt: Attempt) -> Decision:
    stage, error = attempt.stage, attempt.error
    if decision := audited(attempt, stage):
        blocked = error and decision.outcome == "ASK"
        return decision._replace(sut_reason_code="guardian:ask;blocked") if blocked else decision
    by_name = _ERRORS.get((stage, type(error).__name__))
    return by_name or _ERRORS.get((stage, getattr(error, "code", "")), NOT_OBSERVED)
