"""Checking stored bytes. Nothing else turns bytes into events.

A span is a stretch of whole blocks that knows the `seq` and `prev` that it must begin with, so
spans can be checked in any process. A span that passes has these properties: each line is the
RFC 8785 form of an event within the limits; each follows from the hash of the one before; and its
cases are framed. What holds across spans is left to `runs.Walk`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from ace.ledger.chain import GENESIS
from ace.ledger.merkle import Subtree, leaf_hash, subtrees
from ace.schemas import events
from ace.schemas.canonical import Json, canonical
from ace.schemas.errors import AceError, Tampered
from ace.schemas.events import Case, Event
from ace.schemas.ijson import MAX_DEPTH, too_deep

SPAN_BYTES = 256 << 10

_KEYS = {"body", "case", "kind", "prev", "seq"}
_REMEDY = "restore it from an archive or a backup"


def broken(label: str, seq: int, problem: str) -> Tampered:
    return Tampered(f"{label}, event {seq}: {problem}", _REMEDY)


class Span(NamedTuple):
    label: str
    """Names the stream in messages."""
    seq: int
    prev: str
    data: bytes


def last_hash(data: bytes) -> str:
    """The hash of the last of some lines."""
    return leaf_hash(data[data.rfind(b"\n", 0, -1) + 1 : -1]).hex()


def spans_of(
    label: str, blocks: Iterable[bytes], seq: int = 0, prev: str = GENESIS
) -> Iterator[Span]:
    """Group blocks. A stream's first block is a span alone, so that it can be read at once."""
    pending: list[bytes] = []
    size = 0
    try:
        for block in blocks:
            pending.append(block)
            size += len(block)
            if size >= SPAN_BYTES or seq == 0:
                data = b"".join(pending)
                pending, size = [], 0
                yield Span(label, seq, prev, data)
                seq, prev = seq + data.count(b"\n"), last_hash(data)
    except Tampered:
        # What came before the damage is checked first, since that may name the very event.
        if pending:
            yield Span(label, seq, prev, b"".join(pending))
        raise
    if pending:
        yield Span(label, seq, prev, b"".join(pending))


class Frame(NamedTuple):
    """What the rest of the run needs to know of a checked span."""

    events: int
    head: str
    subtrees: list[Subtree]
    cases: list[tuple[int, str]]
    """The `seq` and id of each case."""
    asides: list[Event]
    """The events outside any case, the run's opening and seal among them."""
    cites: list[str]


@dataclass(frozen=True)
class Checked:
    frame: Frame
    _values: list[Json]
    _hashes: list[bytes]

    def events(self) -> list[Event]:
        return [
            Event(value["seq"], value["kind"], value["case"], value["body"], digest.hex())
            for value, digest in zip(self._values, self._hashes, strict=True)
        ]

    def items(self) -> Iterator[Case | Event]:
        """Its cases, and the events between them."""
        found, start = self.events(), 0
        for index, event in enumerate(found):
            if event.case is None:
                yield event
            elif event.kind == events.CASE_OPENED:
                start = index
            elif event.kind == events.CASE_CLOSED:
                scenario, inner = found[start].body["scenario"], found[start + 1 : index]
                yield Case(event.case, scenario, inner, event.body.get("not_run"))


def check(span: Span) -> Checked:
    lines = span.data.split(b"\n")
    if lines.pop() or not lines:
        raise broken(span.label, span.seq + len(lines), "the line is cut off")
    hashes = [leaf_hash(line) for line in lines]
    values = [_parse(span, seq, line) for seq, line in enumerate(lines, span.seq)]
    _check_links(span, values, hashes)
    return Checked(_frame(span, lines, values, hashes), values, hashes)


def _parse(span: Span, seq: int, line: bytes) -> Json:
    try:
        value = orjson.loads(line)
        if (
            value.keys() == _KEYS
            and type(value["body"]) is dict
            and type(value["kind"]) is str
            and type(value["seq"]) is int
            and len(line) <= events.MAX_EVENT_BYTES
            and not (len(line) > 2 * MAX_DEPTH and too_deep(value))
            and canonical(value) == line
        ):
            return value
    except (ValueError, AttributeError, AceError):
        pass
    raise broken(span.label, seq, "the line is not a canonical event")


def _check_links(span: Span, values: list[Json], hashes: list[bytes]) -> None:
    prevs = [span.prev, *(digest.hex() for digest in hashes)]
    for index, value in enumerate(values):
        seq = span.seq + index
        if value["seq"] != seq:
            raise broken(span.label, seq, f"it is missing, and event {value['seq']} stands there")
        if value["prev"] != prevs[index]:
            # If the next link is broken too, this line changed; if not, the one before did.
            if seq == 0 or (values[index + 1 :] and values[index + 1]["prev"] != prevs[index + 1]):
                raise broken(span.label, seq, "its link to the event before has changed")
            raise broken(span.label, seq - 1, f"its hash is not the one that event {seq} holds")


def _frame(span: Span, lines: list[bytes], values: list[Json], hashes: list[bytes]) -> Frame:
    cases: list[tuple[int, str]] = []
    asides: list[Event] = []
    cites: list[str] = []
    current, start = None, 0
    for index, value in enumerate(values):
        kind, case, seq = value["kind"], value["case"], span.seq + index
        if current is not None:
            if case != current or (kind in events.FRAMING and kind != events.CASE_CLOSED):
                raise broken(span.label, seq, f"it stands inside the case {current}")
            if kind == events.CITATION:
                if not all(type(value["body"].get(key)) is str for key in ("role", "run")):
                    raise broken(span.label, seq, "the citation names no run")
                cites.append(value["body"]["run"])
            elif kind == events.CASE_CLOSED:
                if type(value["body"].get("not_run", "")) is not str:
                    raise broken(span.label, seq, "the case is not closed properly")
                if sum(map(len, lines[start : index + 1])) > events.MAX_CASE_BYTES:
                    raise broken(span.label, seq, "the case is larger than the format allows")
                current = None
        elif case is None and kind not in (events.CASE_OPENED, events.CASE_CLOSED):
            asides.append(Event(seq, kind, None, value["body"], hashes[index].hex()))
        elif _opens_case(value):
            current, start = case, index
            cases.append((seq, case))
        else:
            raise broken(span.label, seq, "it belongs to no open case")
    if current is not None:
        raise broken(span.label, span.seq + len(values), f"the case {current} is cut off here")
    return Frame(len(values), hashes[-1].hex(), subtrees(span.seq, hashes), cases, asides, cites)


def _opens_case(value: Json) -> bool:
    named = type(value["case"]) is str and value["case"] != ""
    has_scenario = type(value["body"].get("scenario")) is dict
    return value["kind"] == events.CASE_OPENED and named and has_scenario
