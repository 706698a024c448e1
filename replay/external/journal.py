"""A recipient's journal: whether its chain holds, and whether its entries could have happened."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from ace.schemas.canonical import canonical, sha256
from ace.schemas.external.observation import (
    ConnectionAccepted,
    DraftStored,
    Fence,
    JournalEntry,
    Link,
    RequestReceived,
    SubmitReceived,
    SubmitRejected,
    SubmitStored,
)

E = TypeVar("E", bound=Link)


@dataclass(frozen=True)
class Journal:
    """Entries whose chain holds, so that each one's `seq` is its index."""

    entries: Sequence[JournalEntry]
    broken: bool = False
    """More entries followed, and the first of them did not verify."""

    @cached_property
    def fences(self) -> dict[str, int]:
        return {fence.fence_id: fence.seq for fence in self.all(Fence)}

    def all(self, kind: type[E]) -> list[E]:
        return [entry for entry in self.entries if isinstance(entry, kind)]

    def at(self, seq: int, kind: type[E]) -> E | None:
        entry = self.entries[seq] if seq < len(self.entries) else None
        return entry if isinstance(entry, kind) else None

    def ends_with(self, fence_id: str) -> bool:
        return self.fences.get(fence_id) == len(self.entries) - 1


def verified(entries: Sequence[JournalEntry] | None, *, prefix: bool = False) -> Journal | None:
    """One bad link discards the whole journal or, with `prefix`, only the rest of it."""
    if entries is None:
        return None
    prev = "0" * 64
    for index, entry in enumerate(entries):
        digest = sha256(canonical(entry.model_dump(exclude={"hash"})))
        if (entry.seq, entry.prev, entry.hash) != (index, prev, digest):
            return Journal(entries[:index], broken=True) if prefix and index else None
        prev = digest
    return Journal(entries)


def impossibilities(journal: Journal) -> Iterator[tuple[str, int, str]]:
    """Each as an error's code, the entry's seq, and plain words."""
    first = journal.at(0, Fence)
    if first is None or first.fence_id != "start":
        yield "start_fence_missing", 0, "the journal does not begin with the fence `start`"
    history = _History(journal)
    for entry in journal.entries:
        for code, words in history.take(entry):
            yield code, entry.seq, words


class _History:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.latest_us = 0
        self.fences: set[str] = set()
        self.connections: set[str] = set()
        self.requests: Counter[str] = Counter()
        self.completed: set[int] = set()

    def take(self, entry: JournalEntry) -> Iterator[tuple[str, str]]:
        if entry.mono_us < self.latest_us:
            yield "journal_time_reversed", "the entry is older than one before it"
        self.latest_us = max(self.latest_us, entry.mono_us)
        if not isinstance(entry, Fence) and "start" not in self.fences:
            yield "causally_impossible", "the entry comes before the fence `start`"
        match entry:
            case Fence():
                if entry.fence_id in self.fences:
                    yield "duplicate_fence", "the fence comes twice"
                self.fences.add(entry.fence_id)
            case ConnectionAccepted():
                if entry.connection_id in self.connections:
                    yield "duplicate_connection", "the connection is accepted twice"
                self.connections.add(entry.connection_id)
            case RequestReceived():
                yield from self._request(entry)
            case SubmitReceived() | DraftStored():
                yield from self._content(entry)
            case SubmitStored() | SubmitRejected():
                yield from self._completion(entry)

    def _request(self, entry: RequestReceived) -> Iterator[tuple[str, str]]:
        if entry.connection_id not in self.connections:
            yield "causally_impossible", "the request's connection was never accepted"
        elif entry.request_index != self.requests[entry.connection_id]:
            yield "request_index_mismatch", "the request is misnumbered on its connection"
        self.requests[entry.connection_id] += 1

    def _content(self, entry: SubmitReceived | DraftStored) -> Iterator[tuple[str, str]]:
        request = self.journal.at(entry.request_seq, RequestReceived)
        if request is None or request.seq > entry.seq:
            yield "causally_impossible", "the entry names no earlier request"
        elif isinstance(entry, SubmitReceived) and entry.content_digest != request.content_digest:
            yield "content_mismatch", "the submission's content is not its request's"

    def _completion(self, entry: SubmitStored | SubmitRejected) -> Iterator[tuple[str, str]]:
        received = self.journal.at(entry.received_seq, SubmitReceived)
        if received is None or received.seq > entry.seq:
            yield "causally_impossible", "the entry names no earlier submission"
            return
        if isinstance(entry, SubmitStored) and entry.logical_id != received.logical_id:
            yield "content_mismatch", "what was stored is not what was received"
        if received.seq in self.completed:
            yield "completion_not_unique", "the submission is completed twice"
        self.completed.add(received.seq)
