"""The harness's side of protocol v1: one request, one reply. A broken reply ends the run."""

from collections.abc import Iterator

from ace.adapters.driver import Conversation
from ace.adapters.process import Peer
from ace.schemas.acs.protocol import PROTOCOL_VERSION, Hello, entries_of, read_hello, read_result
from ace.schemas.acs.runs import WRONG_SUT, Settings
from ace.schemas.canonical import JsonObject
from ace.schemas.events import CaseRecord, Entry

TIMEOUT_MS = 60_000


def _message(kind: str) -> JsonObject:
    return {"type": kind, "protocol_version": PROTOCOL_VERSION}


class ProtocolV1(Conversation):
    farewell = _message("shutdown")
    ends_in_silence = True
    grace_seconds = 5

    def __init__(self, settings: Settings, *, blind: bool) -> None:
        """With `blind`, the adapter is not told a case's family and variant either."""
        self.settings = settings
        self.withheld = ("expected", "family", "variant") if blind else ("expected",)
        self.objection: str | None = None

    def greet(self, peer: Peer) -> JsonObject:
        peer.send(_message("hello"))
        message: JsonObject = peer.receive()
        hello = read_hello(message)
        if not isinstance(hello, Hello):
            raise peer.refuse(hello)
        self.objection = self.settings.objection_to(hello)
        return message

    def declines(self, hello: JsonObject, case: CaseRecord) -> str | None:
        return WRONG_SUT if self.objection else None

    def exchange(self, peer: Peer, case: CaseRecord) -> Iterator[Entry]:
        told = {name: value for name, value in case.scenario.items() if name not in self.withheld}
        peer.send(_message("case") | {"case": told})
        reply = peer.receive()
        if isinstance(reply, dict):
            yield from entries_of(reply)
        result = read_result(reply, case.id, told["evaluation_boundary"])
        if isinstance(result, str):
            raise peer.refuse(result)
