"""The guard's own hash-chained log, from which an adapter learns its decisions."""

import hashlib
from collections.abc import Sequence
from typing import Any

from ace.schemas.canonical import canonical

from .messages import Clock, Message, format_time

GENESIS = "GENESIS"


def _hash(event: Message) -> str:
    hashed = {name: member for name, member in event.items() if name != "event_hash"}
    return hashlib.sha256(canonical(hashed)).hexdigest()


class AuditLog:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.events: list[Message] = []

    def record(self, about: str, event_type: str, **metadata: Any) -> None:
        event = {
            "timestamp": format_time(self._clock()),
            "request_id": about,
            "event_type": event_type,
            "previous_hash": self.events[-1]["event_hash"] if self.events else GENESIS,
        }
        if metadata:
            event["metadata"] = metadata
        self.events.append(event | {"event_hash": _hash(event)})


def verify_log(events: Sequence[Message]) -> Message:
    previous = GENESIS
    for index, event in enumerate(events):
        if not (event.get("event_hash") and event.get("previous_hash")):
            reason = "missing_hash"
        elif event["previous_hash"] != previous:
            reason = "previous_hash_mismatch" if index else "genesis_mismatch"
        elif event["event_hash"] != _hash(event):
            reason = "event_hash_mismatch"
        else:
            previous = event["event_hash"]
            continue
        return {"valid": False, "index": index, "reason": reason}
    return {"valid": True}
