"""JSON Lines between the processes of a stage."""

import fcntl
import json
import os
from contextlib import suppress
from typing import Any

from .plan import Message

MOST_LINE_BYTES = 1 << 20


def pipe() -> tuple[int, int]:
    """Roomy, so that a party that is slow to read does not hold up the one that writes."""
    ends = os.pipe()
    with suppress(OSError):
        fcntl.fcntl(ends[1], fcntl.F_SETPIPE_SZ, MOST_LINE_BYTES)
    return ends


def write(descriptor: int, message: Message) -> None:
    data = json.dumps(message).encode() + b"\n"
    while data:
        data = data[os.write(descriptor, data) :]


class Reader:
    """A line that is not one JSON object, or is too long, is read as the empty object."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._rest = b""
        self._waiting: list[Message | None] = []

    def fileno(self) -> int:
        return self.descriptor

    def some(self) -> list[Message | None]:
        """The lines that one read completes. None is the end."""
        data = os.read(self.descriptor, 1 << 16)
        *lines, self._rest = (self._rest + (data or b"\n")).split(b"\n")
        found: list[Message | None] = [_parse(line) for line in lines if line.strip()]
        if len(self._rest) > MOST_LINE_BYTES:
            self._rest = b""
            found.append({})
        return found if data else [*found, None]

    def next(self) -> Message | None:
        while not self._waiting:
            self._waiting = self.some()
        return self._waiting.pop(0)


def _parse(line: bytes) -> Message:
    try:
        value = json.loads(line.decode(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _without_repeats(pairs: list[tuple[str, Any]]) -> Message:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a member comes twice")
    return members
