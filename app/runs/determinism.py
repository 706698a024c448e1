"""Where two recordings of one adapter part ways."""

from dataclasses import dataclass

from ace.ledger.ledger import Ledger
from ace.schemas.canonical import JsonObject, canonical
from ace.schemas.events import Event

_SHOWN = 300


@dataclass(frozen=True)
class Difference:
    runs: tuple[str, str]
    events: tuple[Event, Event]

    def lines(self) -> list[str]:
        first = self.events[0]
        place = f"event {first.seq}" + (f", in the case {first.case}" if first.case else "")
        return [
            f"the two recordings first differ at {place}; remove what varies from the adapter",
            *(
                f"  run {run[:12]}: {event.kind} {canonical(event.body).decode()[:_SHOWN]}"
                for run, event in zip(self.runs, self.events, strict=True)
            ),
        ]

    def dump(self) -> JsonObject:
        first = self.events[0]
        events = [{"kind": event.kind, "body": event.body} for event in self.events]
        return {"seq": first.seq, "case": first.case, "events": events}


def first_difference(ledger: Ledger, first: str, second: str) -> Difference:
    """Of two sealed runs with different digests. Neither can be the other's prefix."""
    one, other = (ledger.stored(ledger.sealed(digest)).events() for digest in (first, second))
    pairs = zip(one, other, strict=False)
    return Difference((first, second), next(it for it in pairs if it[0].hash != it[1].hash))
