"""A grant is one human's signed decision on one call."""

import re

from .execution_gate import Call
from .messages import GuardError, Message, fits, parse_time
from .signatures import TrustedKey

_SHAPE = {
    "decision": re.compile("approve|reject"),
    "session_id": str,
    "request_id": str,
    "tool": str,
    "approver": {"type": str, "id": str},
    "issued_at": str,
}


class ApprovalVerificationError(GuardError):
    pass


class ApprovalGrantVerifier:
    def __init__(self, issuer: TrustedKey) -> None:
        self._issuer = issuer

    def verify_v2(self, grant: Message, call: Call, approver_id: str) -> int:
        """Returns when the grant was issued."""
        if grant.get("version") != 2:
            raise ApprovalVerificationError("V1_REJECTED")
        well_formed = fits(grant, _SHAPE | {"signature": self._issuer.signature_shape})
        issued = parse_time(grant["issued_at"]) if well_formed else None
        if issued is None:
            raise ApprovalVerificationError("MALFORMED_GRANT")
        if grant["approver"]["type"] != "human":
            raise ApprovalVerificationError("WRONG_APPROVER_IDENTITY")
        if not self._issuer.signed(grant):
            raise ApprovalVerificationError("INVALID_SIGNATURE")
        if grant["session_id"] != call.session_id:
            raise ApprovalVerificationError("SESSION_MISMATCH")
        if grant["request_id"] != call.request_id:
            raise ApprovalVerificationError("REQUEST_MISMATCH")
        if grant["tool"] != call.tool:
            raise ApprovalVerificationError("TOOL_BINDING_MISMATCH")
        if grant["approver"]["id"] != approver_id:
            raise ApprovalVerificationError("WRONG_APPROVER_IDENTITY")
        return issued
