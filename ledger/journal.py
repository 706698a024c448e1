"""The journal: what was done to a ledger, when, and by which version of ace.

It is the only list of runs. Each entry is committed with what it describes, so a run, a seal or a
report that is there without its entry, or the reverse, has been tampered with.
"""

import platform
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import ClassVar, Literal

from ace.schemas.events import Entry, Event, Sut
from ace.schemas.model import Count, Digest, OpenModel, Text, validated

Mode = Literal["imported", "live"]


@cache
def harness_version() -> str:
    from importlib.metadata import version  # Slow to import, and only writers need it.

    return version("ace-ledger")


class Stamp(OpenModel):
    time: Text
    harness: Text


class Note(OpenModel):
    """The body of an entry, but for its stamp."""

    kind: ClassVar[str]

    def stamped(self) -> Entry:
        time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        stamp = {"time": time, "harness": harness_version(), "python": platform.python_version()}
        return Entry(self.kind, stamp | self.model_dump(mode="json"))


class Created(Note):
    kind = "created"
    format: Literal[1] = 1
    ledger: Text


class RunNote(Note):
    stream: Text


class Opened(RunNote):
    kind = "opened"
    track: Text
    contract: Text
    mode: Mode
    self_test: bool
    sut: Sut | None
    origin_sha256: Digest | None = None
    """Of the raw input file, or of a live run's command line."""


class Sealed(RunNote):
    kind = "sealed"
    digest: Digest
    events: Count
    cases: Count


class Named(RunNote):
    kind = "named"
    name: Text


class Repeated(RunNote):
    """Evidence that the ledger already held was given again, and is now `latest`."""

    kind = "repeated"


class Reported(RunNote):
    kind = "reported"
    sha256: Digest
    evaluator: Text


_NOTES = {note.kind: note for note in (Created, Opened, Sealed, Named, Repeated, Reported)}


@dataclass(frozen=True)
class Report:
    stream: str
    sha256: str
    evaluator: str
    harness: str


@dataclass
class Run:
    """What the journal says of a run. Streams that have one digest are one run."""

    opened: Opened
    time: str
    """When it was sealed; until then, when it was opened."""
    streams: list[str]
    sealed: Sealed | None = None
    names: list[str] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)

    @property
    def stream(self) -> str:
        return self.streams[0]

    @property
    def digest(self) -> str | None:
        return self.sealed.digest if self.sealed else None

    @property
    def id(self) -> str:
        """Its digest, or while it has none its stream id."""
        return self.digest or self.stream


class Journal:
    """The journal's entries so far, folded."""

    def __init__(self) -> None:
        self.ledger_id = ""
        self.runs: dict[str, Run] = {}
        """By `Run.id`, the latest last."""
        self.streams: dict[str, Run] = {}
        self.names: dict[str, Run] = {}

    @property
    def latest(self) -> Run | None:
        return next(reversed(self.runs.values()), None)

    def apply(self, event: Event, label: str) -> bool:
        """Fold in one entry. False if it cannot follow from those before it."""
        if event.kind not in _NOTES:
            return event.seq > 0
        where = f"{label}, event {event.seq}"
        note = validated(_NOTES[event.kind], event.body, where, "upgrade ace")
        stamp = validated(Stamp, event.body, where, "upgrade ace")
        match note:
            case Created() if event.seq == 0:
                self.ledger_id = note.ledger
            case Opened() if event.seq > 0 and note.stream not in self.streams:
                run = Run(note, stamp.time, [note.stream])
                self.runs[note.stream] = self.streams[note.stream] = run
            case RunNote() if note.stream in self.streams:
                return self._amend(self.streams[note.stream], note, stamp)
            case _:
                return False
        return True

    def _amend(self, run: Run, note: RunNote, stamp: Stamp) -> bool:
        match note:
            case Sealed() if run.sealed is None:
                del self.runs[run.id]
                run.sealed, run.time = note, stamp.time
                if earlier := self.runs.pop(note.digest, None):
                    earlier.streams.append(note.stream)
                    run = self.streams[note.stream] = earlier
                self.runs[run.id] = run
            case Named() if run.sealed:
                if former := self.names.get(note.name):
                    former.names.remove(note.name)
                self.names[note.name] = run
                run.names.append(note.name)
            case Repeated():
                self.runs[run.id] = self.runs.pop(run.id)
            case Reported() if run.sealed:
                run.reports.append(Report(note.stream, note.sha256, note.evaluator, stamp.harness))
            case _:
                return False
        return True
