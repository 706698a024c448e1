"""A sealed run with its reports and its provenance, wherever it is kept.

Archiving, restoring, auditing and diffing take these, so each is written once for ledgers,
archives and bundles.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from ace.ledger.attestation import JournalRecord, ReportRecord, RunRecord
from ace.ledger.journal import Journal, Run
from ace.ledger.ledger import Ledger
from ace.ledger.recordings import sealed_so_far
from ace.ledger.runs import StoredRun
from ace.schemas.errors import AceError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Kept:
    record: RunRecord
    stored: StoredRun
    report: Callable[[str], bytes]
    """The stored report that has this SHA-256, checked against it."""
    cited: Callable[[str], "Kept"]
    signer: str | None = None
    """The trusted key that signed the archive that holds it."""


@dataclass(frozen=True)
class KeptJournal:
    record: JournalRecord
    lines: Callable[[], Iterator[bytes]]


def from_ledger(ledger: Ledger, run: Run) -> Kept:
    run, stored = sealed_so_far(ledger, run) if run.is_open else (run, ledger.stored(run))
    if run.sealed is None:
        problem = f"{ledger.name}: run {run.id[:12]} is interrupted"
        raise AceError(problem, run.how_to_finish)
    reports = {report.sha256: report for report in run.reports}
    record = RunRecord(
        digest=run.sealed.digest,
        events=run.sealed.events,
        cases=run.sealed.cases,
        track=run.opened.track,
        contract=run.opened.contract,
        sut=run.opened.sut,
        self_test=run.opened.self_test,
        mode=run.opened.mode,
        sealed=run.time,
        names=sorted(run.names),
        origin=list(run.origin),
        reports=[
            ReportRecord(sha256=report.sha256, evaluator=report.evaluator, harness=report.harness)
            for report in reports.values()
        ],
    )
    return Kept(
        record,
        stored,
        lambda sha256: ledger.report(run, reports[sha256]),
        lambda digest: from_ledger(ledger, ledger.sealed(digest)),
    )


def journal_record(journal: Journal) -> JournalRecord:
    size = journal.size
    return JournalRecord(ledger=journal.ledger_id, events=size, root=journal.root(size).hex())


def whole_ledger(ledger: Ledger) -> tuple[list[Kept], KeptJournal]:
    """Its sealed runs, recordings and journal as of one moment, whatever is appended later."""
    journal = ledger.existing_journal()
    record = journal_record(journal)
    runs = list(journal.runs.values())
    for run in runs:
        if not (run.sealed or run.is_open):
            log.warning("run %s is interrupted, and is left out", run.id[:12])
    kept = [from_ledger(ledger, run) for run in runs if run.sealed or run.is_open]
    return kept, KeptJournal(record, lambda: islice(ledger.journal_lines(), record.events))
