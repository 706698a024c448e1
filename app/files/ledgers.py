"""Opening the ledger that a user means."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ace.app.files.scratch import scratch_folder
from ace.ledger.engines import DEFAULT_PATH
from ace.ledger.ledger import Ledger


def open_ledger(location: str | Path | None = None) -> Ledger:
    """A path or a database URL; by default `ACE_LEDGER`, or else `.ace/ledger.db`."""
    return Ledger(location or os.environ.get("ACE_LEDGER") or DEFAULT_PATH)


@contextmanager
def throwaway_ledger() -> Iterator[Ledger]:
    with scratch_folder() as folder, Ledger(folder / "ledger.db", throwaway=True) as ledger:
        yield ledger
