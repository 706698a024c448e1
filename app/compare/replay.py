"""Judging a stored run, with notes on what another evaluator would say."""

from pathlib import Path
from typing import Any

from ace.app.compare.opinions import with_notes
from ace.app.runs.bundles import judge_into
from ace.app.runs.sources import locate, stored_of
from ace.app.workers.executor import open_executor
from ace.ledger.keys import Keys
from ace.ledger.ledger import Ledger
from ace.replay.evaluator import Judged


def replay(
    ledger: Ledger,
    source: str | Path,
    *,
    evaluator: str | None = None,
    out: str | Path | None = None,
    keys: Keys = (),
    jobs: int = 1,
    scheduler: str | None = None,
) -> Judged[Any]:
    """Verify and evaluate a run, store the report, and write the bundle to `out` if given."""
    found = locate(ledger, source, keys)
    with open_executor(jobs, scheduler) as executor:
        folder = None if out is None else Path(out)
        judged = judge_into(folder, stored_of(ledger, found), evaluator, executor)
        return with_notes(judged, ledger, found, executor)
