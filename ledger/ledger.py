"""A ledger: runs, their reports, and the journal that lists them."""

import logging
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Self

from sqlalchemy import Connection, insert

from ace.ledger import store
from ace.ledger.chain import Block, Chain, draft
from ace.ledger.database import Database
from ace.ledger.engines import ReadOnly
from ace.ledger.journal import Created, Journal, Named, Note, Repeated, Report, Reported, Run
from ace.ledger.runs import StoredRun
from ace.ledger.spans import Span, broken, check
from ace.ledger.tables import JOURNAL, blocks
from ace.schemas.canonical import sha256
from ace.schemas.errors import AceError, Tampered

log = logging.getLogger(__name__)


class Ledger:
    """Safe to share between threads, and to send to another process, which opens it anew."""

    def __init__(self, location: str | Path, *, throwaway: bool = False) -> None:
        self.throwaway = throwaway
        self.database = Database(location, self._found)
        self.name = self.database.backend.name
        self._journal = Journal()
        self._read_to = Chain()
        self._folding = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def __reduce__(self) -> tuple[type["Ledger"], tuple[str]]:
        return Ledger, (self.database.backend.location,)

    def journal(self) -> Journal:
        """Verified, and up to date. Empty where there is no ledger yet."""
        return self.existing_journal() if self.database.exists() else self._journal

    def existing_journal(self) -> Journal:
        """The same, but a refusal where there is no ledger."""
        return self._catch_up(self.database.read)

    def journal_within(self, connection: Connection) -> Journal:
        """The journal, which nobody else can add to until this transaction ends."""
        self.database.backend.lock(connection, JOURNAL)
        return self._catch_up(lambda query: query(connection))

    def check(self) -> None:
        """Raise `Tampered` if the database's own structure is damaged, whatever its rows say."""
        self.database.read(self.database.backend.check)

    def journal_blocks(self) -> Iterator[bytes]:
        return store.unpack(f"{self.name}: the journal", store.rows(self.database.read, JOURNAL))

    def stored(self, run: Run, stream: str | None = None) -> StoredRun:
        label = f"{self.name}: run {run.id[:12]}"

        def read() -> Iterator[bytes]:
            yield from store.unpack(label, store.rows(self.database.read, stream or run.stream))
            self._require_kept(run, stream or run.stream)

        keep = partial(self._keep_report, run)
        return StoredRun(label, run.digest, read, self._cited, keep, run.how_to_finish)

    def report(self, run: Run, report: Report) -> bytes:
        label = self.stored(run).label
        try:
            return self.database.read(
                lambda connection: store.get_report(connection, report.stream, report.sha256, label)
            )
        except Tampered:
            self._require_kept(run, report.stream)
            raise

    def _require_kept(self, run: Run, stream: str) -> None:
        """Rows that another writer has just erased are not damage."""
        if stream not in self.journal().streams:
            problem = f"{self.name}: run {run.id[:12]} was forgotten while it was being read"
            raise AceError(problem, "repeat the command to go on without it")

    def append(
        self,
        stream: str,
        new: Sequence[Block],
        opening: Sequence[Note],
        sealing: Sequence[Note] = (),
    ) -> None:
        """Commit the blocks that the stream lacks; finding the same ones there is success.

        The `opening` notes are committed with the stream's first block, and `sealing` with the
        last of `new`, by whichever writer inserts those.
        """

        def work(connection: Connection) -> None:
            if added := store.append_missing(connection, stream, new):
                self.note(connection, [*(opening if added[0].seq == 0 else ()), *sealing])

        self.database.write(stream, work)

    def bring_forward(self, digest: str, name: str | None) -> None:
        """Make a sealed run `latest`, and the holder of `name`."""

        def notes(journal: Journal) -> list[Note]:
            run = journal.runs.get(digest)
            if run is None:
                raise self.lacks(digest)
            needed: list[Note] = [] if journal.latest is run else [Repeated(stream=run.stream)]
            if name is not None and name not in run.names:
                needed.append(Named(stream=run.stream, name=name))
            return needed

        self.amend(notes)

    def add_report(
        self, digest: str, evaluator: str, report: bytes, made_by: str | None = None
    ) -> None:
        """Store a report, unless its run has it already or was forgotten meanwhile."""
        key = sha256(report)

        def notes(journal: Journal) -> list[Note]:
            run = journal.runs.get(digest)
            if run is None or not run.sealed or any(known.sha256 == key for known in run.reports):
                return []
            return [Reported(stream=run.stream, sha256=key, evaluator=evaluator, made_by=made_by)]

        def put(connection: Connection, journal: Journal) -> None:
            store.put_report(connection, journal.runs[digest].stream, report)

        self.amend(notes, put)

    def amend(
        self,
        notes: Callable[[Journal], Sequence[Note]],
        change: Callable[[Connection, Journal], None] | None = None,
    ) -> None:
        """Commit the notes that the journal still needs, if any, with the change they describe."""

        def work(connection: Connection) -> None:
            journal = self.journal_within(connection)
            if needed := notes(journal):
                self.note(connection, needed)
                if change:
                    change(connection, journal)

        if notes(self.journal()):
            self.database.write(JOURNAL, work)

    def note(self, connection: Connection, notes: Sequence[Note]) -> None:
        """Add to the journal, within a write transaction."""
        if not notes:
            return
        self.database.backend.lock(connection, JOURNAL)
        chain = store.tip(connection, JOURNAL)
        for entry in (note.stamped() for note in notes):
            block, _ = chain.link([draft(None, entry)])
            index = {"kind": entry.kind, "about": entry.body.get("stream")}
            connection.execute(insert(blocks), store.row_of(JOURNAL, block) | index)

    def sealed(self, digest: str) -> Run:
        run = self.journal().runs.get(digest)
        if run is None or run.digest is None:
            raise self.lacks(digest)
        return run

    def lacks(self, digest: str) -> AceError:
        gone = self._journal.forgotten.get(digest) or f"run {digest[:12]} is not in the ledger"
        return AceError(f"{self.name}: {gone}", "restore it from an archive, or record it again")

    def _found(self, connection: Connection) -> None:
        self.note(connection, [Created(ledger=secrets.token_hex(16))])

    def _catch_up(self, read: store.Reader) -> Journal:
        label = f"{self.name}: the journal"
        with self._folding:
            for row in store.rows(read, JOURNAL, self._read_to.seq):
                seq, prev = self._read_to.seq, self._read_to.head
                [found] = [
                    check(Span(label, seq, prev, data)).events()
                    for data in store.unpack(label, iter([row]), seq)
                ]
                event = found[0]
                indexed = (row.events, row.kind, row.about) == (
                    1,
                    event.kind,
                    event.body.get("stream"),
                )
                if not (indexed and self._journal.apply(event, label)):
                    raise broken(label, seq, "the entry does not fit the ledger")
                self._read_to = Chain(seq + 1, event.hash)
            if not self._journal.ledger_id:
                raise broken(label, 0, "it is missing")
            return self._journal

    def _cited(self, digest: str) -> StoredRun:
        return self.stored(self.sealed(digest))

    def _keep_report(self, run: Run, evaluator: str, report: bytes) -> None:
        try:
            self.add_report(run.id, evaluator, report)
        except ReadOnly:
            log.warning("%s is read-only, so this report was not stored in it", self.name)
