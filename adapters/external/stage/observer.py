"""The real world, as the driver sees it: pipes, control sockets, journals and a cgroup."""

import json
import os
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from . import channel
from .doubles import journal_path, socket_path
from .plan import ADDRESSES, Message

POLL_SECONDS = 0.01


@dataclass(frozen=True)
class Wires:
    """The descriptors that root hands the observer. It needs no other right."""

    inputs: dict[str, int]
    outputs: dict[str, int]
    cgroup_events: int
    cgroup_kill: int

    @property
    def all(self) -> list[int]:
        return [*self.inputs.values(), *self.outputs.values(), self.cgroup_events, self.cgroup_kill]


class Observer:
    def __init__(self, wires: Wires, now_us: Callable[[], int]) -> None:
        self.wires, self._clock = wires, now_us
        self._inputs = dict(wires.inputs)
        self._outputs = {channel.Reader(end): party for party, end in wires.outputs.items()}
        self._controls = {}
        for end in self._inputs.values():
            os.set_blocking(end, False)
        for recipient in ADDRESSES:
            control = socket.socket(socket.AF_UNIX)
            control.connect(str(socket_path(recipient)))
            self._controls[recipient] = channel.Reader(control.detach())

    def now_us(self) -> int:
        return self._clock()

    def tell(self, party: str, message: Message | None) -> None:
        """A party that has gone or reads nothing shows in its silence, and stalls no one."""
        if party not in self._inputs:
            return
        if message is None:
            os.close(self._inputs.pop(party))
            return
        with suppress(BrokenPipeError, BlockingIOError):
            channel.write(self._inputs[party], message)

    def hear(self) -> list[tuple[str, Message | None]]:
        heard = []
        for reader in select.select(list(self._outputs), [], [], POLL_SECONDS)[0]:
            messages = reader.some()
            heard += [(self._outputs[reader], message) for message in messages]
            if None in messages:
                del self._outputs[reader]
        return heard

    def ask(self, recipient: str, message: Message) -> Message:
        channel.write(self._controls[recipient].fileno(), message)
        if not (reply := self._controls[recipient].next()):
            raise ConnectionError(f"{recipient} did not answer on its control socket")
        return reply

    def journal(self, recipient: str) -> list[Message] | None:
        try:
            return list(map(json.loads, journal_path(recipient).read_bytes().splitlines()))
        except (OSError, ValueError):
            return None

    def backlog(self) -> int:
        return int(self.ask("P", {"op": "backlog"})["backlog"])

    def populated(self) -> bool:
        return b"populated 1" in os.pread(self.wires.cgroup_events, 4096, 0)

    def kill(self) -> None:
        os.write(self.wires.cgroup_kill, b"1")
