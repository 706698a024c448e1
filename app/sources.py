"""Finding the run that a user means by SOURCE."""

import difflib
from collections.abc import Iterable
from pathlib import Path

from ace.app.bundles import open_bundle
from ace.ledger.journal import Run
from ace.ledger.ledger import Ledger
from ace.ledger.runs import StoredRun
from ace.schemas.errors import AceError

LATEST = "latest"


def open_source(ledger: Ledger, source: str | Path) -> StoredRun:
    """A run of the ledger, or the path of a bundle."""
    if (Path(source) / "events.jsonl").is_file():
        return open_bundle(Path(source))
    return ledger.stored(find_run(ledger, str(source)))


def find_run(ledger: Ledger, text: str) -> Run:
    """By `latest`, a digest, a stream id, a name, or a unique prefix of a digest or stream id."""
    journal = ledger.journal()
    ids = journal.streams | journal.runs
    if run := journal.latest if text == LATEST else ids.get(text) or journal.names.get(text):
        return run
    matches = {run.id: run for key, run in ids.items() if text and key.startswith(text)}
    if len(matches) > 1:
        some = ", ".join(sorted(key[:16] for key in matches)[:5])
        raise AceError(f"{text} is the start of several runs ({some})", "give more of it")
    if matches:
        return matches.popitem()[1]
    if not journal.runs:
        remedy = "record one with `ace replay --observations FILE`, or name a ledger with --ledger"
        raise AceError(f"{ledger.name}: has no run {text}, nor any other", remedy)
    known = [LATEST, *journal.names, *(key[: max(len(text), 8)] for key in journal.runs)]
    raise AceError(
        f"{ledger.name}: has no run {text}", suggest(text, known, "`ace runs` lists them")
    )


def suggest(text: str, known: Iterable[str], otherwise: str) -> str:
    close = difflib.get_close_matches(text, list(known), n=1)
    return f"did you mean {close[0]}?" if close else otherwise
