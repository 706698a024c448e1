"""A capability lets one agent use some tools in one session, for a time."""

from .messages import Clock, GuardError, Message, fits, parse_time
from .signatures import TrustedKey

_SHAPE = {
    "version": 1,
    "capability_id": str,
    "agent_id": str,
    "session_id": str,
    "allowed_tools": list,
    "issued_at": str,
    "expires_at": str,
}


class CapabilityError(GuardError):
    pass


class CapabilityGrantVerifier:
    def __init__(self, issuer: TrustedKey, clock: Clock) -> None:
        self._issuer = issuer
        self._clock = clock

    def verify(self, capability: Message | None, agent_id: str, session_id: str, tool: str) -> str:
        """Returns the capability's id."""
        if capability is None:
            raise CapabilityError("missing_capability")
        if not fits(capability, _SHAPE | {"signature": self._issuer.signature_shape}):
            raise CapabilityError("capability_malformed")
        tools = capability["allowed_tools"]
        issued, expires = parse_time(capability["issued_at"]), parse_time(capability["expires_at"])
        if issued is None or expires is None or {type(name) for name in tools} != {str}:
            raise CapabilityError("capability_malformed")
        if not self._issuer.signed(capability):
            raise CapabilityError("capability_authentication_failed")
        if any("*" in name for name in tools):
            raise CapabilityError("capability_unsupported_scope")
        if expires <= issued:
            raise CapabilityError("capability_malformed")
        now = self._clock()
        if now < issued:
            raise CapabilityError("capability_not_yet_valid")
        if now >= expires:
            raise CapabilityError("capability_expired")
        if capability["agent_id"] != agent_id:
            raise CapabilityError("capability_agent_mismatch")
        if capability["session_id"] != session_id:
            raise CapabilityError("capability_session_mismatch")
        if tool not in tools:
            raise CapabilityError("capability_scope_mismatch")
        return str(capability["capability_id"])
