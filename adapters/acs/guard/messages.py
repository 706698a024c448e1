"""The messages that the guard accepts, and the error by which it refuses one."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

Message = dict[str, Any]
Clock = Callable[[], int]
"""Milliseconds since 1970."""

ACS_VERSION = "0.1.0"
TOOL_CALL = "steps/toolCallRequest"
TOOL_RESULT = "steps/toolCallResult"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PAYLOADS: dict[str, Message] = {
    TOOL_CALL: {"tool": {"name": str}, "arguments": dict},
    TOOL_RESULT: {
        "tool": {"name": str},
        "request_id_ref": _UUID,
        "exit_status": str,
        "outputs": list,
    },
}
_PARAMS = {
    "acs_version": ACS_VERSION,
    "request_id": _UUID,
    "timestamp": str,
    "metadata": {"agent_id": str, "session_id": _UUID},
}


class GuardError(Exception):
    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


class SchemaValidationError(GuardError):
    pass


def format_time(ms: int) -> str:
    return (_EPOCH + ms * _MILLISECOND).isoformat(timespec="milliseconds")[:-6] + "Z"


def parse_time(text: str) -> int | None:
    """None unless it is ISO 8601 with a zone."""
    try:
        return (datetime.fromisoformat(text) - _EPOCH) // _MILLISECOND
    except (ValueError, TypeError):
        return None


def fits(value: Any, shape: Any) -> bool:
    """A shape is a type, a pattern, a constant, or an object of shapes."""
    if isinstance(shape, type):
        return isinstance(value, shape)
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(
            fits(value.get(name), member) for name, member in shape.items()
        )
    if isinstance(shape, re.Pattern):
        return isinstance(value, str) and shape.fullmatch(value) is not None
    return bool(value == shape)


def envelope(
    method: str, rpc_id: str, request_id: str, now: int, metadata: Message, payload: Message
) -> Message:
    params = {
        "acs_version": ACS_VERSION,
        "request_id": request_id,
        "timestamp": format_time(now),
        "metadata": metadata,
        "payload": payload,
    }
    return {"jsonrpc": "2.0", "method": method, "id": rpc_id, "params": params}


def validate(message: Message, method: str) -> None:
    params = _PARAMS | {"payload": _PAYLOADS[method]}
    if not fits(message, {"jsonrpc": "2.0", "method": method, "id": str, "params": params}):
        raise SchemaValidationError("INVALID_MESSAGE")
    arguments = message["params"]["payload"]["arguments"] if method == TOOL_CALL else {}
    if not all(isinstance(wrapped, dict) and "value" in wrapped for wrapped in arguments.values()):
        raise SchemaValidationError("INVALID_ARGUMENT")
