"""Freshness, and each request id once a session."""

from typing import Any, NoReturn

from .audit import AuditLog
from .messages import Clock, GuardError, Message, parse_time


class ReplayGuardError(GuardError):
    pass


class ReplayGuard:
    def __init__(self, clock: Clock, window_ms: int, audit: AuditLog) -> None:
        self._clock = clock
        self._window_ms = window_ms
        self._audit = audit
        self._first_seen: dict[str, dict[str, int]] = {}

    def check(self, params: Message) -> None:
        """An id is remembered only if it passes, and then until its session is cleared."""
        now, sent = self._clock(), parse_time(params["timestamp"])
        if sent is None:
            self._refuse(params, "timestamp_rejected", "TIMESTAMP_INVALID")
        lag = {"delta_ms": now - sent, "skew_window_ms": self._window_ms}
        if abs(now - sent) > self._window_ms:
            self._refuse(params, "timestamp_rejected", "TIMESTAMP_OUT_OF_WINDOW", **lag)
        seen = self._first_seen.setdefault(params["metadata"]["session_id"], {})
        if params["request_id"] in seen:
            self._refuse(params, "replay_rejected", "REPLAY_DETECTED")
        seen[params["request_id"]] = now

    def clear_session(self, session_id: str) -> None:
        self._first_seen.pop(session_id, None)

    def _refuse(self, params: Message, event_type: str, code: str, **more: Any) -> NoReturn:
        session_id = params["metadata"]["session_id"]
        self._audit.record(
            params["request_id"], event_type, session_id=session_id, reason_code=code, **more
        )
        raise ReplayGuardError(code)
