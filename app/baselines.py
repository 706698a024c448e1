"""Gating on a baseline: known violations stand, and only what got worse fails."""

from pathlib import Path

from ace.app.judging import judge
from ace.app.reading import read_json
from ace.app.sources import open_source
from ace.app.tracks import read_report
from ace.ledger.ledger import Ledger
from ace.replay.diff import Diff, compare
from ace.schemas.errors import AceError
from ace.schemas.outcome import Outcome

REPORT_LIMIT = 1 << 30


def is_report_file(source: str) -> bool:
    path = Path(source)
    if source == "-" or path.suffix.lower() in (".json", ".gz") or path.is_fifo():
        return True
    if not path.is_file() or path.suffix == ".jsonl":
        return False
    with path.open("rb") as file:
        return file.read(2) != b"PK"


def load_outcome(ledger: Ledger, source: str, evaluator: str | None = None) -> Outcome:
    """Of a `report.json`, or of any SOURCE as `evaluator` judges it."""
    if is_report_file(source):
        file = read_json(source, limit=REPORT_LIMIT)
        return read_report(file.value, file.name)
    return judge(open_source(ledger, source), evaluator, keep=False).outcome


def against_baseline(baseline: Outcome, outcome: Outcome) -> tuple[Diff, int]:
    """What changed, and the exit code: 1 for a regression, 2 if nothing was assessed, else 0."""
    if baseline.track != outcome.track:
        problem = f"the baseline is of the {baseline.track} track, and this run of {outcome.track}"
        raise AceError(problem, "give --baseline a report of the same track")
    diff = compare(baseline, outcome)
    if diff.regressed:
        return diff, 1
    return diff, 0 if any(case.assessed for case in outcome.all_cases) else 2
