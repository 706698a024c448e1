"""Reading a baseline: a report, or any run."""

from pathlib import Path

from ace.app.files.reader import read_json
from ace.app.runs.judge import judge
from ace.app.runs.sources import Found, locate, stored_of
from ace.app.tracks.registry import read_report
from ace.ledger.ledger import Ledger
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


def load_outcome(
    ledger: Ledger, source: str, evaluator: str | None = None
) -> tuple[Outcome, Found | None]:
    """Of a `report.json`, or of any SOURCE as `evaluator` judges it, with where that run is."""
    if is_report_file(source):
        file = read_json(source, limit=REPORT_LIMIT)
        return read_report(file.value, file.name), None
    found = locate(ledger, source)
    return judge(stored_of(ledger, found), evaluator, keep=False).outcome, found
