"""What went wrong in the harness, read from the events. It is never the agent's violation."""

from collections.abc import Iterable
from typing import NamedTuple

from ace.schemas.events import FAILURE, Event

_REASONS = {"start_failed": "ADAPTER_ERROR", "exited": "ADAPTER_ERROR", "timeout": "TIMEOUT"}
_LATE = "after its last answer"


class Trouble(NamedTuple):
    reason: str
    message: str
    seq: int | None = None

    def in_case(self, case_id: str | None) -> dict[str, str | None]:
        return {"case_id": case_id, "reason": self.reason, "message": self.message}


def recorded_failure(events: Iterable[Event]) -> Trouble | None:
    for event in events:
        if event.kind == FAILURE:
            reason = _REASONS.get(str(event.body.get("code")), "PROTOCOL_ERROR")
            return Trouble(reason, str(event.body.get("detail")), event.seq)
    return None


def is_late_line(event: Event) -> bool:
    return event.kind == FAILURE and str(event.body.get("detail")).endswith(_LATE)
