"""The journal's rows, as events that are checked against the chain and against their columns."""

from collections.abc import Iterable, Iterator
from itertools import islice

import orjson

from ace.ledger.journal import unfitting
from ace.ledger.spans import NOT_AS_STORED, Span, broken, check
from ace.ledger.store import Row, lines_in
from ace.schemas.events import Event

_TOGETHER = 256


def following(label: str, found: Iterable[Row], seq: int, prev: str) -> Iterator[Event]:
    """Consecutive entries, of which the first must have this `seq` and `prev`."""
    found = iter(found)
    while rows := list(islice(found, _TOGETHER)):
        lines = [lines_in(label, at, row[-1]) for at, row in enumerate(rows, seq)]
        events = check(Span(label, seq, prev, lines)).frame.asides
        if len(events) != len(rows):
            raise unfitting(label, seq)
        for (_, first, count, head, kind, about, _), event in zip(rows, events, strict=True):
            if (first, count, head) != (event.seq, 1, event.hash):
                raise broken(label, event.seq, NOT_AS_STORED)
            if kind != event.kind or about != event.body.get("stream"):
                raise unfitting(label, event.seq)
            yield event
        seq, prev = events[-1].seq + 1, events[-1].hash


def alone(label: str, row: Row) -> Event:
    """One entry, taking its word for the hash of the one before."""
    try:
        prev = orjson.loads(lines_in(label, row[1], row[-1]))["prev"]
    except (ValueError, LookupError, TypeError):
        raise unfitting(label, row[1]) from None
    return next(following(label, [row], row[1], prev))
