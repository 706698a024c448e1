"""Checking a whole ledger: every stream, every report, and that the journal accounts for each."""

from dataclasses import dataclass, field

from ace.ledger import store
from ace.ledger.journal import Run
from ace.ledger.ledger import Ledger
from ace.ledger.spans import broken
from ace.ledger.tables import JOURNAL
from ace.schemas.errors import Tampered


@dataclass
class Verification:
    runs: list[str] = field(default_factory=list)
    """The digests of the sealed runs that are intact."""
    interrupted: list[str] = field(default_factory=list)
    """The stream ids of the runs that are intact as far as they go."""
    events: int = 0
    reports: int = 0
    problems: list[str] = field(default_factory=list)


def verify_ledger(ledger: Ledger) -> Verification:
    found = Verification()
    try:
        # Rows are listed before the journal is read, so that what other writers add meanwhile
        # is never taken for something that the journal does not know.
        streams = ledger.database.read(store.streams)
        reports = ledger.database.read(store.report_keys)
        journal = ledger.journal()
    except Tampered as error:
        found.problems.append(str(error))
        return found
    runs = list(journal.runs.values())
    noted = {(report.stream, report.sha256) for run in runs for report in run.reports}
    strays = [
        f"run {str(stream)[:12]}, event 0" for stream in streams - {JOURNAL, *journal.streams}
    ]
    strays += [f"run {str(run)[:12]}, report {str(report)[:12]}" for run, report in reports - noted]
    for stray in sorted(strays):
        found.problems.append(f"{ledger.name}: {stray}: the journal has no entry for it")
    for run in runs:
        try:
            _verify_run(ledger, run, found)
        except Tampered as error:
            found.problems.append(str(error))
    return found


def _verify_run(ledger: Ledger, run: Run, found: Verification) -> None:
    for stream in list(run.streams):
        stored = ledger.stored(run, stream)
        walk = stored.verify()
        if walk.sealed and ledger.journal().streams[stream].digest != walk.digest:
            raise broken(stored.label, walk.tree.size - 1, "the journal has no entry for this seal")
        found.events += walk.tree.size
    for report in list(run.reports):
        ledger.report(run, report)
        found.reports += 1
    (found.runs if run.sealed else found.interrupted).append(run.id)
