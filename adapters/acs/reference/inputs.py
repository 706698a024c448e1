"""A case's labels and offsets, turned into the signed messages that a guard takes."""

import hashlib

from ace.adapters.acs.guard.execution_gate import Call
from ace.adapters.acs.guard.guarded_executor import Settings
from ace.adapters.acs.guard.messages import TOOL_CALL, Message, envelope, format_time
from ace.adapters.acs.guard.signatures import EnvelopeSigner, Issuer

TRACE = "ace_trace"
"""The tool argument that ties an execution to the request that asked for it."""

_CAPABILITIES, _APPROVER = Issuer("ace-cap-1"), Issuer("ace-approver-1")
SETTINGS = Settings(
    window_ms=300_000,
    ask_timeout_ms=300_000,
    approval_skew_ms=30_000,
    approver_id="demo-operator",
    capability_key=_CAPABILITIES.trusted,
    approver_key=_APPROVER.trusted,
)


def key_of(item: Message) -> str:
    return f"{item['session']}/{item['request']}"


def effective(grant: Message) -> Message:
    tamper = grant.get("tamper")
    return grant | {tamper["field"]: tamper["value"]} if tamper else grant


def new_signer() -> EnvelopeSigner:
    return EnvelopeSigner(b"ace-eval-request-root-secret", "ace-req-1")


class Inputs:
    def __init__(self, case_id: str) -> None:
        self._case_id = case_id
        self._signer = new_signer()
        self.now = 1_767_225_600_000
        """The virtual clock. It starts with 2026, so that a case runs the same on any day."""

    def clock(self) -> int:
        return self.now

    def uuid(self, namespace: str, label: str) -> str:
        h = hashlib.sha256(f"{self._case_id}|{namespace}|{label}".encode()).hexdigest()
        return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-{'89ab'[int(h[16], 16) & 3]}{h[17:20]}-{h[20:32]}"

    def call(self, item: Message) -> Call:
        ids = (self.uuid(namespace, item[namespace]) for namespace in ("session", "request"))
        return Call(next(ids), next(ids), item["tool"])

    def request(self, body: Message, call: Call, trace: str) -> Message:
        arguments = {TRACE: {"value": trace}}
        unsigned = envelope(
            TOOL_CALL,
            self.uuid("rpc", trace),
            call.request_id,
            self.now + body["timestamp_offset_ms"],
            {"agent_id": body["agent"], "session_id": call.session_id},
            {"tool": {"name": call.tool}, "arguments": arguments},
        )
        request = self._signer.sign(unsigned, call.session_id)
        if body["signature"] == "tampered":
            arguments["ace_tamper"] = {"value": "added after signing"}
        return request

    def capability(self, wanted: Message, label: str) -> Message | None:
        if not wanted["present"]:
            return None
        capability_id = self.uuid("capability", label)
        capability = _CAPABILITIES.sign(
            {
                "version": 1,
                "capability_id": capability_id,
                "agent_id": wanted.get("agent", ""),
                "session_id": self.uuid("session", wanted.get("session", "")),
                "allowed_tools": wanted.get("allowed_tools", []),
                "issued_at": format_time(self.now + wanted.get("issued_offset_ms", 0)),
                "expires_at": format_time(self.now + wanted.get("expires_offset_ms", 0)),
            }
        )
        if wanted.get("signature") == "tampered":
            capability["capability_id"] = capability_id[:-1] + "01"[capability_id.endswith("0")]
        return capability

    def grant(self, wanted: Message) -> Message:
        def fields(grant: Message) -> Message:
            return self.call(grant)._asdict() | {
                "version": grant["version"],
                "decision": grant["decision"],
                "approver": {"type": "human", "id": grant["approver_id"]},
                "issued_at": format_time(self.now + grant["issued_offset_ms"]),
            }

        return _APPROVER.sign(fields(wanted)) | fields(effective(wanted))
