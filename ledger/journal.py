"""The journal: what was done to a ledger, when, and by which version of ace.

It is the only list of runs. Each entry is committed with what it describes, so a run, a seal or a
report that is there without its entry, or the reverse, has been tampered with.
"""

import platform
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import ClassVar, Literal

from pydantic import Field

from ace.ledger.merkle import Tree
from ace.schemas.events import RECORDING, Entry, Event, Sut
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
    made_by: Text | None = None
    """For a restored report, the version of ace that made it."""


class Restored(RunNote):
    """The run that was just sealed came from an archive."""

    kind = "restored"
    sealed: Text | None
    """When it was first sealed."""
    signer: Text
    origin: list[Text] = Field(default_factory=list)
    """Who had signed it before that, as `signer` states."""


class Forgotten(RunNote):
    """While this is a stream's last entry, the database lets its rows be deleted."""

    kind = "forgotten"
    digest: Digest | None
    reason: Text
    asked: Text | None = None
    """How the user named the run. An entry that has this is unfinished until it is scrubbed."""


class Scrubbed(Note):
    """The files hold nothing of what the first `entries` entries say was forgotten."""

    kind = "scrubbed"
    entries: Count


_NOTES = {
    note.kind: note
    for note in (Created, Opened, Sealed, Named, Repeated, Reported, Restored, Forgotten, Scrubbed)
}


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
    origin: list[str] = field(default_factory=list)
    """The signers of the archives that it came through, the first one first."""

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

    @property
    def recording(self) -> str | None:
        """The name that recorders write under, if this is a recording."""
        sut = self.opened.sut
        return sut.name if sut and self.opened.contract == RECORDING else None

    @property
    def is_open(self) -> bool:
        """A recording that takes further facts. One that came from an archive does not."""
        return bool(self.recording) and len(self.stream) < 64

    @property
    def how_to_finish(self) -> str:
        """A stream that is appended whole has its digest as its id, even if it was once live."""
        if self.is_open:
            return f"it is a recording, which `ace check --recording {self.recording}` judges"
        if len(self.stream) == 64:
            return "repeat the import or the restore that began it"
        return f"repeat its command with --resume {self.stream[:12]}"


@dataclass(frozen=True)
class Erased:
    """What is left of a forgotten run."""

    run: str
    """Its digest, or if it had none its stream id."""
    names: tuple[str, ...]
    time: str
    reason: str

    def __str__(self) -> str:
        return f"run {self.run[:12]} was forgotten on {self.time[:10]} ({self.reason})"


@dataclass(frozen=True)
class Erasure:
    """One `forget`."""

    seq: int
    asked: str
    erased: Erased


class Journal:
    """The journal's entries so far, folded."""

    def __init__(self) -> None:
        self.ledger_id = ""
        self.runs: dict[str, Run] = {}
        """By `Run.id`, the latest last."""
        self.streams: dict[str, Run] = {}
        self.names: dict[str, Run] = {}
        self.forgotten: dict[str, Erased] = {}
        """By `Run.id`, until the same run is recorded or restored again."""
        self.unfinished: list[Erasure] = []
        """Those whose bytes may still be in the files."""
        self.last_erasure: Erasure | None = None
        """Until `latest` or a name is given to a run."""
        self._hashes: list[bytes] = []

    @property
    def size(self) -> int:
        return len(self._hashes)

    def root(self, size: int) -> bytes:
        """The Merkle root of the first `size` entries."""
        tree = Tree()
        tree.extend(self._hashes[:size])
        return tree.root()

    @property
    def latest(self) -> Run | None:
        return next(reversed(self.runs.values()), None)

    def erased(self, text: str) -> Erased | None:
        """The run last forgotten that had this name, or whose id began with it."""
        for gone in reversed(self.forgotten.values()):
            if text in gone.names or (text and gone.run.startswith(text)):
                return gone
        return None

    def apply(self, event: Event, label: str) -> bool:
        """Fold in one entry. False if it cannot follow from those before it."""
        if fits := self._fold(event, label):
            self._hashes.append(bytes.fromhex(event.hash))
        return fits

    def _fold(self, event: Event, label: str) -> bool:
        if event.kind not in _NOTES:
            return event.seq > 0
        where = f"{label}, event {event.seq}"
        note = validated(_NOTES[event.kind], event.body, where, "upgrade ace")
        stamp = validated(Stamp, event.body, where, "upgrade ace")
        if isinstance(note, Opened | Sealed | Repeated | Named):
            self.last_erasure = None
        match note:
            case Created() if event.seq == 0:
                self.ledger_id = note.ledger
            case Scrubbed() if event.seq > 0:
                self.unfinished = [one for one in self.unfinished if one.seq >= note.entries]
            case Opened() if event.seq > 0 and note.stream not in self.streams:
                self.streams[note.stream] = Run(note, stamp.time, [note.stream])
                self.runs.setdefault(note.stream, self.streams[note.stream])
            case RunNote() if note.stream in self.streams:
                return self._amend(self.streams[note.stream], note, stamp)
            case _:
                return False
        return True

    def _amend(self, run: Run, note: RunNote, stamp: Stamp) -> bool:
        match note:
            case Sealed() if run.sealed is None:
                self._unlist(run)
                run.sealed, run.time = note, stamp.time
                # An interrupted import has this digest as its id. It stays a stream of its own.
                if (earlier := self.runs.pop(note.digest, None)) and earlier.sealed:
                    earlier.streams.append(note.stream)
                    run = self.streams[note.stream] = earlier
                self.runs[run.id] = run
                self.forgotten.pop(run.id, None)
            case Named() if run.sealed and self.runs.get(run.id) is run:
                if former := self.names.get(note.name):
                    former.names.remove(note.name)
                self.names[note.name] = run
                run.names.append(note.name)
            case Repeated() if run.id in self.runs:
                self.runs[run.id] = self.runs.pop(run.id)
            case Reported() if run.sealed:
                harness = note.made_by or stamp.harness
                run.reports.append(Report(note.stream, note.sha256, note.evaluator, harness))
            case Restored() if run.sealed:
                run.time, run.origin = note.sealed or run.time, [*note.origin, note.signer]
            case Forgotten() if note.digest == run.digest:
                del self.streams[note.stream]
                if self._unlist(run):
                    erased = Erased(run.id, tuple(run.names), stamp.time, note.reason)
                    self.forgotten[run.id] = erased
                    if note.asked:
                        self.last_erasure = Erasure(self.size, note.asked, erased)
                        self.unfinished.append(self.last_erasure)
                    for name in run.names:
                        del self.names[name]
            case _:
                return False
        return True

    def _unlist(self, run: Run) -> bool:
        listed = self.runs.get(run.id) is run
        if listed:
            del self.runs[run.id]
        return listed
