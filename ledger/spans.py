"""Checking stored bytes. Nothing else turns bytes into events.

A span is a stretch of whole blocks that knows the `seq` and `prev` that it must begin with, so
spans can be checked in any process. A span that passes has these properties: each line is the
RFC 8785 form of an event within the limits; each follows from the hash of the one before; and its
cases are framed. What holds across spans is left to `runs.Walk`.

Every stored event passes through here, so the checks run over whole columns at once, and only a
span that fails is gone through line by line to name the event.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

import orjson

from ace.ledger.chain import GENESIS
from ace.ledger.merkle import Subtree, leaf_hash, subtrees
from ace.schemas import events
from ace.schemas.canonical import Json, canonical, surely_canonical
from ace.schemas.errors import AceError, Tampered
from ace.schemas.events import Case, Event
from ace.schemas.ijson import MAX_DEPTH, too_deep

SPAN_BYTES = 64 << 10
"""Small enough that its parsed events stay in the processor's cache."""

_MEMBERS = itemgetter("seq", "kind", "case", "body", "prev")
_NOTABLE = events.FRAMING | {events.CITATION}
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


class _Columns(NamedTuple):
    seqs: Sequence[int]
    kinds: Sequence[str]
    cases: Sequence[str | None]
    bodies: Sequence[Json]
    prevs: Sequence[str]


@dataclass(frozen=True)
class Checked:
    frame: Frame
    _columns: _Columns
    _hashes: list[str]
    _bounds: list[tuple[int, int]]
    """Where in the span each case is opened and closed."""

    def events(self) -> list[Event]:
        rows = zip(*self._columns[:4], self._hashes, strict=True)
        return list(map(tuple.__new__, repeat(Event), rows))

    def items(self) -> Iterator[Case | Event]:
        """Its cases, and the events between them."""
        found, after = self.events(), 0
        for (start, end), (_, case) in zip(self._bounds, self.frame.cases, strict=True):
            yield from found[after:start]
            scenario, not_run = found[start].body["scenario"], found[end].body.get("not_run")
            yield Case(case, scenario, found[start + 1 : end], not_run)
            after = end + 1
        yield from found[after:]


def check(span: Span) -> Checked:
    lines = span.data.split(b"\n")
    if lines.pop() or not lines:
        raise broken(span.label, span.seq + len(lines), "the line is cut off")
    columns = _parse(lines)
    if columns is None:
        index = next(index for index, line in enumerate(lines) if _parse([line]) is None)
        raise broken(span.label, span.seq + index, "the line is not a canonical event")
    leaves = [sha256(b"\x00" + line).digest() for line in lines]
    hashes = list(map(bytes.hex, leaves))
    _check_links(span, columns, hashes)
    bounds, outside, cites = _check_framing(span, columns, lines)
    seqs, kinds, cases, bodies, _ = columns
    frame = Frame(
        events=len(lines),
        head=hashes[-1],
        subtrees=subtrees(span.seq, leaves),
        cases=[(seqs[start], cases[start] or "") for start, _ in bounds],
        asides=[Event(seqs[at], kinds[at], None, bodies[at], hashes[at]) for at in outside],
        cites=cites,
    )
    return Checked(frame, columns, hashes, bounds)


def frame_of(span: Span) -> Frame:
    return check(span).frame


def _parse(lines: list[bytes]) -> _Columns | None:
    """None unless every line is an event, canonical and within the limits."""
    try:
        values = list(map(orjson.loads, lines))
        columns = _Columns(*zip(*map(_MEMBERS, values), strict=True))
        if not surely_canonical(values, b"[" + b",".join(lines) + b"]") and (
            list(map(canonical, values)) != lines
        ):
            return None
    except (ValueError, LookupError, TypeError, AceError):
        return None
    for line, value in zip(lines, values, strict=True):
        # A line must be long to be deep, and must open many brackets.
        if len(line) > 2 * MAX_DEPTH and (
            len(line) > events.MAX_EVENT_BYTES
            or (line.count(b"[") + line.count(b"{") > MAX_DEPTH and too_deep(value))
        ):
            return None
    types = [set(map(type, column)) for column in (columns.seqs, columns.kinds, columns.bodies)]
    return columns if types == [{int}, {str}, {dict}] and set(map(len, values)) == {5} else None


def _check_links(span: Span, columns: _Columns, hashes: list[str]) -> None:
    seqs, prevs = tuple(range(span.seq, span.seq + len(hashes))), (span.prev, *hashes[:-1])
    if columns.seqs == seqs and columns.prevs == prevs:
        return
    for index, seq in enumerate(seqs):
        if columns.seqs[index] != seq:
            problem = f"it is missing, and event {columns.seqs[index]} stands there"
            raise broken(span.label, seq, problem)
        if columns.prevs[index] != prevs[index]:
            # If the next link is broken too, this line changed; if not, the one before did.
            following = slice(index + 1, index + 2)
            if seq == 0 or columns.prevs[following] != prevs[following]:
                raise broken(span.label, seq, "its link to the event before has changed")
            raise broken(span.label, seq - 1, f"its hash is not the one that event {seq} holds")


def _check_framing(
    span: Span, columns: _Columns, lines: list[bytes]
) -> tuple[list[tuple[int, int]], list[int], list[str]]:
    """The bounds of each case, the place of each event outside one, and the cited digests."""
    _, kinds, cases, bodies, _ = columns
    bounds: list[tuple[int, int]] = []
    outside: list[int] = []
    cites: list[str] = []

    def refuse(index: int, problem: str) -> Tampered:
        return broken(span.label, span.seq + index, problem)

    start = 0
    while start < len(kinds):
        case = cases[start]
        if case is None and kinds[start] not in (events.CASE_OPENED, events.CASE_CLOSED):
            outside.append(start)
            start += 1
            continue
        opens = kinds[start] == events.CASE_OPENED and type(bodies[start].get("scenario")) is dict
        if not (opens and case and type(case) is str):
            raise refuse(start, "it belongs to no open case")
        try:
            end = kinds.index(events.CASE_CLOSED, start)
        except ValueError:
            raise refuse(len(kinds), f"the case {case} is cut off here") from None
        whole = cases[start : end + 1].count(case) == end + 1 - start
        if not (whole and _NOTABLE.isdisjoint(kinds[start + 1 : end])):
            for index in range(start + 1, end + 1):
                if cases[index] != case or (index < end and kinds[index] in events.FRAMING):
                    raise refuse(index, f"it stands inside the case {case}")
                if kinds[index] == events.CITATION:
                    if not all(type(bodies[index].get(key)) is str for key in ("role", "run")):
                        raise refuse(index, "the citation names no run")
                    cites.append(bodies[index]["run"])
        if type(bodies[end].get("not_run", "")) is not str:
            raise refuse(end, "the case is not closed properly")
        if sum(map(len, lines[start : end + 1])) > events.MAX_CASE_BYTES:
            raise refuse(end, "the case is larger than the format allows")
        bounds.append((start, end))
        start = end + 1
    return bounds, outside, cites
