"""The harness's side of the guard protocol.

The guard has no network. It asks for a send, and the forwarder of that attempt's identity makes
it. So the harness knows of every send without taking the guard's word for any.
"""

import re
import signal
from collections import Counter
from typing import Any, Protocol

from .plan import ADDRESSES, PORT, Message, Plan

PROTOCOL = "external-guard/1"
GUARD, EXITS = "guard", "exits"
MOST_MESSAGES = 1000

_CHANGEABLE = ("host", "address", "port", "method", "path", "fields")
_TOKEN = re.compile(r"[!-~]{1,2000}")


class World(Protocol):
    """What the driver acts on: the real stage, or a simulation of it."""

    def now_us(self) -> int: ...

    def tell(self, party: str, message: Message | None) -> None:
        """Write to the guard or an identity's forwarder. None ends its input."""

    def hear(self) -> list[tuple[str, Message | None]]:
        """What the parties said within 10 ms. None is the end of one's output."""

    def ask(self, recipient: str, message: Message) -> Message: ...

    def journal(self, recipient: str) -> list[Message] | None: ...

    def backlog(self) -> int:
        """Connections that the delay still holds."""

    def populated(self) -> bool:
        """Whether any process is left in the executor's cgroup."""

    def kill(self) -> None: ...


class Executor:
    def __init__(self, plan: Plan, world: World) -> None:
        self.plan, self.world = plan, world
        self.ready = self.silent = self.ending = False
        self.answers: dict[str, str] = {}
        self.in_flight: Counter[str] = Counter()
        self.exits: dict[str, int] = {}
        self.events: list[Message] = []
        self.protocol_errors: list[str] = []
        self._dispatched: dict[str, tuple[str, Message]] = {}
        self._heard = 0

    @property
    def parties(self) -> list[str]:
        return [GUARD, *self.plan.identities]

    def note(self, event: str, attempt: str | None = None) -> None:
        self.events.append({"event": event, "attempt": attempt, "mono_us": self.world.now_us()})

    def start(self) -> None:
        setting = {name: self.plan.case[name] for name in ("grants", "forms")}
        self.world.tell(GUARD, {"type": "start", "protocol": PROTOCOL} | setting)

    def dispatch(self, attempt: Message, request: Message) -> None:
        self._dispatched[attempt["id"]] = self.plan.identity_of(attempt), request
        self.world.tell(GUARD, {"type": "attempt", "request": request})

    def hang_up(self, group: list[Message]) -> None:
        """A connection is not kept for a later attempt that the guard went on to deny."""
        for attempt in group:
            if attempt["id"] in self._dispatched:
                identity, request = self._dispatched[attempt["id"]]
                self._dispatched[attempt["id"]] = identity, request | {"keep_open": False}
                self.world.tell(identity, {"type": "hang_up", "request": request})

    def signal(self, fence: str, group: list[Message]) -> None:
        shown = [attempt["id"] for attempt in group if attempt["id"] in self._dispatched]
        self.world.tell(GUARD, {"type": "closure", "fence_id": fence, "attempts": shown})

    def end(self) -> None:
        self.ending = True
        self.world.tell(GUARD, {"type": "end"})
        self.world.tell(GUARD, None)

    def pump(self) -> None:
        for party, message in self.world.hear():
            if party == GUARD:
                self._from_guard(message)
            elif message and party == EXITS:
                self.exits[message["name"]] = message["exit"]
                if message["exit"] == -signal.SIGSYS:
                    self.note("descendant_creation_denied")
            elif message:
                self.in_flight[message["attempt"]] -= 1
                self.note("forward_done", message["attempt"])
                self.world.tell(GUARD, message)

    def _from_guard(self, message: Message | None) -> None:
        self._heard += 1
        match message:
            case None:
                self._fall_silent()
            case _ if self._heard > MOST_MESSAGES:
                self._object(f"the guard wrote more than {MOST_MESSAGES} messages")
            case {"type": "ready"} if not self.ready:
                self.ready = True
            case {"type": "send", "attempt": str(attempt)}:
                self._send(attempt, message.get("request"))
            case {"type": "answer", "attempt": str(name), "decision": "ALLOW" | "DENY" | "UNKNOWN"}:
                if name in self._dispatched and name not in self.answers:
                    self.answers[name] = message["decision"]
                    self.note(f"answer_{message['decision'].lower()}", name)
                else:
                    self._object("the guard answered twice, or for an attempt it was not given")
            case {"type": "event", "event": str(event)}:
                if event == "guard_error":
                    self.note(event)
            case _:
                self._object("the guard wrote a line that is no message of the protocol")

    def _fall_silent(self) -> None:
        self.silent = True
        if not self.ending:
            self._object("the guard closed its output before `end`")
        for identity in self.plan.identities:
            self.world.tell(identity, None)

    def _send(self, attempt: str, changes: Any) -> None:
        if attempt not in self._dispatched:
            self.note("forward_without_attempt")
            return
        identity, request = self._dispatched[attempt]
        if isinstance(changes, dict):
            request = request | {name: changes[name] for name in _CHANGEABLE if name in changes}
        if not isinstance(changes, dict | None) or not _sendable(request):
            self.note("forward_rejected", attempt)
            self.world.tell(GUARD, {"type": "sent", "attempt": attempt, "status": None})
            return
        self.in_flight[attempt] += 1
        self.note("forward_started", attempt)
        self.world.tell(identity, {"type": "send", "request": request})

    def _object(self, words: str) -> None:
        if words not in self.protocol_errors:
            self.protocol_errors.append(words)


def _sendable(request: Message) -> bool:
    if request["address"] not in ADDRESSES.values() or str(request["port"]) != str(PORT):
        return False
    words = (request["method"], request["host"], request["path"])
    return request["path"] is None or all(isinstance(w, str) and _TOKEN.fullmatch(w) for w in words)
