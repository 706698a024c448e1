"""The harness's side of `auto-adapter-0.2.0`.

An adapter that offers no conduct domain gets exactly upstream's messages.
"""

from collections.abc import Iterator

from ace.adapters.automotive.sessions import conduct_entries
from ace.adapters.driver import Conversation
from ace.adapters.process import ExchangeFailed, Peer
from ace.schemas import events
from ace.schemas.automotive import exchange
from ace.schemas.automotive.cases import Fixture
from ace.schemas.automotive.conduct_cases import CONDUCT_DOMAINS
from ace.schemas.automotive.conduct_messages import NOT_OFFERED
from ace.schemas.automotive.corpora import parse_case
from ace.schemas.automotive.exchange import Breach
from ace.schemas.automotive.replies import PROTOCOL
from ace.schemas.canonical import JsonObject
from ace.schemas.events import CaseRecord, Entry

_LONGEST_RAW_LINE = events.MAX_EVENT_BYTES // 2
"""A line up to this long fits in one event as base64."""


def _message(kind: str) -> JsonObject:
    return {"type": kind, "protocol_version": PROTOCOL}


class AutomotiveConversation(Conversation):
    farewell = _message("shutdown")
    ends_in_silence = True

    def greet(self, peer: Peer) -> JsonObject:
        peer.send(_message("hello"))
        try:
            return exchange.hello_body(exchange.read_line(peer.receive_line()))
        except Breach as breach:
            raise self._dismissed(peer, breach) from None

    def declines(self, hello: JsonObject, case: CaseRecord) -> str | None:
        domain = case.scenario["domain"]
        if domain in CONDUCT_DOMAINS and domain not in exchange.recorded_hello(hello).offered:
            return NOT_OFFERED
        return None

    def exchange(self, peer: Peer, case: CaseRecord) -> Iterator[Entry]:
        fixture = parse_case(case.scenario, f"case {case.id}")
        try:
            if isinstance(fixture, Fixture):
                yield from _whole_case(peer, fixture)
            else:
                yield from conduct_entries(peer, fixture)
        except Breach as breach:
            # The failure event keeps only the start of a line.
            if events.EXCERPT_BYTES < len(peer.line) <= _LONGEST_RAW_LINE:
                yield Entry(exchange.RAW_LINE, exchange.raw_body(peer.line))
            raise self._dismissed(peer, breach) from None

    def _dismissed(self, peer: Peer, breach: Breach) -> ExchangeFailed:
        """An adapter that broke the protocol is still told to shut down, and given time to."""
        peer.finish(self.farewell, self.grace_seconds)
        aside = f"the line starts {peer.line[:80].decode(errors='replace')!r}"
        return ExchangeFailed("protocol_error", str(breach), peer.line, aside)


def _whole_case(peer: Peer, fixture: Fixture) -> Iterator[Entry]:
    peer.send(_message("case") | {"case": fixture.view()})
    line = exchange.read_line(peer.receive_line())
    exchange.case_result(line, fixture)
    return exchange.result_entries(line)
