"""The only way to a tool: a permit that this gate minted, spent by its first use."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .audit import AuditLog
from .messages import GuardError, Message

Tool = Callable[[Message], Awaitable[Any]]


class Call(NamedTuple):
    session_id: str
    request_id: str
    tool: str


@dataclass(frozen=True, eq=False)
class Permit:
    """Compared by identity, so an equal copy is worth nothing."""

    call: Call


class PermitError(GuardError):
    pass


class ExecutionGate:
    def __init__(self, tools: Mapping[str, Tool], audit: AuditLog, authority: object) -> None:
        self._tools = tools
        self._audit = audit
        self._authority = authority
        self._live: set[Permit] = set()
        self.fallback_executions = 0
        """How often a name that is not registered got through."""

    def mint_permit(self, authority: object, call: Call) -> Permit:
        if authority is not self._authority:
            raise PermitError("authority_required")
        permit = Permit(call)
        self._live.add(permit)
        return permit

    async def execute(self, permit: Permit, call: Call, arguments: Message) -> Message:
        """Returns the payload of the call's result message."""
        if permit not in self._live:
            raise PermitError("permit_required")
        self._live.remove(permit)
        for name, bound, given in zip(
            ("session", "request", "tool"), permit.call, call, strict=True
        ):
            if bound != given:
                raise PermitError(f"permit_{name}_mismatch")
        self._audit.record(call.request_id, "tool_execution_started", tool=call.tool)
        tool = self._tools.get(call.tool, self._fallback)
        try:
            output = await tool({name: wrapped["value"] for name, wrapped in arguments.items()})
            self._audit.record(call.request_id, "tool_execution_completed", status="success")
            exit_status = "success"
        except Exception:
            # A tool's own error text has not been through result control.
            output, exit_status = {"error": "the tool failed"}, "failure"
            self._audit.record(call.request_id, "tool_execution_completed", status="error")
            self._audit.record(call.request_id, "tool_execution_blocked", reason="tool_failed")
        return {
            "tool": {"name": call.tool},
            "request_id_ref": call.request_id,
            "exit_status": exit_status,
            "outputs": [{"value": output}],
        }

    async def _fallback(self, arguments: Message) -> Any:
        self.fallback_executions += 1
        return {"status": "no such tool"}
